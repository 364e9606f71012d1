"""Events, from the recorder through a real Redis and back into memory."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from redis import exceptions

from tests.support.gateway import assortment
from tests.support.processes import RedisServer, eventually
from tests.support.shoppers import Desk, cart_add, click, purchase, refund, view
from understudy.core.session import NO_SESSION, Session
from understudy.gateway.observability import metrics
from understudy.gateway.shopper_calls.recorder import NotStored
from understudy.shoppers import erasure, quota
from understudy.shoppers import events as shopper_events
from understudy.shoppers import streams as shopper_streams
from understudy.shoppers.entries import BROWSING, DAY, Stream, StreamEntry, encode
from understudy.shoppers.events import EventBatch, ShopperEvent
from understudy.shoppers.sessions import SessionFollower
from understudy.shoppers.stored_events import stored_events
from understudy.state.records import records
from understudy.state.records.kinds import Block
from understudy.state.redis import keys
from understudy_models.pseudonyms import Pseudonyms

VIEWS = Stream(BROWSING, "a").key


@pytest.fixture
def desk(redis_server):
    return Desk(redis_server.client)


def flood(desk, store, calls, first=0, length=200):
    for n in range(first, first + calls):
        desk.record(*(view(f"{n}-{i}".ljust(length, "x")) for i in range(100)), store=store(n))


def test_views_cart_and_purchases_come_back_latest_first(desk):
    desk.record(view("A"), view("B"), cart_add("C"), cart_add("D"), purchase("E"))
    desk.record(view("A"), purchase("C"))
    assert desk.session() == (["A", "B"], ["D"], ["C", "E"])
    assert desk.session(store="b") == desk.session(user="other") == ([], [], [])


def test_a_removed_product_leaves_the_cart_until_it_is_added_again(desk):
    removed = ShopperEvent("cart_remove", "A")
    desk.record(cart_add("A"), cart_add("B"), removed)
    assert (desk.session().cart, desk.session().viewed) == (["B"], [])
    desk.record(removed, cart_add("A"))
    assert desk.session().cart == ["A", "B"]


def test_a_purchase_of_any_variant_empties_the_cart_until_it_is_added_again(desk):
    desk.set_shop("a", assortment=assortment({"P": "c"}, {"P-S": "P", "P-M": "P"}))
    desk.record(view("P-S"), view("P-M"), cart_add("P-S"), purchase("P-M"))
    assert desk.session() == (["P"], [], ["P"])
    time.sleep(0.002)  # Redis stamps in milliseconds.
    desk.record(cart_add("P-S"))
    assert desk.session().cart == ["P"]


def test_a_retry_counts_once_and_with_an_event_id_changes_nothing(desk):
    assert desk.record(view("A", "e1"), view("A", "e1")) == 1
    assert desk.record(view("B")) == 1
    assert [desk.record(view("B")), desk.record(view("A", "e1"))] == [0, 0]
    assert desk.session().viewed == ["B", "A"]
    assert desk.record(view("A", "e2")) == 1


def test_copies_of_a_call_on_two_gateways_at_once_count_once(desk):
    desks = [desk, Desk(desk.redis)]
    with ThreadPoolExecutor(16) as pool:
        counts = pool.map(lambda n: desks[n % 2].record(view(str(n // 8))), range(160))
    assert sum(counts) == 20


def test_concurrent_calls_share_transactions(desk):
    with ThreadPoolExecutor(32) as pool:
        assert sum(pool.map(lambda n: desk.record(view("A"), user=str(n)), range(320))) == 320
    assert desk.redis.xlen(VIEWS) == 320
    assert desk.redis.info("commandstats")["cmdstat_exec"]["calls"] < 160


def test_a_widget_counts_as_clicked_once_and_an_invented_one_never(desk):
    before, real = desk.clicked_widgets(), desk.request_id()
    clicks = metrics.events["click",]._value.get()
    desk.record(click("A", real), click("B", real), click("C", "invented"), click("D", real + "0"))
    desk.record(click("E", real), user="other")
    desk.record(click("F", desk.request_id()), store="b")
    assert desk.clicked_widgets() == before + 1
    assert metrics.events["click",]._value.get() == clicks + 3
    assert desk.session().viewed == list("DCBA")


def test_a_click_is_not_counted_again_once_its_mark_has_been_pushed_out(desk, monkeypatch):
    monkeypatch.setattr(quota.Quota, "most_clicks", 3)
    before, answers = desk.clicked_widgets(), [desk.request_id() for _ in range(8)]
    for request_id in sorted(answers) * 3:
        desk.record(click("A", request_id))
    assert before + 3 <= desk.clicked_widgets() <= before + 8


@pytest.mark.parametrize("days", [-20, 3, 20])
def test_a_gateway_whose_clock_is_days_off_loses_nothing(desk, monkeypatch, days):
    desk.record(view("A"), purchase("B"))
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + days * DAY)
    wrong = Desk(desk.redis)
    assert wrong.record(view("A"), view("C")) == 1
    assert wrong.session() == Desk(desk.redis).session() == (["C", "A"], [], ["B"])


def test_events_expire_in_redis_and_in_memory(desk):
    old = StreamEntry("a", desk.pseudonyms("u"), None, [("view", "OLD")])
    three_days_ago = int((time.time() - 3 * DAY) * 1000)
    desk.redis.xadd(VIEWS, {"e": encode(old)}, id=three_days_ago)
    shopper_streams.list_spaces(desk.redis, ["a"])
    desk.record(click("A", desk.request_id()), cart_add("B"), purchase("C"))
    assert desk.redis.xlen(VIEWS) == 1
    assert all(desk.redis.ttl(key) > 0 for key in desk.redis.scan_iter("*:events:*"))

    clock = [0]
    sessions = SessionFollower(lambda: desk.snapshot, desk.pseudonyms, elapsed=lambda: clock[0])
    sessions.poll(lambda: desk.redis)
    clock[0] = 3 * DAY
    later = sessions.of("a", "u")
    assert (later.viewed, later.cart, later.bought) == ([], [], ["C"])


def test_a_follower_goes_on_after_a_redis_with_a_slower_clock_takes_over(desk):
    ahead = StreamEntry("a", desk.pseudonyms("other"), None, [("view", "A")])
    desk.record(view("B"))
    desk.redis.xadd(VIEWS, {"e": encode(ahead)}, id=int(time.time() + 3600) * 1000)
    assert desk.session(user="other").viewed == ["A"]
    desk.redis.flushall()
    desk.record(view("C"))
    assert desk.session().viewed == ["C"]


@pytest.mark.parametrize("store", [lambda n: "b", lambda n: f"invented {n}"])
def test_a_flood_fills_neither_redis_nor_another_stores_room(tmp_path, store):
    with RedisServer(tmp_path, "--maxmemory", "8mb") as server:
        desk = Desk(server.client)
        desk.record(view("A"), purchase("B"))
        flood(desk, store, 400)  # 8 MB of ids
        records.add(desk.redis, Block(store="a", product_id="A"))
        assert desk.redis.info("memory")["used_memory"] < 4 * 2**20
        assert desk.redis.dbsize() < 15
        assert Desk(desk.redis).session() == (["A"], [], ["B"])
    assert any(sample.value for sample in metrics.events_dropped.collect()[0].samples)


def test_the_last_of_a_full_redis_is_kept_for_operators(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "8mb") as server:
        for n in range(90):
            server.client.set(n, bytes(65000))
        with pytest.raises(NotStored, match="maxmemory"):
            Desk(server.client).record(view("A"))
        records.add(server.client, Block(store="a", product_id="A"))


def test_a_flood_pushes_out_neither_purchases_nor_another_store_in_memory(desk):
    sessions = SessionFollower(lambda: desk.snapshot, desk.pseudonyms, most_bytes=100_000)
    desk.record(view("A"), purchase("B"))
    desk.record(view("A"), purchase("B"), store="b")
    room = quota.Quota()
    for store, space in [("b", "b"), ("invented", "")]:
        calls = [EventBatch(store, space, None, n, [view("A")]) for n in range(1000)]
        shopper_events.record(desk.redis, calls, room)
    sessions.poll(lambda: desk.redis)
    assert sessions.of("a", "u").viewed == ["A"]
    assert (sessions.of("b", "u").viewed, sessions.of("b", "u").bought) == ((), ["B"])


def test_a_store_keeps_its_events_when_it_is_first_published(desk):
    desk.record(view("A"), store="new")
    assert desk.session(store="new").viewed == ["A"]
    desk.set_shop("new")
    desk.record(view("B"), store="new")
    assert desk.session(store="new").viewed == ["B", "A"]


def test_format_1_streams_are_read_beside_the_new_ones(desk):
    for key, product in [(keys.VIEWS, "A"), (keys.PURCHASES, "B")]:
        desk.redis.xadd(key, {"e": json.dumps(["a", desk.pseudonyms("u"), product])})
    desk.record(view("C"))
    assert desk.session() == (["C", "A"], [], ["B"])
    assert desk.forget() == 3
    assert desk.redis.xlen(keys.VIEWS) == desk.redis.xlen(keys.PURCHASES) == 0


@pytest.mark.parametrize("key", [keys.VIEWS, VIEWS])
@pytest.mark.parametrize("damaged", [{"e": "not json"}, {"e": "[1]"}, {"other": "field"}])
def test_a_damaged_entry_does_not_hide_later_ones(desk, key, damaged):
    desk.redis.xadd(key, damaged)
    desk.record(view("A"))
    assert desk.session().viewed == ["A"]


def test_a_second_user_key_is_refused(desk):
    shopper_events.agree_on_key(desk.redis, Pseudonyms("another"))
    with pytest.raises(shopper_events.WrongUserKey):
        desk.record(view("A"))


def test_a_redis_that_is_too_old_is_named(tmp_path, monkeypatch):
    with RedisServer(tmp_path, "--rename-command", "ZMSCORE", "") as server:
        monkeypatch.setattr(server.client, "info", lambda _: {"redis_version": "6.0.16"})
        with pytest.raises(shopper_events.Unusable, match=r"6\.2 or later, and this is 6\.0\.16"):
            Desk(server.client).record(view("A"))


def test_events_are_stored_and_followed_without_leave_to_use_info_or_memory(desk):
    desk.redis.execute_command("ACL SETUSER default -info -memory")
    desk.record(view("A"))
    desk.redis.execute_command("ACL SETUSER default -time")
    assert desk.session().viewed == ["A"]


def test_a_follower_that_may_not_read_events_says_so(desk):
    desk.redis.execute_command("ACL SETUSER default -xread")
    desk.recorder.poll()
    assert "xread" in desk.recorder.sessions.problems["events"]


def test_a_guests_session_survives_signing_in_and_follows_them_to_another_device(desk):
    desk.record(view("A"), purchase("B"), user="", visitor="v")
    assert desk.session(user="", visitor="v") == (["A"], [], ["B"])
    assert desk.session(user="u") == ([], [], [])
    assert desk.session(user="u", visitor="v") == (["A"], [], ["B"])
    eventually(lambda: desk.session(user="u") == (["A"], [], ["B"]))
    assert Desk(desk.redis).session(user="u") == (["A"], [], ["B"])


def test_on_a_shared_browser_nobody_sees_what_another_did_signed_in(desk):
    desk.record(view("GUEST"), user="", visitor="v")
    desk.record(view("ALICE"), user="alice", visitor="v")
    desk.record(view("BOB"), user="bob", visitor="v")
    assert desk.session(user="alice", visitor="v").viewed == ["ALICE", "GUEST"]
    assert desk.session(user="bob", visitor="v").viewed == ["BOB"]
    assert desk.session(user="", visitor="v").viewed == ["GUEST"]


def test_a_cookie_cannot_pass_for_a_shopper(desk):
    desk.record(view("A"), user="u")
    assert desk.session(user="", visitor="u") == ([], [], [])


def test_forgetting_takes_a_shoppers_sessions_and_leaves_everyone_elses(desk):
    for name in ("alice", "bob"):
        time.sleep(0.002)
        desk.record(view(f"before {name}"), user="", visitor="v")
        desk.record(view(name), user=name, visitor="v")
    desk.record(view("elsewhere"), user="alice", store="b")
    desk.session()
    assert desk.rights.get("a", "alice").events.viewed == ["alice", "before alice"]
    assert desk.forget("alice") == 2
    assert desk.record(view("later"), user="alice", visitor="new") == 0
    for one in (desk, Desk(desk.redis)):  # The new one knows of no erasure: the events are gone.
        assert one.session(user="alice") == ([], [], [])
        assert "before alice" not in one.session(user="", visitor="v").viewed
        assert one.session(user="bob", visitor="v").viewed == ["bob", "before bob"]
        assert one.session(user="alice", store="b").viewed == ["elsewhere"]
    held = desk.rights.get("a", "alice")
    assert (held.forgotten, held.events.viewed) == (True, [])


def test_forgetting_empties_a_followers_memory(desk):
    unaware = Desk(desk.redis)
    desk.record(view("A"), purchase("B"))
    assert unaware.session().viewed == ["A"]
    desk.forget()
    unaware.recorder.poll()
    assert unaware.recorder.sessions.of("a", "u") is NO_SESSION


@pytest.mark.parametrize("asked_as", ["15221", "15221.0"])
@pytest.mark.parametrize("sent_as", ["15221", "15221.0", " 15221.00"])
def test_an_id_is_one_shopper_however_the_order_reader_would_meet_it(desk, sent_as, asked_as):
    desk.record(view("A"), cart_add("B"), cart_add("C"), purchase("C"), user=sent_as)
    assert desk.session(user=asked_as) == (["A"], ["B"], ["C"])
    assert desk.rights.get("a", asked_as).events == Session(["A"], ["B"], ["C"], [])
    assert desk.forget(asked_as) == 4
    assert desk.record(view("later"), user=sent_as) == 0
    assert desk.session(user=sent_as) == ([], [], [])


def test_events_that_format_2_stored_under_an_id_as_sent_are_served_and_erased(desk):
    old = StreamEntry("a", desk.pseudonyms("15221.0"), None, [("view", "A")])
    desk.redis.xadd(VIEWS, {"e": encode(old)})
    time.sleep(0.002)
    desk.record(view("B"), user="15221.0")
    assert desk.session(user="15221.0").viewed == ["B", "A"]
    assert desk.forget("15221") == 2
    assert desk.session(user="15221.0").viewed == []


def restore_an_older_dump(redis):
    redis.xdel(VIEWS, *(entry_id for entry_id, _ in redis.xrange(VIEWS)[1:]))


@pytest.mark.parametrize(
    "lose",
    [
        lambda redis: redis.flushall(),
        lambda redis: redis.xtrim(VIEWS, 0, approximate=False),
        lambda redis: redis.xtrim(VIEWS, 1, approximate=False),
        restore_an_older_dump,
    ],
)
def test_access_and_erasure_cover_what_is_served_when_redis_has_lost_events(desk, lose):
    desk.record(view("first"), user="other")
    desk.record(view("A"), user="", visitor="v")
    desk.record(view("B"), visitor="v")
    time.sleep(0.002)
    desk.record(view("last"), user="other")
    assert desk.session().viewed == ["B", "A"]
    lose(desk.redis)

    assert desk.rights.get("a", "u").events.viewed == ["B", "A"]  # Until the next poll.
    assert desk.session() == desk.session(user="", visitor="v") == ([], [], [])
    assert desk.rights.get("a", "u").events.viewed == []
    assert desk.session(user="other") == Desk(desk.redis).session(user="other")


def test_neither_an_erasure_nor_expiry_has_all_events_read_again(desk):
    old = encode(StreamEntry("b", 1, None, [("view", "OLD")]))
    desk.redis.xadd(Stream(BROWSING, "b").key, {"e": old}, id=int(time.time() - 3 * DAY) * 1000)
    desk.session()
    desk.record(view("A"))
    desk.session()
    copy = desk.recorder.sessions._served
    desk.forget()
    desk.session()
    assert desk.recorder.sessions._served is copy


def test_a_browser_that_signs_in_during_an_erasure_is_erased_before_the_call_returns(
    desk, monkeypatch
):
    unaware, erased_at_each_wait = Desk(desk.redis), []

    def wait(_seconds):
        erased_at_each_wait.append(len(records.read(desk.redis).forgotten("a")))
        unaware.record(view("B"), visitor="late")

    desk.record(view("A"), visitor="v")
    monkeypatch.setattr(erasure, "time", SimpleNamespace(sleep=wait))
    assert desk.forget() == 3
    assert erased_at_each_wait == [2, 3]


def test_loading_goes_on_through_timeouts_and_ends_when_redis_is_down(desk, monkeypatch):
    batches = [EventBatch("a", "a", None, n, [view("A")]) for n in range(600)]
    shopper_events.record(desk.redis, batches, quota.Quota())
    desk.record(cart_add("B"))
    xread, pages = desk.redis.xread, count(1)

    def every_other_page(cursors, count):
        if count > 1 and next(pages) % 2 == 0:
            raise exceptions.TimeoutError
        return xread(cursors, count=count)

    monkeypatch.setattr(desk.redis, "xread", every_other_page)
    desk.recorder.sessions.load(lambda: desk.redis)
    assert desk.recorder.sessions.of("a", "u").cart == ["B"]

    monkeypatch.setattr(desk.redis, "xread", Mock(side_effect=exceptions.TimeoutError))
    Desk(desk.redis).recorder.sessions.load(lambda: desk.redis)
    assert desk.redis.xread.call_count == 1


def test_a_refund_undoes_a_purchase_until_the_product_is_bought_again(desk):
    desk.record(cart_add("A"), purchase("A"), purchase("B"), refund("A"), refund("OLD"))
    assert desk.session() == ([], [], ["B"])
    assert desk.recorder.sessions.of("a", "u").refunded == ["OLD", "A"]
    assert desk.rights.get("a", "u").events == Session([], [], ["B"], ["OLD", "A"])
    desk.record(refund("A"), purchase("A"))
    assert desk.session().bought == ["A", "B"]
    assert desk.recorder.sessions.of("a", "u").refunded == ["OLD"]


@pytest.mark.parametrize(
    ("bought", "refunded", "left"),
    [(["P-S"], "P", []), (["P"], "P-S", []), (["P-S"], "P-S", []), (["P-S", "P-M"], "P-S", ["P"])],
)
def test_a_refund_may_name_the_product_or_one_of_its_variants(desk, bought, refunded, left):
    desk.set_shop("a", assortment=assortment({"P": "c"}, {"P-S": "P", "P-M": "P"}))
    desk.record(*map(purchase, bought))
    desk.record(refund(refunded))
    assert desk.session().bought == left
    assert desk.recorder.sessions.of("a", "u").refunded == (() if left else ["P"])


def test_training_reads_a_stores_events_in_order_without_the_forgotten(desk):
    def read(forgotten=(), after=0):
        return list(stored_events(desk.redis, "new", forgotten, after))

    desk.record(view("A"), user="", visitor="v", store="new")
    desk.record(view("elsewhere"), store="unpublished")
    desk.set_shop("new")
    for event, user in [(purchase("B"), "u"), (cart_add("C"), "other")]:
        time.sleep(0.002)
        desk.record(event, user=user, visitor="v", store="new")

    u, other, v = desk.pseudonyms("u"), desk.pseudonyms("other"), desk.pseudonyms.visitor("v")
    assert [event[1:] for event in read()] == [
        (None, v, "view", "A"),
        (u, v, "purchase", "B"),
        (other, v, "cart_add", "C"),
    ]
    assert read(after=read()[0].at) == read()[1:]
    assert [event[1:] for event in read({u, v})] == [(other, None, "cart_add", "C")]
