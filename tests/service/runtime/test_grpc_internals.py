"""What the transport needs of grpcio beyond its documentation.

Raise grpcio's upper bound in pyproject.toml only when these pass, together with the tests of
certificates and oversized requests in test_client.py, which depend on gRPC's error text.
"""

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.support.processes import eventually, free_port
from understudy.runtime.grpc_transport import GrpcTransport
from understudy.runtime.health import Health
from understudy.runtime.slow_peers import SlowPeers
from understudy.runtime.threads import Pool


class WatchedPool(Pool):
    """Notes what gRPC asks of the stand-in for a future, and which jobs are still running."""

    def __init__(self):
        super().__init__(most_working=2)
        self.asked_of_futures, self.running = set(), []

    def submit(self, function, *arguments):
        def job():
            self.running.append(job)
            try:
                function(*arguments)
            finally:
                self.running.remove(job)

        accepted, asked = super().submit(job), self.asked_of_futures

        class Future:
            def __getattr__(self, name):
                asked.add(name)
                return getattr(accepted, name)

        return Future()


@pytest.fixture
def served():
    pool, address = WatchedPool(), f"127.0.0.1:{free_port()}"
    slow_peers = SlowPeers(pool)
    health = Health("service", pool, slow_peers)
    transport = GrpcTransport(pool, slow_peers, health, 4096, 60)
    transport.listen(address)
    transport.start()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield pool, health, HealthStub(channel)
    transport.stop(0).wait()


def test_grpc_runs_calls_on_our_pool_and_needs_no_real_future(served):
    pool, _, stub = served
    for _ in range(5):
        assert stub.Check(HealthCheckRequest(), 30).status == HealthCheckResponse.NOT_SERVING
    assert pool.asked_of_futures <= {"add_done_callback"}


def test_a_non_blocking_stream_stays_open_without_a_thread(served):
    pool, health, stub = served
    watches = [stub.Watch(HealthCheckRequest(), 30) for _ in range(5)]
    assert {next(watch).status for watch in watches} == {HealthCheckResponse.NOT_SERVING}
    eventually(lambda: not pool.running)
    health.update(ready=True)
    assert {next(watch).status for watch in watches} == {HealthCheckResponse.SERVING}
