"""Faults that kill nothing: callers who hold on, a hung disk, a Redis gone back in time."""

import os
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import grpc
import msgspec

from benchmarks.drill import network, shop
from benchmarks.drill.model_faults import Faults
from benchmarks.drill.operators import Operator, has_followed
from benchmarks.drill.stage import Stage
from benchmarks.drill.watch import Watch
from tests.support import callers
from tests.support.gateway import Gateway, reason
from tests.support.processes import eventually, free_port
from understudy.state.redis import heads, keys
from understudy.state.redis.connection import connected
from understudy.v1 import recommendation_pb2 as pb


class SilentFaults:
    def __init__(self, stage: Stage, operator: Operator, watch: Watch, rng: random.Random) -> None:
        self._stage, self._redis = stage, stage.redis
        self._operator, self._watch, self._rng = operator, watch, rng

    def all(self) -> Faults:
        return {
            "callers who never send or read": self._hold_on,
            "forty callers of RecordEvents": self._flood_with_events,
            "state disk hung": self._hang_disk,
            "failover to a replica that is behind": self._go_back_in_time,
            "Redis refuses writes": self._refuse_writes,
            "record stamped in the future": self._stamp_in_the_future,
            "spare replica: no copy, Redis away": self._start_without_a_copy,
            "spare replica: worker stuck": self._stick_a_worker,
            "spare replica: no new threads, largest batches": self._starve_a_worker,
        } | ({"gateway partitioned from Redis": self._partition} if network.isolated() else {})

    def _store(self) -> str:
        return self._rng.choice(shop.BUSY_STORES)

    def _hold_on(self) -> None:
        gateway = self._rng.choice(self._stage.gateways)
        paths = (callers.RECOMMEND, callers.REFLECTION, callers.HEALTH_CHECK)
        kinds = [partial(callers.silent_calls, gateway.port, path) for path in paths]
        kinds += [partial(callers.unread_watches, gateway.port)]
        kinds += [partial(callers.silent_http_calls, gateway.http_port)]
        with ExitStack() as held:
            for kind in kinds * 10:
                held.enter_context(kind(20))
                time.sleep(0.03)
            self._operator.block(self._store())
            time.sleep(2)

    def _flood_with_events(self) -> None:
        stub = self._rng.choice(self._stage.gateways).stub

        def send(n: int) -> None:
            events = [{"type": "EVENT_TYPE_VIEW", "product_id": f"p{n}-{k}"} for k in range(6)]
            stub.RecordEvents(
                pb.RecordEventsRequest(user_id=f"busy-{n}", events=events), timeout=30
            )

        self._redis.settle()
        first = self._rng.randrange(3000)
        with ThreadPoolExecutor(40) as pool:
            list(pool.map(send, range(first, first + 1500)))

    def _hang_disk(self) -> None:
        """Reading a named pipe never returns, as reading from a lost network disk does not."""
        gateway = self._rng.choice(self._stage.gateways)
        (index,) = gateway.state_dir.glob("*/index.json.gz")
        os.mkfifo(pipe := index.with_name("pipe"))
        pipe.rename(index)
        began = time.monotonic()
        self._operator.block(self._store())
        self._watch.sees("gateway_state_folder", since=began)
        unblocking = os.open(index, os.O_RDWR)
        index.unlink()
        os.close(unblocking)
        eventually(lambda: not gateway.metric("understudy_problem", what="state_folder"))

    def _go_back_in_time(self) -> None:
        """The replica stops taking the primary's writes, and then takes its place."""
        store = self._store()
        self._redis.settle()
        primary, replica = self._redis.primary, self._redis.replica
        replica.client.config_set("masteruser", "nobody")
        replica.client.config_set("masterauth", "wrong")
        primary.client.client_kill_filter(_type="replica")
        with self._hasty():
            for change in (self._operator.block, self._operator.restock, self._operator.release):
                change(store)
        primary.kill()
        replica.client.config_set("masteruser", "")
        replica.client.config_set("masterauth", "")
        eventually(lambda: self._redis.primary is replica, within=90)
        self._watch.sees("gateway_redis_refilled")
        self._redis.rejoin(primary)
        with self._stage.new_replica() as replica:
            self._check_follows(replica, store)

    def _refuse_writes(self) -> None:
        self._redis.settle()
        client = self._redis.primary.client
        client.config_set("min-replicas-to-write", 2)
        self._watch.sees("redis_refuses_writes")
        client.config_set("min-replicas-to-write", 0)

    def _stamp_in_the_future(self) -> None:
        store = self._store()
        product = self._operator.block(store)
        while product in self._operator.timelines[store].latest.blocked:
            product = self._operator.block(store)  # Until one is lifted.
        with connected(self._redis.url) as redis:
            field = f"block:{store}:{product}"
            record = msgspec.json.decode(redis.hget(keys.RECORDS, field))
            record["at"] += 3 * 86400
            redis.hset(keys.RECORDS, field, msgspec.json.encode(record))
            redis.hset(keys.HEADS, heads.RECORDS, f"{self._rng.random()}")
        time.sleep(1)
        self._operator.block(store, product)

    def _partition(self) -> None:
        ports = [server.port for server in (*self._redis.nodes, *self._redis.sentinels)]
        self._redis.settle()
        with self._hasty(), ThreadPoolExecutor(1) as pool:
            with network.cut_off("redis", ports, network.GROUP):
                blocking = pool.submit(self._operator.block, self._store())
                self._watch.sees("gateway_redis", self._stage.gateways[1])
            blocking.result()

    def _start_without_a_copy(self) -> None:
        with self._stage.new_replica(f"redis://127.0.0.1:{free_port()}") as replica:
            answer = replica.recommend(user_id="regular-1")
            assert (reason(answer), len(answer.items)) == ("not_ready", 0)
            self._watch.sees("gateway_no_floor", replica)

    def _stick_a_worker(self) -> None:
        with self._stage.new_replica() as replica:
            self._check_follows(replica, "default")
            with callers.stuck(*callers.workers_of(replica)):
                self._watch.sees("worker_replaced", replica)
            self._check_follows(replica, "default")

    def _starve_a_worker(self) -> None:
        with self._stage.new_replica() as replica:
            self._check_follows(replica, "default")
            with callers.no_new_threads(*callers.workers_of(replica)):
                _burst(replica.stub.Recommend, pb.RecommendRequest(user_id="regular-1"), 60)
            self._check_follows(replica, "default")
            _burst(replica.stub.BatchRecommend, callers.largest_batch(), 5)
            self._check_follows(replica, "default")

    @contextmanager
    def _hasty(self) -> Iterator[None]:
        self._operator.hasty = True
        yield
        self._operator.hasty = False

    def _check_follows(self, replica: Gateway, store: str) -> None:
        def follows() -> bool:
            with suppress(grpc.RpcError):
                return has_followed(replica, store, self._operator.timelines[store].latest)
            return False

        eventually(follows, within=60)


def _burst(call: grpc.UnaryUnaryMultiCallable, request: object, count: int) -> None:
    for sent in [call.future(request, timeout=2) for _ in range(count)]:
        sent.exception()
