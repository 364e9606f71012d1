"""Scripted models on real sockets. Assign `behaviour` to change what one does."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc

from understudy.model_client.scheduling.batcher import Batcher
from understudy.model_client.scheduling.breaker import Breaker
from understudy.model_client.scheduling.limits import AdaptiveLimits
from understudy.model_client.scheduling.replicas import Replica
from understudy.model_client.scheduling.scheduler import Scheduler
from understudy.runtime.threads import Pool
from understudy.v1 import model_pb2

PERSONAL = [f"P{n}" for n in range(40)]


def batcher(transport, timeout=600, max_waiting=50, load=None, breaker=None, most_queries=100):
    """The gateway's side of a model with one replica."""
    scheduler = Scheduler(timeout, 1, lambda *_, **__: None)
    model = Batcher(scheduler, max_waiting, load or Pool(1), lambda *_: None, print)
    breaker = breaker or Breaker(lambda: 0, 1)
    model.set_replicas([Replica("only", transport, breaker, AdaptiveLimits(most_queries, 128))])
    return model


class Scripted:
    def __init__(self):
        self.calls, self.headers = [], []
        self.released = threading.Event()
        self.behaviour = self.answering(product_ids=PERSONAL)

    @property
    def queries(self):
        return [query for call in self.calls for query in call]

    def hang(self, *_):
        self.released.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.released.set()
        self.stop()


class HttpModel(Scripted):
    """`behaviour(handler, instances)` writes the response."""

    def __init__(self, tls=None):
        super().__init__()
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                model.calls.append(body["instances"])
                model.headers.append({name.lower(): value for name, value in self.headers.items()})
                with suppress(OSError):
                    model.behaviour(self, body["instances"])

            def send(self, status, body, headers=()):
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket.listen(128)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}/predict"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def answering(self, **prediction):
        return lambda handler, instances: handler.send(
            200, json.dumps({"predictions": [prediction] * len(instances)}).encode()
        )

    def sending(self, status, body=b"", headers=()):
        return lambda handler, _: handler.send(status, body, headers)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class GrpcModel(Scripted):
    """`behaviour(context, queries)` returns the response's bytes."""

    def __init__(self, tls=None):
        super().__init__()

        def predict(request, context):
            self.calls.append(list(request.queries))
            self.headers.append(dict(context.invocation_metadata()))
            return self.behaviour(context, request.queries) or b""

        method = grpc.unary_unary_rpc_method_handler(predict, model_pb2.PredictRequest.FromString)
        service = grpc.method_handlers_generic_handler(
            "understudy.v1.ModelService", {"Predict": method}
        )
        self._server = grpc.server(ThreadPoolExecutor(64), [service])
        if tls:
            self.url = f"grpcs://127.0.0.1:{self._server.add_secure_port('127.0.0.1:0', tls)}"
        else:
            self.url = f"grpc://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def answering(self, **prediction):
        return lambda _, queries: model_pb2.PredictResponse(
            predictions=[prediction] * len(queries)
        ).SerializeToString()

    def failing(self, code):
        return lambda context, _: context.abort(code, "scripted")

    def stop(self):
        self._server.stop(0).wait()
