import random

import pytest

from tests.support.gateway import Gateway, ids
from tests.support.processes import eventually, free_port
from understudy.commands.bestsellers.releases import live_assortment
from understudy.state.redis import history, versions
from understudy.state.replica.follower import Follower
from understudy_models.errors import UserError

CATALOG = [
    "product_id,parent_id,category,stock,backorders",
    "S1,SHOE,x,5,", "S2,SHOE,x,0,", "HAT,,x,5,", "MUG,,x,0,", "SOFA,,x,1,yes", "PEN,,x,5,",
]  # fmt: skip
ON_SALE = {"SHOE", "HAT", "SOFA", "PEN"}


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def shop(commands, file):
    commands.update(file(*CATALOG), "--full")
    return commands


@pytest.fixture
def feed(shop, file):
    return lambda rows, *flags: shop.update(file(*rows.split()), *flags)


def on_sale(redis):
    return set(live_assortment(redis, "default").on_sale)


class Server:
    """Follows stock as a gateway's worker does."""

    def __init__(self, redis):
        self.follower = Follower(lambda: redis, None)

    def poll(self):
        self.follower.poll()
        return self.follower.snapshot.shop("default").assortment


@pytest.mark.parametrize(
    ("feeds", "changed"),
    [
        (["sku,stock S1,0", "sku,stock"], {"SHOE"}),
        (["sku,stock S1,0 S2,1"], set()),
        (["sku,stock SHOE,0"], {"SHOE"}),
        (["sku,stock S2,4 SHOE,0"], set()),
        (["sku,in_stock SHOE,no", "sku,stock S2,1"], set()),
        (["sku,stock SOFA,-2"], set()),
        (["sku,in_stock SOFA,no"], {"SOFA"}),
        (["sku,stock,backorders HAT,0,yes", "sku,stock HAT,-1"], set()),
        (["sku,availability MUG,preorder"], {"MUG"}),
        (["sku,status HAT,outofstock NEW,instock"], {"HAT"}),
        (["sku,name,qty MUG,Mug,3 POSTAGE,Postage,9"], {"MUG"}),
        (["sku,warehouse,qty HAT,n,2 HAT,s,0", "sku,warehouse,qty HAT,S,0"], set()),
        (["sku,warehouse,qty HAT,n,2", "sku,location,qty HAT,s,-2"], {"HAT"}),
        (["sku,warehouse,qty HAT,n,2", "sku,qty HAT,0", "sku,warehouse,qty HAT,s,0"], {"HAT"}),
        (["source_code,sku,status,quantity a,HAT,0,9 a,PEN,1,0 a,MUG,1,1"], {"HAT", "PEN", "MUG"}),
        (["sku,qty,time HAT,0,2026-03-02 HAT,4,2026-03-01"], {"HAT"}),
        (["sku,qty,created_at HAT,4,2026-03-01 HAT,0,2026-03-01 X,1,2026-03-01"], {"HAT"}),
        (["sku,depot,qty,ts HAT,n,4,2026-03-01 HAT,s,0,2026-03-02"], set()),
        (["sku,qty,time HAT,0,2026-03-02", "sku,qty,time HAT,4,2026-03-01"], {"HAT"}),
        (["sku,qty,ts HAT,0,2026-03-01T10:00:00.9Z HAT,4,2026-03-01T10:00:00Z"], {"HAT"}),
        (["seq,sku,qty 10,HAT,0 9,HAT,4", "seq,sku,qty 1,PEN,0"], {"HAT", "PEN"}),
        (["sku,old_qty,new_qty HAT,5,0 MUG,0,1"], {"HAT", "MUG"}),
        (["sku,bin,qty,ts HAT,1,4,2026-03-01 HAT,2,0,2026-03-02"], set()),
        (["sku,on_hand,reserved HAT,3,3 PEN,3,1"], {"HAT"}),
        (["sku,available,reserved HAT,3,3"], set()),
        (["sku,sold_out HAT,true MUG,false PEN,"], {"HAT", "MUG"}),
        (["sku,status,qty HAT,available,0 HAT,damaged,4"], {"HAT"}),
        (["sku,status,qty HAT,active,0 NEW,active,4"], {"HAT"}),
        (["sku,product_type,qty HAT,simple,0 SHOE,configurable,0 NEW,simple,4"], {"HAT"}),
        (["sku,parent,qty S1,SHOE,0 S3,SHOE,4 NEW,,4"], {"SHOE"}),
        (["sku,category,warehouse,qty HAT,x,n,0 NEW,x,n,4"], {"HAT"}),
        (["sku,qty,is_deleted HAT,1,true"], set()),
        (["product_id,sku,qty HAT,H1,1 HAT,H2,0 PEN,P1,0 PEN,P2,0"], {"PEN"}),
        (["sku,qty,time HAT,0,2126-03-02", "sku,qty,time HAT,4,2026-03-01"], set()),
    ],
)
def test_what_feeds_put_on_and_off_sale(feed, redis, feeds, changed):
    server = Server(redis)
    for rows in feeds:
        report = feed(rows)
        server.poll()
    assert on_sale(redis) == set(server.poll().on_sale) == ON_SALE ^ changed
    assert (report["on_sale"], report["products"]) == (len(ON_SALE ^ changed), 5)


def test_unknown_ids_are_reported(feed):
    assert feed("sku,stock HAT,1 POSTAGE,9")["unknown"] == ["POSTAGE"]


def test_a_feed_s_status_publishes_nothing(feed, redis):
    feed("sku,published PEN,no")
    feed("sku,status,qty PEN,1,5")
    assert "PEN" not in on_sale(redis)
    feed("sku,status,qty PEN,1,5", "--catalog-column", "visible=status")
    assert "PEN" in on_sale(redis)


def test_movements_are_not_taken_for_counts(feed):
    with pytest.raises(UserError, match="does 'movement_type' affect"):
        feed("sku,movement_type,quantity HAT,sale,-1")


@pytest.mark.parametrize("sold_out", ["sku,qty A-S,0", "product_id,sku,qty 1,A-S,0"])
def test_one_sku_of_a_product_does_not_speak_for_the_others(commands, file, redis, sold_out):
    rows = "product_id,sku,category,stock", "1,A-S,x,5", "1,A-M,x,5", "2,B,x,5"
    commands.update(file(*rows), "--full")
    commands.update(file(*sold_out.split()))
    assert on_sale(redis) == {"1", "2"}
    commands.update(file("product_id,sku,published", "1,A-M,no"))
    assert on_sale(redis) == {"2"}
    commands.update(file("sku,qty", "A-S,1"))
    assert on_sale(redis) == {"1", "2"}


def test_columns_that_look_like_warehouses_are_asked_about(feed):
    rows = "sku,stock_north,stock_south,min_stock HAT,0,0,5 MUG,0,1,0"
    with pytest.raises(UserError, match=r"(?s)2 questions.*stock=stock_north.*stock=stock_south"):
        feed(rows)
    report = feed(rows, "--catalog-column=stock=stock_north", "--catalog-column=stock=stock_south")
    assert (report["put_on_sale"], report["taken_off_sale"]) == (["MUG"], ["HAT"])


def test_a_feed_names_variants_where_they_are_numbered_apart(commands, file):
    rows = "product_id,parent_id,title,stock", "1,1,a,5", "2,1,a,5", "3,2,b,5", "4,3,c,5"
    commands.update(file(*rows), "--full", "--catalog-column", "variant_id=product_id")
    assert commands.update(file("product_id,stock", "3,0"))["taken_off_sale"] == ["2"]
    assert commands.update(file("product_id,published", "4,no"))["taken_off_sale"] == ["3"]


def test_columns_can_be_named_as_warehouses(feed):
    report = feed("sku,Leeds,Bath HAT,0,0 MUG,0,2", "--catalog-column", "stock=Leeds+Bath")
    assert (report["put_on_sale"], report["taken_off_sale"]) == (["MUG"], ["HAT"])


def test_absent_means_sold_out_but_only_in_the_warehouses_of_the_file(feed, redis):
    feed("sku,stock S2,1 PEN,1 HAT,1", "--absent-sold-out")
    feed("sku,warehouse,stock HAT,north,1 PEN,south,1")
    feed("sku,warehouse,stock MUG,south,1", "--absent-sold-out")
    assert on_sale(redis) == {"HAT", "MUG", "SOFA"}
    feed("sku,stock PEN,1", "--absent-sold-out")
    assert on_sale(redis) == {"PEN", "SOFA"}


def test_feeds_use_up_neither_history_nor_undo(shop, feed, redis):
    feed("sku,published PEN,no")
    before = history.entries(redis, "default")
    for n in range(12):
        feed(f"sku,stock HAT,{n % 2} MUG,1")
    assert history.entries(redis, "default") == before
    shop.run("catalog", "rollback")
    assert on_sale(redis) == ON_SALE | {"MUG"}


def test_feeds_are_previewed_and_taken_back_one_at_a_time(shop, feed, redis):
    assert feed("sku,stock HAT,0", "--dry-run")["taken_off_sale"] == ["HAT"]
    assert not redis.keys("*stock*")
    feed("sku,in_stock SOFA,no MUG,yes")
    feed("sku,stock HAT,0 MUG,0")
    assert not feed("sku,stock HAT,0 PEN,7")["published"]
    assert shop.report("catalog", "rollback", "--stock")["put_on_sale"] == ["HAT", "MUG"]
    shop.run("catalog", "rollback", "--stock")
    assert on_sale(redis) == ON_SALE
    with pytest.raises(UserError, match="no stock feed"):
        shop.run("catalog", "rollback", "--stock")


def test_a_one_row_feed_moves_a_small_part_of_a_large_catalogue(commands, file, redis):
    rows = (f"P{n},{n * 7919},1" for n in range(20_000))
    commands.update(file("sku,title,published", *rows), "--full")
    size = len(versions.live(redis, versions.CATALOG, "default").archive)
    sent = redis.info("stats")["total_net_output_bytes"]
    assert commands.update(file("sku,stock", "P7,0"))["on_sale"] == 19_999
    assert redis.info("stats")["total_net_output_bytes"] - sent < size / 10


def test_a_server_keeps_its_assortment_unless_a_product_moves(feed, redis):
    server = Server(redis)
    first = server.poll()
    feed("sku,stock HAT,9 S2,0")
    assert server.poll() is first
    feed("sku,stock HAT,0")
    assert server.poll().facts is first.facts


def test_a_server_that_follows_agrees_with_one_that_starts(shop, feed, redis):
    chance, server = random.Random(7), Server(redis)
    for _ in range(60):
        item = chance.choice(["S1", "S2", "SHOE", "HAT", "MUG", "SOFA"])
        columns = chance.choice(["stock", "in_stock", "stock,warehouse", "stock,backorders"])
        cells = ",".join(chance.choice("01") for _ in columns.split(","))
        report = feed(f"sku,{columns} {item},{cells}")
        if report["published"] and chance.random() < 0.3:
            report = shop.report("catalog", "rollback", "--stock")
        assert set(server.poll().on_sale) == on_sale(redis)
        assert report["on_sale"] == len(on_sale(redis))


def test_a_gateway_keeps_stock_through_an_old_dump_and_its_own_restart(
    shop, feed, orders, redis_server, tmp_path
):
    def shows(gateway, *products):
        gateway.until(lambda answer: ids(answer) == list(products), count=5)

    shop.refresh(orders({"HAT": 4, "PEN": 3, "MUG": 2}))
    no_model = f"grpc://127.0.0.1:{free_port()}"
    with Gateway(tmp_path, shop.url, no_model) as gateway:
        redis_server.client.save()
        feed("sku,stock HAT,0 MUG,1")
        shows(gateway, "PEN", "MUG")
        redis_server.kill()
        redis_server.start()
        eventually(lambda: on_sale(redis_server.client) == ON_SALE ^ {"HAT", "MUG"})
        shows(gateway, "PEN", "MUG")
        gateway.kill()
        redis_server.kill()
        gateway.start()
        shows(gateway, "PEN", "MUG")
        redis_server.start()
