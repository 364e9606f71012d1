"""Faults of Redis, the disks and the gateways. Each ends once all has recovered."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.drill import shop
from benchmarks.drill.model_faults import Faults
from benchmarks.drill.operators import Operator
from benchmarks.drill.stage import NO_FULL_DISK, DrilledGateway, Stage
from benchmarks.drill.watch import Watch
from tests.support.processes import eventually
from understudy.state.lists import Lists
from understudy.state.redis import versions
from understudy.state.redis.connection import connected


class StoreFaults:
    """Redis, the state folders and the gateways: one fault at a time, since a gateway that has
    lost both Redis and its own copy has nothing to be honest with."""

    def __init__(self, stage: Stage, operator: Operator, watch: Watch, rng: random.Random) -> None:
        self._redis, self._gateways = stage.redis, stage.gateways
        self._operator, self._watch, self._rng = operator, watch, rng

    def sparing_gateways(self) -> Faults:
        return {
            "publish and roll back": lambda: self._operator.release_and_roll_back(self._store()),
            "block, restock and switch off": self._operate,
            "Redis frozen": partial(self._stall_redis, [2.5]),
            "Redis slow": partial(self._stall_redis, [0.3, 0.6, 0.4, 0.7]),
            "Redis killed, back empty": self._wipe_redis,
            "Sentinel failover": self._fail_over,
            "release corrupt": self._corrupt_release,
            "state file corrupt": self._corrupt_state_while_running,
        } | self._if_disk_can_fill("disk full", self._fill_disk)

    def all(self) -> Faults:
        return (
            self.sparing_gateways()
            | {
                "gateways restarted in turn, Redis down": self._restart_both,
                "gateway killed, release corrupt": partial(self._corrupt_release, restart=True),
                "gateway restarted, state file corrupt": self._corrupt_state_while_stopped,
            }
            | self._if_disk_can_fill(
                "gateway restarted, disk full, Redis down", partial(self._fill_disk, restart=True)
            )
        )

    def _if_disk_can_fill(self, name: str, fault: Callable[[], None]) -> Faults:
        return {} if self._gateways[0].disk == NO_FULL_DISK else {name: fault}

    def _store(self) -> str:
        return self._rng.choice(shop.BUSY_STORES)

    def _operate(self) -> None:
        store, operator = self._store(), self._operator
        for change in (
            operator.flip_switch,
            operator.block,
            operator.restock,
            operator.push,
            operator.flip_switch,
        ):
            change(store)

    def _stall_redis(self, stalls: list[float]) -> None:
        for seconds in stalls:
            with self._redis_frozen():
                time.sleep(seconds)
            time.sleep(0.05)
        self._operator.block(self._store())

    @contextmanager
    def _redis_frozen(self) -> Iterator[None]:
        for node in self._redis.nodes:
            node.freeze()
        yield
        for node in self._redis.nodes:
            node.thaw()

    @contextmanager
    def _redis_dead(self) -> Iterator[None]:
        """It comes back empty, and the gateways refill it."""
        self._redis.settle()
        primary, replica = self._redis.primary, self._redis.replica
        replica.kill()
        primary.kill()
        yield
        primary.start()
        self._redis.rejoin(replica)
        for gateway in self._gateways:
            _wait_for_problem(gateway, "redis", present=False)
            _wait_for_problem(gateway, "redis_emptied", present=False)
        self._operator.release(self._store())

    def _wipe_redis(self) -> None:
        with self._redis_dead():
            self._watch.sees("redis_unreachable")

    def _fail_over(self) -> None:
        self._redis.rejoin(self._redis.fail_over())
        self._operator.release(self._store())

    def _corrupt_release(self, restart: bool = False) -> None:
        store, gateway = self._store(), self._rng.choice(self._gateways)
        never_served = Lists(time.time(), {"": list(shop.products(store))})
        self._redis.settle()
        with connected(self._redis.url) as redis:
            live = versions.live_id(redis, versions.LISTS, store)
            parts = {versions.SERVED: never_served.encode()}
            whole = versions.Version.pack(versions.LISTS, store, live, {}, parts)
            inside_the_list = whole.archive.index(versions.SERVED.encode()) + 40
            archive = _flipped(whole.archive, inside_the_list)
            versions.publish(redis, [versions.Version(whole.manifest, archive)])
        _wait_for_problem(gateway, "release")
        self._watch.sees("damaged_version")
        if restart:
            gateway.kill()
            _bring_back(gateway)
        self._operator.release(store)

    def _damage_a_state_file(self, gateway: DrilledGateway) -> tuple[Path, bytes]:
        pattern = self._rng.choice(["index.json.gz", "*.zip", "records/*", "lists/[0-9]*"])
        path = self._rng.choice(sorted(gateway.state_dir.rglob(pattern)))
        whole = path.read_bytes()
        middle = len(whole) // 2
        damaged = self._rng.choice([b"", whole[:middle], _flipped(whole, middle)])
        path.write_bytes(damaged)
        return path, damaged

    def _corrupt_state_while_running(self) -> None:
        path, damaged = self._damage_a_state_file(self._rng.choice(self._gateways))
        eventually(lambda: path.read_bytes() != damaged)

    def _corrupt_state_while_stopped(self) -> None:
        gateway = self._rng.choice(self._gateways)
        self._redis.settle()
        gateway.stop()
        self._damage_a_state_file(gateway)
        _bring_back(gateway)

    def _fill_disk(self, restart: bool = False) -> None:
        gateway, store = self._gateways[1], self._store()
        with gateway.disk_full():
            self._operator.block(store)
            _wait_for_problem(gateway, "state_folder")
            self._watch.sees("gateway_state_folder")
            if restart:
                with self._redis_dead():
                    gateway.stop()
                    _bring_back(gateway)
            self._operator.release(store)
        _wait_for_problem(gateway, "state_folder", present=False)

    def _restart_both(self) -> None:
        with self._redis_dead():
            for gateway in self._gateways:
                gateway.stop()
                _bring_back(gateway)


def _bring_back(gateway: DrilledGateway) -> None:
    """Returns once the storefront uses it again, as a rolling update would."""
    gateway.start()
    eventually(lambda: (gateway.metric("understudy_requests_total") or 0) > 200)


def _wait_for_problem(gateway: DrilledGateway, what: str, present: bool = True) -> None:
    eventually(lambda: gateway.metric("understudy_problem", what=what) == present)


def _flipped(content: bytes, position: int) -> bytes:
    return content[:position] + bytes([content[position] ^ 0xFF]) + content[position + 1 :]
