import sqlite3
from contextlib import closing

import pytest

from understudy import api
from understudy_models.errors import UserError
from understudy_models.events.reader import read_events
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import OpenQuestions

NAMES = Pseudonyms("key")
NOON = 1_773_403_200  # 2026-03-13 12:00 UTC
LOG = """\
visitor_id,user_id,product_id,event_type,timestamp
v1,,007,view,2026-03-13 12:00:05
v1,Ann@example.com,B,Add to cart,2026-03-13T13:00:00+01:00
,17.0,007,click,1773403200000
v2,guest,B,purchase,2026-03-13 12:00:00
0,NULL,B,view,2026-03-13 12:00:00
v2,,,login,2026-03-13 12:00:00
,,,,
"""


@pytest.fixture
def inputs(tmp_path):
    def inputs(text, **settings):
        (path := tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return Inputs(events=(path,), **settings)

    return inputs


def products(log):
    return [log.product_ids[number] for number in log.product]


def test_views_and_cart_adds_come_in_the_order_of_the_file_under_pseudonyms(inputs):
    log = read_events(inputs(LOG), NAMES)
    assert products(log) == ["007", "B", "007"]
    assert log.visitor.tolist() == [NAMES.visitor("v1"), NAMES.visitor("v1"), NAMES("17")]
    assert log.shopper.tolist() == [0, NAMES("ann@example.com"), NAMES("17")]
    assert log.time.tolist() == [NOON + 5, NOON, NOON]
    assert log.is_cart_add.tolist() == [False, True, False]
    assert log.summary.in_words() == (
        "7 events: 2 views, 1 cart adds, 3 of other types, 1 without a product or visitor, "
        "0 unreadable"
    )


def test_a_log_with_no_rows_is_empty(inputs):
    log = read_events(inputs(LOG.splitlines()[0]), NAMES)
    assert (len(log.time), log.product_ids) == (0, [])


def test_an_unknown_event_type_is_asked_about(inputs):
    given = inputs("visitor_id,sku,event,time\nv,A,view,2026-03-13\nv,B,look,2026-03-13")
    with pytest.raises(OpenQuestions, match=r"(?s)'look'.*--event-type view=VALUE"):
        read_events(given, NAMES)
    assert products(read_events(given.answered("event_type", "view=look"), NAMES)) == ["A", "B"]


def test_a_column_that_may_be_the_event_type_is_asked_about(inputs):
    given = inputs("visitor_id,sku,was,time\nv,A,1,2026-03-13\nv,B,2,2026-03-13")
    with pytest.raises(OpenQuestions, match="event_type=was"):
        read_events(given, NAMES)
    assert products(read_events(given.answered("events_column", "event_type="), NAMES)) == [
        "A",
        "B",
    ]
    for answer in ("events_column event_type=was", "event_type other=1", "event_type view=2"):
        given = given.answered(*answer.split())
    assert products(read_events(given, NAMES)) == ["B"]


def test_dates_follow_the_order_that_the_log_shows_and_the_shops_zone(inputs):
    text = "user_id;sku;time\n1;A;13.03.2026 13:00\n1;B;01.03.2026 13:00"
    log = read_events(inputs(text, timezone="Europe/Berlin"), NAMES)
    assert log.time.tolist() == [NOON, NOON - 12 * 86_400]


def test_a_few_unreadable_rows_are_counted_and_many_are_refused(inputs):
    text = "visitor_id,sku,time\n" + "v,A,2026-03-13\n" * 8 + "v,A,soon\nv,A,2026-03-13,x\n"
    assert read_events(inputs(text, max_unreadable=20), NAMES).summary.unreadable == 2
    with pytest.raises(UserError, match="2 of 10 events"):
        read_events(inputs(text), NAMES)


def test_a_log_needs_somebody_who_browses(inputs):
    with pytest.raises(UserError, match="no column for visitor_id or user_id"):
        read_events(inputs("sku,time\nA,2026-03-13"), NAMES)


def test_events_come_from_a_database(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as database:
        database.executescript(
            """CREATE TABLE events (visitor_id, product_id, timestamp); CREATE TABLE other (a);
            INSERT INTO events VALUES ('v', 'A', '2026-03-13'), ('bot', 'B', '2026-03-13')"""
        )
    assert products(read_events(Inputs(events=(path,)), NAMES)) == ["A", "B"]
    query = "SELECT * FROM events WHERE visitor_id <> 'bot'"
    assert products(read_events(Inputs(events=(path,), events_query=query), NAMES)) == ["A"]


def test_training_asks_about_events_catalogue_and_orders_in_one_message(tmp_path):
    files = {
        "log": "visitor_id,sku,event,time\nv,A,look,2026-03-13",
        "products": "sku,frei\nA,1\nB,0",
        "orders": "sku,ordered_at,phase\nA,2026-03-13,x\nB,2026-03-13,y",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(OpenQuestions) as stopped:
        api.train(
            tmp_path / "orders",
            tmp_path / "models",
            catalog=tmp_path / "products",
            events=tmp_path / "log",
        )
    assert [question.column for question in stopped.value.questions] == ["event", "frei", "phase"]
