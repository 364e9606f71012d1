"""Makes `format-N.tar.gz`: what a release stores for a small invented shop, and its answers.

Run it at each release that changes a format: `python -m tests.upgrade.record ARCHIVE`. Extend it
first, so that the shop uses whatever that release can store.
"""

import base64
import json
import random
import sys
import tarfile
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.gateway import PATIENT, Gateway, ModelServer, ids, reason
from tests.support.processes import RedisServer, understudy
from understudy.v1 import recommendation_pb2 as pb

KEY = ("--user-key", "a key of the release")
COLOURS, THINGS = ("Red", "Green", "Blue"), ("lamp", "chair", "rug", "vase")
SHOPPER, GUEST = {"user_id": "u3"}, {"visitor_id": "a browser"}
STORED = ("redis.json", "answers.json", "models", "state")


def write_shop(folder):
    rng, now = random.Random(1), datetime.now(UTC)
    orders, catalog = (
        ["order_id,customer_id,sku,quantity,ordered_at"],
        ["sku,parent,category,stock,title,brand,price"],
    )
    for n in range(48):
        stock = 0 if n in (3, 17) else 5
        facts = f"{COLOURS[n % 3]} {THINGS[n % 4]} {n},Brand {n % 5},{10 + n}"
        catalog += [f"P{n}-{size},P{n},Home > Room {n % 4},{stock},{facts}" for size in "SM"]
    for order in range(700):
        when = (now - timedelta(days=rng.uniform(0.01, 60))).isoformat(timespec="seconds")
        shopper = order % 70
        for n in rng.sample(range(shopper % 2, 48, 2), 3):
            orders.append(f"{order},u{shopper},P{n}-{rng.choice('SM')},1,{when}")
    (folder / "orders.csv").write_text("\n".join(orders))
    (folder / "catalog.csv").write_text("\n".join(catalog))
    (folder / "stock.csv").write_text("sku,stock\nP6-S,0\nP6-M,0\nP17-S,4\n")


def dump(redis):
    def text(value):
        return base64.b64encode(value).decode()

    readers = {
        b"string": lambda key: text(redis.get(key)),
        b"list": lambda key: [text(item) for item in redis.lrange(key, 0, -1)],
        b"hash": lambda key: {text(k): text(v) for k, v in redis.hgetall(key).items()},
        b"set": lambda key: sorted(map(text, redis.smembers(key))),
        b"zset": lambda key: [text(member) for member in redis.zrange(key, 0, -1)],
        b"stream": lambda key: [text(fields[b"e"]) for _, fields in redis.xrange(key)],
    }
    keys = sorted(redis.keys())
    return [[k.decode(), redis.type(k).decode(), readers[redis.type(k)](k)] for k in keys]


def record(folder, redis):
    write_shop(folder)
    url, models = ("--redis-url", redis.url), folder / "models"
    shop = (folder / "orders.csv", "--catalog", folder / "catalog.csv")
    for store in ("default", "default", "outlet"):
        understudy("bestsellers", "refresh", *shop, *url, "--store", store)
    for _ in range(2):
        understudy("model", "train", *shop, "--out", models, "--approve", *url, *KEY)
    understudy("catalog", "update", folder / "stock.csv", *url)
    understudy("block", "P8-S", "P9", *url, "--reason", "recall")
    understudy("unblock", "P9", *url)
    understudy("block", "P10", "--all-stores", *url)
    understudy("switch", "off", "--store", "outlet", *url)
    understudy("rollout", "canary", 5, *url)
    understudy("rollout", "holdout", 10, "--store", "outlet", *url)
    understudy("promote", "P21", "--position", 2, *url)
    understudy("forget", "u2", *url, *KEY)
    requests = [{"user_id": f"u{n}", "placement": p} for n in range(5) for p in ("", "buy_again")]
    requests += [{"placement": "related", "product_ids": [p]} for p in ("P0", "P5-M")]
    requests += [{"user_id": "u1", "category": "Home > Room 1"}, {"category": "Home > Room 2"}]
    requests += [{"count": 100}, {"user_id": "u1", "store": "outlet", "count": 100}]
    requests += [{"allow_promoted": True}, {"brand": "Brand 1"}, {"min_price": 20, "max_price": 30}]
    requests += [{"placement": "similar", "product_ids": ["P4"]}]
    requests += [{"placement": "recently_viewed", **who} for who in (SHOPPER, GUEST)] + [GUEST]
    with (
        ModelServer(folder, models, *url, *KEY) as model,
        Gateway(folder, redis.url, model.url, *PATIENT, *KEY) as gateway,
    ):
        gateway.until(lambda answer: not reason(answer), user_id="u1")
        events = [{"type": "EVENT_TYPE_VIEW", "product_id": "P12"}]
        events += [{"type": "EVENT_TYPE_PURCHASE", "product_id": "P14"}]
        gateway.stub.RecordEvents(pb.RecordEventsRequest(**SHOPPER, events=events))
        events = [{"type": "EVENT_TYPE_VIEW", "product_id": p} for p in ("P1", "P5-S")]
        events += [{"type": "EVENT_TYPE_CART_ADD", "product_id": "P7"}]
        gateway.stub.RecordEvents(pb.RecordEventsRequest(**GUEST, events=events))
        time.sleep(2)
        answers = [gateway.recommend(**request) for request in requests]
    gateway.state_dir.rename(folder / "state")
    said = [[r, a.source, reason(a), ids(a)] for r, a in zip(requests, answers, strict=True)]
    (folder / "answers.json").write_text(json.dumps(said))
    (folder / "redis.json").write_text(json.dumps(dump(redis.client)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, RedisServer(Path(scratch)) as server:
        record(Path(scratch), server)
        with tarfile.open(sys.argv[1], "w:gz") as archive:
            for name in STORED:
                archive.add(Path(scratch, name), name)
