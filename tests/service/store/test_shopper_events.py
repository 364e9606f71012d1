import time

import pytest

from understudy.model_server.recent import Recent
from understudy.store import keys, shopper_events
from understudy.store.shopper_events import CLICK, PURCHASE, VIEW, Event
from understudy_models.pseudonyms import Pseudonyms


@pytest.fixture
def redis(redis_server):
    return redis_server.client


def record(redis, *events, store="s", shopper=1, now=None):
    return shopper_events.record(redis, store, shopper, events, now or time.time())


def viewed(redis, store="s", shopper=1):
    recent = Recent(keys.VIEWS, 3)
    recent.catch_up(redis)
    return recent.of(store, shopper)


def test_a_retried_call_counts_once(redis):
    events = [Event(VIEW, "A"), Event(CLICK, "B", "r1")]
    assert record(redis, *events) == (events, ["r1"])
    assert record(redis, *events) == ([], [])
    assert redis.xlen(keys.VIEWS) == 2


def test_two_clicks_on_one_widget_make_one_clicked_widget(redis):
    record(redis, Event(CLICK, "A", "r1"))
    assert record(redis, Event(CLICK, "B", "r1")) == ([Event(CLICK, "B", "r1")], [])


def test_a_shopper_keeps_their_latest_products_each_once(redis):
    record(redis, *(Event(VIEW, p, event_id=str(n)) for n, p in enumerate("ABCDB")))
    assert (viewed(redis), viewed(redis, store="other")) == (("C", "D", "B"), ())


def test_events_expire_in_redis_and_in_memory(redis):
    record(redis, Event(VIEW, "A"), Event(PURCHASE, "B"))
    assert all(redis.ttl(key) > 0 for key in redis.scan_iter())
    recent, later = Recent(keys.VIEWS, 3), time.time() + 3 * 86400
    recent.catch_up(redis)
    recent.expire(later)
    record(redis, Event(PURCHASE, "C"), now=later)
    assert (recent.of("s", 1), viewed(redis), redis.xlen(keys.PURCHASES)) == ((), (), 2)


def test_events_are_bounded(redis, monkeypatch):
    monkeypatch.setattr(shopper_events, "MOST_ENTRIES", 200)
    record(redis, *(Event(VIEW, str(n)) for n in range(1000)))
    assert redis.xlen(keys.VIEWS) <= 300 and redis.zcard(keys.SEEN_EVENTS) == 200


def test_removing_one_shopper_leaves_the_others(redis):
    for store, shopper in [("s", 1), ("s", 2), ("other", 1)]:
        record(redis, Event(VIEW, "A"), Event(PURCHASE, "A"), store=store, shopper=shopper)
    assert shopper_events.remove(redis, "s", 1) == 2
    assert (viewed(redis), viewed(redis, shopper=2), viewed(redis, "other")) == ((), ("A",), ("A",))


def test_a_second_user_key_is_refused(redis):
    shopper_events.agree_on_key(redis, Pseudonyms("one"))
    with pytest.raises(shopper_events.WrongUserKey):
        shopper_events.agree_on_key(redis, Pseudonyms("two"))


@pytest.mark.parametrize("damaged", [{"e": "not json"}, {"e": "[1]"}, {"other": "field"}])
def test_a_damaged_entry_does_not_hide_later_ones(redis, damaged):
    redis.xadd(keys.VIEWS, damaged)
    record(redis, Event(VIEW, "A"))
    assert list(viewed(redis)) == ["A"]
