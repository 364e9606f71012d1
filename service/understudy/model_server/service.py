"""ModelService: checks a call, and hands its queries to the scorer."""

from dataclasses import dataclass

import grpc

from understudy.model_client.predictions import MAX_PRODUCTS
from understudy.model_server.scorer import Scorer
from understudy.runtime.event_log import EventLog
from understudy.v1 import model_pb2 as pb
from understudy_models.placements import PLACEMENTS

MAX_QUERIES = 128


@dataclass(frozen=True)
class ModelService:
    scorer: Scorer
    log: EventLog

    def Predict(
        self, request: pb.PredictRequest, context: grpc.ServicerContext
    ) -> pb.PredictResponse:
        queries = request.queries[:]
        if len(queries) > MAX_QUERIES or not all(
            query.placement in PLACEMENTS and 0 < query.count <= MAX_PRODUCTS for query in queries
        ):
            context.abort(
                grpc.StatusCode.INVALID_ARGUMENT,
                f"queries: at most {MAX_QUERIES}, each with a known placement and a count of "
                f"1 to {MAX_PRODUCTS}",
            )
        if not self.scorer.models.by_store:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "no model has been loaded")
        if context.time_remaining() <= 0:
            context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "too late")
        try:
            return self.scorer.predict(queries)
        except Exception as error:
            self.log.emit_bug(error)
            context.abort(grpc.StatusCode.INTERNAL, "scoring failed")
