"""UpdateProducts: what a change does, and what it outlives."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.gateway import Gateway, ids
from tests.support.processes import eventually, free_port
from understudy.commands.bestsellers.releases import live_assortment
from understudy.commands.catalog.update import live_catalog
from understudy.gateway.limits import Malformed
from understudy.gateway.product_updates import ProductUpdates
from understudy.gateway.shopper_calls.writer import NotStored
from understudy.state.products import changing, planning
from understudy.state.redis import product_tables, versions
from understudy.state.redis.heads import EDITS, Place
from understudy.state.replica.follower import Follower
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.catalog import buckets
from understudy_models.errors import UserError

HEADER = "product_id,parent_id,title,category,brand,price,stock"
ROWS = [
    "S1,SHOE,Shoe,Wear,Acme,30,5", "S2,SHOE,Shoe,Wear,Acme,20,5", "HAT,,Hat,Wear,Acme,9,5",
    "MUG,,Mug,Home > Mugs,Bolt,4,0", "PEN,,Pen,Desk,Bolt,1,5",
]  # fmt: skip


class Worker:
    def __init__(self, redis):
        self.follower = Follower(lambda: redis, None)
        self.follower.poll()
        self._updates = ProductUpdates(lambda: redis, self.follower)

    def push(self, product_id, **fields):
        return self.push_all([{"product_id": product_id, **fields}])

    def push_all(self, products, store="", time_left=30):
        request = pb.UpdateProductsRequest(products=products, store=store)
        return self._updates.update(request, time_left)

    def sees(self):
        self.follower.poll()
        assert not self.follower.problems
        return self.follower.snapshot.shop("default").assortment


def described(assortment):
    facts = assortment.title_of, assortment.categories_of, assortment.brand_of
    return {
        i: (*(fact(i) for fact in facts), str(assortment.price_of(i))) for i in assortment.on_sale
    }


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def export(commands, file):
    return lambda *more: commands.update(file(HEADER, *ROWS, *more), "--full")


@pytest.fixture
def worker(export, redis):
    export()
    return Worker(redis)


@pytest.fixture
def a_day_passes(monkeypatch):
    return lambda: monkeypatch.setattr(changing, "redis_time", lambda _: time.time() + 25 * 3600)


def test_a_change_leaves_the_other_fields_and_the_version_alone(worker, redis):
    version = versions.live_id(redis, versions.CATALOG, "default")
    worker.push("HAT", price=12.5)
    worker.push("HAT", title="Cap", brand="")
    worker.push("MUG", stock=3, categories=["Gifts>Small"])
    worker.push("PEN", published=False)
    assert described(worker.sees()) == {
        "SHOE": ("Shoe", ("Wear",), "Acme", "20.0"),
        "HAT": ("Cap", ("Wear",), "", "12.5"),
        "MUG": ("Mug", ("Gifts", "Gifts > Small"), "Bolt", "4.0"),
    }
    assert versions.live_id(redis, versions.CATALOG, "default") == version
    assert live_catalog(redis, "default").assortment().title_of("HAT") == "Cap"  # For training.


def test_variants_roll_up(worker):
    worker.push("S2", published=False)
    assert worker.sees().price_of("SHOE") == 30
    worker.push("S1", stock=0)
    assert not worker.sees().is_on_sale("SHOE")
    worker.push("S3", parent_id="SHOE", price=10, stock=1)
    seen = worker.sees()
    assert seen.is_on_sale("SHOE") and (seen.served_id("S3"), seen.price_of("SHOE")) == ("SHOE", 10)
    assert not seen.new_arrivals
    worker.push("SHOE", stock=0)
    assert not worker.sees().is_on_sale("SHOE")


def test_only_a_described_product_is_added_and_it_is_a_new_arrival(worker, commands, file):
    products = [{"product_id": "POST", "price": 3}, {"product_id": "JUG", "categories": ["Home"]}]
    assert worker.push_all(products) == ["POST"]
    assert worker.sees().new_arrivals == {"": ["JUG"], "Home": ["JUG"]}
    report = commands.update(file("sku,stock", "JUG,0"))
    assert (report["taken_off_sale"], report["products"], report["on_sale"]) == (["JUG"], 5, 3)


def test_a_served_column_keeps_its_ids(commands, file, redis):
    rows = "sku,parent_id,web,category", "SHOE,,7,x", "S1,SHOE,8,x", "HAT,,9,x"
    commands.update(file(*rows), "--full", "--serve-column", "web")
    worker = Worker(redis)
    worker.push("S2", parent_id="7")
    worker.push("9", published=False)
    worker.push("7", categories=["y"])
    seen = worker.sees()
    assert (set(seen.on_sale), seen.served_id("S2"), seen.categories_of("7")) == (
        {"7"},
        "7",
        ("y",),
    )


def test_an_export_overrules_a_change_only_after_a_day(worker, export, a_day_passes):
    before = described(worker.sees())
    worker.push("HAT", price=1)
    worker.push("PEN", published=False)
    worker.push("SHOE", stock=0)
    worker.push("JUG", title="Jug")
    changed = described(worker.sees())
    assert "keep" in "".join(export("A,,,x,,,0")["notes"])
    assert described(worker.sees()) == changed
    a_day_passes()
    export("A,,,x,,,0")
    assert described(worker.sees()) == changed
    export("B,,,x,,,0")
    assert described(worker.sees()) == before


def test_an_export_that_is_the_first_to_unpublish_a_product_wins(worker, commands, file):
    def export(price):
        rows = (f"{i},{price},{i != 'HAT'}" for i in ("SHOE", "HAT", "MUG", "PEN"))
        commands.update(file("sku,price,published", *rows), "--full")
        return worker.sees().is_on_sale("HAT")

    worker.push("HAT", published=True)
    assert not export(1) and not export(2)
    worker.push("HAT", published=True)
    assert export(3)


def test_a_change_does_not_keep_a_product_that_the_export_drops(worker, export):
    export("OLD,,Old,x,,1,1")
    worker.push("OLD", title="Old", published=True, stock=1)
    export()
    assert not worker.sees().knows("OLD")


def test_edits_are_limited_and_overruled_ones_make_room(
    worker, export, redis, a_day_passes, monkeypatch
):
    monkeypatch.setattr(planning, "MOST_EDITS", 3 * buckets.BUCKETS)
    first, second, third = buckets.by_bucket(f"N{n}" for n in range(5000))[0][:3]
    worker.push(first, title="x")
    worker.push(second, title="x")
    with pytest.raises(UserError, match="the limit"):
        worker.push(third, title="x")
    worker.sees()
    a_day_passes()
    export("A,,,x,,,0")
    worker.push(third, title="x")
    assert worker.sees().knows(third)  # And it does not take the dropped edits for a loss.
    assert product_tables.read(redis, Place(EDITS, "default")).entries().keys() == {"", third}


def test_a_rollback_takes_back_a_file_but_not_the_calls_after_it(worker, commands, file):
    commands.update(file("sku,title,price,stock", "HAT,Cap,1,0", "MUG,Mug,2,5", "JUG,Jug,3,1"))
    worker.push("HAT", price=7)
    assert set(worker.sees().on_sale) == {"SHOE", "MUG", "PEN", "JUG"}
    commands.run("catalog", "rollback")
    seen = worker.sees()
    assert set(seen.on_sale) == {"SHOE", "HAT", "PEN"}
    assert (seen.title_of("HAT"), seen.price_of("HAT"), seen.price_of("MUG")) == ("Hat", 7, 4)


def test_callers_in_several_workers_lose_nothing(worker, redis):
    def change(field, values):
        own = Worker(redis)
        for value in values:
            own.push("HAT", **{field: value})

    fields = {"price": range(1, 21), "title": "abcdefghij", "brand": "klmnopqrst"}
    with ThreadPoolExecutor() as pool:
        list(pool.map(change, fields, fields.values()))
    assert described(worker.sees())["HAT"] == ("j", ("Wear",), "t", "20.0")


@pytest.fixture
def during_a_write(worker, monkeypatch):
    """Queues the calls in order behind another write. Gives the sender and a list of writes."""
    push, writes, may_finish = changing.ProductChanger.push, [], Event()

    def slow_push(changer, changes):
        writes.append([change.item.id for change in changes])
        assert may_finish.wait(30)
        return push(changer, changes)

    def send(*calls):
        monkeypatch.setattr(changing.ProductChanger, "push", slow_push)
        queue, sent = worker._updates._writer._queue, []
        with ThreadPoolExecutor(len(calls) + 1) as pool:
            pool.submit(worker.push, "PEN", stock=5)
            eventually(lambda: writes)
            for product, options in calls:
                sent.append(pool.submit(worker.push_all, [product], **options))
                eventually(lambda: queue.qsize() == len(sent))
            may_finish.set()
        return [type(call.exception()) if call.exception() else call.result() for call in sent]

    return send, writes


def test_waiting_calls_share_a_write_and_the_last_on_a_product_wins(worker, during_a_write):
    send, writes = during_a_write
    stock = [("HAT", 5), ("NOPE", 1), ("MUG", 5), ("HAT", 0), ("PEN", 0)]
    outcomes = send(*(({"product_id": i, "stock": n}, {}) for i, n in stock))
    assert outcomes == [[], ["NOPE"], [], [], []]
    assert writes[1:] == [["HAT", "NOPE", "MUG"], ["HAT", "PEN"]]
    assert set(worker.sees().on_sale) == {"SHOE", "MUG"}


def test_a_late_or_refused_call_fails_alone(worker, during_a_write, monkeypatch):
    monkeypatch.setattr(planning, "MOST_EDITS", 0)
    outcomes = during_a_write[0](
        ({"product_id": "PEN", "stock": 0}, {"time_left": 0}),
        ({"product_id": "HAT", "stock": 0}, {}),
        ({"product_id": "SHOE", "stock": 0}, {"store": "other"}),
        ({"product_id": "JUG", "title": "Jug"}, {}),
        ({"product_id": "MUG", "stock": 5}, {}),
    )
    assert outcomes == [NotStored, [], UserError, planning.TooManyEdits, []]
    assert set(worker.sees().on_sale) == {"SHOE", "PEN", "MUG"}


def test_a_long_file_takes_in_a_call_that_came_first(worker, commands, file, monkeypatch):
    monkeypatch.setattr(changing, "MOST_PUSHED", 1)
    change, plans = planning.ChangePlan.change, []

    def interrupted(plan, changes, **options):
        change(plan, changes, **options)
        if len(changes) > 1:
            plans.append(plan)
            worker.push("HAT", title="Cap", stock=2)

    monkeypatch.setattr(planning.ChangePlan, "change", interrupted)
    commands.update(file("sku,price,stock", "HAT,2,0", "PEN,3,0"))
    seen = described(worker.sees())
    assert (seen["HAT"], "PEN" in seen, len(plans)) == (("Cap", ("Wear",), "Acme", "2.0"), False, 1)


def test_a_server_that_follows_agrees_with_one_that_starts(worker, redis):
    chance, names = random.Random(3), ["S1", "S2", "SHOE", "HAT", "MUG", "A", "B"]
    choices = {
        "parent_id": ["", *names],
        "title": "xy",
        "categories": [["a"], ["b > c"], [""]],
        "price": [0, 1, 2],
        "stock": [0, 1, 1],
        "published": [False, True, True],
    }
    for _ in range(150):
        fields = {name: chance.choice(choices[name]) for name in chance.sample(sorted(choices), 2)}
        worker.push(chance.choice(names), **fields)
        followed, started = worker.sees(), live_assortment(redis, "default")
        assert described(followed) == described(started)
        assert followed.served_as == started.served_as


def test_a_call_moves_a_small_part_of_a_large_catalogue(commands, file, redis):
    rows = (f"P{n},{n * 7919},1" for n in range(20_000))
    commands.update(file("sku,title,published", *rows), "--full")
    size, worker = len(versions.live(redis, versions.CATALOG, "default").archive), Worker(redis)
    sent = redis.info("stats")["total_net_output_bytes"]
    worker.push("P7", price=5)
    assert worker.sees().price_of("P7") == 5
    assert redis.info("stats")["total_net_output_bytes"] - sent < size / 5


@pytest.mark.parametrize(
    ("products", "cause"),
    [
        ([], "1 to 1000"),
        ([{"product_id": "x"}] * 1001, "1 to 1000"),
        ([{"price": 1}], r"\[1\].product_id is required"),
        ([{"product_id": "x", "price": -1}], "price must"),
        ([{"product_id": "x", "stock": float("nan")}], "stock must"),
        ([{"product_id": "x", "title": "x" * 1025}], "title must"),
        ([{"product_id": "x", "categories": ["x"] * 21}], "categories must"),
    ],
)
def test_a_bad_call_stores_nothing(worker, products, cause):
    with pytest.raises(Malformed, match=cause):
        worker.push_all([{"product_id": "HAT", "stock": 0}, *products] if products else [])
    assert worker.sees().is_on_sale("HAT")


def test_a_call_writes_to_no_empty_redis_and_to_no_other_deployment(worker, redis, export):
    with pytest.raises(UserError, match="no catalogue"):
        worker.push_all([{"product_id": "HAT", "stock": 0}], store="other")
    redis.flushall()
    with pytest.raises(NotStored, match="lost the catalogue"):
        worker.push("HAT", stock=0)
    assert not redis.keys()
    export()
    for _ in ("before it has noticed", "after"):
        with pytest.raises(NotStored):
            worker.push("HAT", stock=0)
        worker.follower.poll()
    assert live_assortment(redis, "default").is_on_sale("HAT")


def test_a_gateway_s_lists_follow_and_it_keeps_the_changes_through_a_loss(
    export, commands, orders, redis_server, tmp_path
):
    def shows(products, **fields):
        gateway.until(lambda answer: ids(answer) == products.split(), **fields)

    export("CAP,,Cap,Wear,Acme,5,5")
    commands.refresh(orders({"HAT": 5, "SHOE": 4, "CAP": 3, "PEN": 2}))
    products = [{"product_id": "HAT", "categories": ["Desk"]}, {"product_id": "PEN", "price": 8}]
    with Gateway(tmp_path, commands.url, f"grpc://127.0.0.1:{free_port()}") as gateway:
        for _ in range(5):  # Often enough for the filter's list to be cached.
            shows("CAP PEN", max_price=5)
        shows("HAT CAP", placement="similar", product_ids=["SHOE"])
        gateway.stub.UpdateProducts(pb.UpdateProductsRequest(products=products))
        shows("CAP", max_price=5)
        shows("HAT PEN", min_price=6, max_price=10)
        shows("SHOE CAP", category="Wear")
        shows("CAP", placement="similar", product_ids=["SHOE"])
        redis_server.client.flushall()
        eventually(lambda: live_assortment(redis_server.client, "default"))
        assert live_assortment(redis_server.client, "default").price_of("PEN") == 8
        gateway.kill()
        redis_server.kill()
        gateway.start()
        shows("CAP", max_price=5)
        redis_server.start()
