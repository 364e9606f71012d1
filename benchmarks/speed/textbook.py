"""The stack that a team would write in an afternoon, and gRPC's own floor.

python -m benchmarks.speed.textbook model PORT PURCHASES.csv
python -m benchmarks.speed.textbook gateway PORT MODEL_PORT REDIS_URL
python -m benchmarks.speed.textbook empty PORT
"""

import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc

from understudy.v1 import model_pb2, model_pb2_grpc, recommendation_pb2_grpc
from understudy.v1 import recommendation_pb2 as pb


def model(server, purchases_file):
    import pandas as pd
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    purchases = pd.read_csv(purchases_file, dtype=str).astype("category")
    users, products = purchases["user"].cat, purchases["product"].cat
    bought = csr_matrix(([1.0] * len(purchases), (users.codes, products.codes)), dtype="float32")
    als = AlternatingLeastSquares(factors=64, iterations=3, num_threads=1, random_state=0)
    als.fit(bought, show_progress=False)
    rows, names = {u: row for row, u in enumerate(users.categories)}, list(products.categories)

    def predict(request, _context):
        query = request.queries[0]
        row = rows[query.user_id]
        top, scores = als.recommend(row, bought[row], N=query.count)
        prediction = {"product_ids": [names[i] for i in top.tolist()], "scores": scores.tolist()}
        return model_pb2.PredictResponse(predictions=[prediction])

    model_pb2_grpc.add_ModelServiceServicer_to_server(SimpleNamespace(Predict=predict), server)


def gateway(server, model_port, redis_url):
    from prometheus_client import Counter, Histogram
    from redis import Redis

    stub = model_pb2_grpc.ModelServiceStub(grpc.insecure_channel(f"127.0.0.1:{model_port}"))
    redis = Redis.from_url(redis_url)
    answers, latency = Counter("answers", "", ["source"]), Histogram("latency", "")

    def recommend(request, _context):
        started, request_id, count = time.monotonic(), uuid.uuid4().hex, request.count or 10
        print(json.dumps({"event": "run_started", "request_id": request_id}), flush=True)
        try:
            ask = model_pb2.PredictRequest(queries=[{"user_id": request.user_id, "count": count}])
            found = stub.Predict(ask, timeout=0.05).predictions[0]
            pairs = zip(found.product_ids, found.scores, strict=True)
            source, items = "als", [pb.Item(product_id=p, score=s) for p, s in pairs]
        except grpc.RpcError:
            ranking = json.loads(redis.get("textbook:bestsellers"))[:count]
            source, items = "fallback_bestseller", [pb.Item(product_id=p) for p in ranking]
        answers.labels(source).inc()
        latency.observe(time.monotonic() - started)
        completed = {"event": "run_completed", "request_id": request_id, "source": source}
        print(json.dumps(completed), flush=True)
        return pb.RecommendResponse(items=items, source=source, title="…", request_id=request_id)

    _add_recommend(server, recommend)


def empty(server):
    _add_recommend(server, lambda *_: pb.RecommendResponse(source="empty"))


def _add_recommend(server, recommend):
    service = recommendation_pb2_grpc.RecommendationServiceServicer()
    service.Recommend = recommend
    recommendation_pb2_grpc.add_RecommendationServiceServicer_to_server(service, server)


if __name__ == "__main__":
    role, port, *arguments = sys.argv[1:]
    server = grpc.server(ThreadPoolExecutor(32))
    {"model": model, "gateway": gateway, "empty": empty}[role](server, *arguments)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination(timeout=3600)
