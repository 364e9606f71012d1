"""Gateways that come with another deployment's state folder. Neither may change anything."""

import time
from dataclasses import replace

from benchmarks.drill import shop
from benchmarks.drill.model_faults import Faults
from benchmarks.drill.operators import Operator
from benchmarks.drill.stage import Stage
from benchmarks.drill.watch import Watch
from tests.support.gateway import ids, publish
from understudy.state.records import records
from understudy.state.records.kinds import Block, Erasure, Promotion
from understudy.state.redis import heads
from understudy.state.redis.connection import connected
from understudy.state.replica.state_folder import StateFolder

_MONTH = 30 * 86400


class StrangerFaults:
    def __init__(self, stage: Stage, operator: Operator, watch: Watch) -> None:
        self._stage, self._operator, self._watch = stage, operator, watch

    def all(self) -> Faults:
        return {
            "a developer's gateway reaches this Redis": self._port_forward,
            "spare replica: month-old folder after a fresh start": self._return_after_a_month,
        }

    def _spare_redis(self) -> str:
        """A database of its own, which the shop's gateways do not follow."""
        self._stage.redis.settle()
        url = f"redis://127.0.0.1:{self._stage.redis.primary.port}/1"
        with connected(url) as redis:
            redis.flushdb()
        return url

    def _port_forward(self) -> None:
        """Its own Redis has lifted the shop's blocks, promoted a product and used another key."""
        store, url = "default", self._spare_redis()
        blocked, own = self._operator.timelines[store].latest.blocked, list(shop.products("dev"))
        with connected(url) as redis:
            publish(redis, own)
            records.add(redis, *(Block(store=store, product_id=p, lifted=True) for p in blocked))
            records.add(redis, Promotion(store=store, product_id=own[0], position=1))
            records.add(redis, Erasure(store=store, pseudonym=7, key_fingerprint="a developer's"))
        with self._stage.new_replica(url) as at_home:
            at_home.until(ids)
        with connected(self._stage.redis.url) as redis:
            before = heads.read(redis)
            with self._stage.new_replica(state_dir=at_home.state_dir) as visitor:
                self._watch.sees("gateway_other_deployment", visitor)
                time.sleep(3)
                assert blocked.isdisjoint(ids(visitor.recommend(count=100)))
            assert heads.read(redis) == before, "a developer's gateway changed the shop's state"

    def _return_after_a_month(self) -> None:
        url, old, new = self._spare_redis(), list(shop.products("old")), list(shop.products("new"))
        with connected(url) as redis:
            publish(redis, old)
            with self._stage.new_replica(url) as replica:
                replica.until(ids)
            copy, aged = StateFolder(replica.state_dir).load().copy, replica.state_dir / "aged"
            StateFolder(aged).exchange(replace(copy, current_at=copy.current_at - _MONTH))
            redis.flushdb()
            with self._stage.new_replica(url, aged) as replica:
                self._watch.sees("gateway_redis_emptied", replica)
                assert not heads.read(redis).fields, "a month-old copy was put back"
                for ranking in (new, new[::-1]):
                    publish(redis, ranking)
                    published = heads.read(redis)
                    replica.until(lambda answer, first=ranking[:10]: ids(answer) == first)
                    self._watch.sees("gateway_other_deployment", replica)
                    assert heads.read(redis) == published, "an old replica changed a fresh start"
