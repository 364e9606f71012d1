"""What one block or erasure costs a gateway's worker and the command, as erasures pile up.

python -m benchmarks.changes
"""

import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.gateway import publish
from tests.support.processes import RedisServer
from understudy.commands.controls.blocking import set_blocked
from understudy.state.records import records
from understudy.state.records.kinds import Erasure
from understudy.state.redis.history import ALL_STORES
from understudy.state.replica.follower import Follower
from understudy.state.replica.state_folder import StateFolder

STORES = [f"store-{number}" for number in range(21)]
ROUNDS = 9


def cpu_ms(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return (time.process_time() - started) * 1000


def forget(redis, pseudonyms):
    new = (Erasure(store=ALL_STORES, pseudonym=p, key_fingerprint="k") for p in pseudonyms)
    records.add(redis, *new)


def measure(redis, folder, forgotten):
    for store in STORES:
        publish(redis, [f"P{n}" for n in range(200)], store)
    forget(redis, range(10**15, 10**15 + forgotten))
    follower = Follower(lambda: redis, StateFolder(folder), patience=60)
    start = cpu_ms(lambda: [follower.poll() for _ in range(2)])
    rounds = []
    for n in range(ROUNDS):
        command = cpu_ms(set_blocked, redis, STORES[0], [f"P{n}"], True, "")
        block = cpu_ms(follower.poll)
        forget(redis, [n])
        rounds.append((command, block, cpu_ms(follower.poll), cpu_ms(follower.poll)))
    return [start, *map(median, zip(*rounds, strict=True))]


def main():
    columns = ["forgotten", "first poll", "`block`", "its poll", "an erasure's", "an idle one"]
    print(f"CPU ms, {len(STORES)} stores\n" + "".join(f"{name:>14}" for name in columns))
    for forgotten in (0, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
            figures = measure(server.client, Path(folder), forgotten)
        print(f"{forgotten:>14,}" + "".join(f"{ms:>14,.1f}" for ms in figures))


if __name__ == "__main__":
    main()
