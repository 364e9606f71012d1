"""A model process whose right answers are known. A word in its mood file makes it misbehave."""

import math
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from benchmarks.drill.shop import taste
from understudy.v1 import model_pb2 as pb
from understudy.v1.model_pb2_grpc import add_ModelServiceServicer_to_server

NAME = "drill_model"
MOODS = ("slow", "failing", "rate_limiting", "not_a_number", "one_short", "impostor", "silent")
TOLD_OF_OPT_OUT = "was told of a shopper who opted out"


class Model:
    def __init__(self, mood_file: Path) -> None:
        self._mood_file = mood_file

    def Predict(
        self, request: pb.PredictRequest, context: grpc.ServicerContext
    ) -> pb.PredictResponse:
        predictions = [_predict(query) for query in request.queries]
        match self._mood_file.read_text():
            case "slow":
                time.sleep(random.uniform(0.02, 0.08))  # On both sides of the timeout.
            case "failing":
                context.abort(grpc.StatusCode.INTERNAL, "failing")
            case "rate_limiting":
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rate limiting")
            case "not_a_number":
                predictions[0].scores[:] = [math.nan] * len(predictions[0].product_ids)
            case "one_short":  # Every other shopper would get their neighbour's products.
                del predictions[0]
            case "impostor":
                predictions[0].source = "fallback_bestseller"
            case "silent":
                predictions = [pb.Prediction() for _ in predictions]
        return pb.PredictResponse(predictions=predictions)


def _predict(query: pb.Query) -> pb.Prediction:
    if query.user_id.startswith("private"):
        print(TOLD_OF_OPT_OUT, flush=True)
    if query.user_id.startswith("unknown"):
        return pb.Prediction(cold_start=True)
    scores = taste(query.store, query.user_id, query.placement, tuple(query.product_ids))
    listed = [*list(scores)[:2], *scores]  # With duplicates, for review to drop.
    return pb.Prediction(source=NAME, product_ids=listed, scores=map(scores.get, listed))


if __name__ == "__main__":
    port, mood_file = sys.argv[1:]
    server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.http2.max_ping_strikes", 0)])
    add_ModelServiceServicer_to_server(Model(Path(mood_file)), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()
