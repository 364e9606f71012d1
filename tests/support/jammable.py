"""python -m tests.support.jammable PORT HEALTH_PORT: a server whose first call jams its pool."""

import sys
from contextlib import contextmanager
from threading import Event
from types import SimpleNamespace

import click

from understudy.commands.common.listening import listener_options, run_server


@contextmanager
def running(listener, _settings, log):
    from understudy.runtime.server import Server
    from understudy.runtime.threads import Pool
    from understudy.v1.model_pb2 import DESCRIPTOR

    server = Server(listener, DESCRIPTOR.services_by_name["ModelService"], Pool(1), 1024, log)
    server.add(SimpleNamespace(Predict=lambda *_: Event().wait(60)))
    server.set_ready(True)
    with server:
        yield server


@click.command()
@listener_options(port=0, metrics_port=None)
def serve(**options):
    run_server("tests.support.jammable:running", options, lambda: None)


if __name__ == "__main__":
    serve(["--port", sys.argv[1], "--health-port", sys.argv[2]])
