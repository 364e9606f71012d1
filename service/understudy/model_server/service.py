"""The gRPC ModelService: validates each request, and passes its queries to `Scorer`."""

from dataclasses import dataclass

from understudy.model_client.predictions import MAX_PRODUCTS
from understudy.model_server.scorer import Scorer
from understudy.runtime.calls import CallError, Code, IncomingCall
from understudy.v1 import model_pb2 as pb
from understudy_models.placements import PLACEMENTS

MAX_QUERIES = 128


@dataclass(frozen=True)
class ModelService:
    scorer: Scorer

    def Predict(self, request: pb.PredictRequest, call: IncomingCall) -> pb.PredictResponse:
        queries = request.queries[:]
        if len(queries) > MAX_QUERIES or not all(
            query.placement in PLACEMENTS and 0 < query.count <= MAX_PRODUCTS for query in queries
        ):
            raise CallError(
                Code.INVALID_ARGUMENT,
                f"queries: at most {MAX_QUERIES}, each with a known placement and a count of "
                f"1 to {MAX_PRODUCTS}",
            )
        if not self.scorer.models.by_store:
            raise CallError(Code.FAILED_PRECONDITION, "no model has been loaded")
        if call.time_left <= 0:
            raise CallError(Code.DEADLINE_EXCEEDED, "too late")
        return self.scorer.predict(queries)
