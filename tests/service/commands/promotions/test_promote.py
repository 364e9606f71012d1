import json

import pytest

from tests.support.gateway import Gateway, assortment, ids, publish
from tests.support.processes import eventually, free_port, understudy


@pytest.fixture
def run(redis_server):
    publish(redis_server.client, assortment({"A": "mugs", "B": "mugs", "C": "lamps"}))
    publish(redis_server.client, ["A", "B", "C"])
    return lambda *words, **options: understudy(*words, "--redis-url", redis_server.url, **options)


def test_a_promotion_is_previewed_served_listed_and_undone(run, redis_server, tmp_path):
    preview = json.loads(run("promote", "C", "--position", 1, "--dry-run", "--json").stdout)[
        "preview"
    ]
    assert preview[:2] == [
        {"product_id": "C", "promoted": True},
        {"product_id": "A", "promoted": False},
    ]
    assert "has none" in run("promotions").stdout
    with Gateway(tmp_path, redis_server.url, f"grpc://127.0.0.1:{free_port()}") as gateway:
        run("promote", "--category", "lamps", "--position", 1, "--reason", "spring")
        answer = gateway.until(lambda answer: ids(answer)[0] == "C", allow_promoted=True)
        assert [item.promoted for item in answer.items] == [True, False, False]
        assert ids(gateway.recommend()) == ["A", "B", "C"]
        assert "category 'lamps' at position 1" in run("promotions").stdout
        run("unpromote", "--category", "lamps")
        gateway.until(lambda answer: ids(answer) == ["A", "B", "C"], allow_promoted=True)

        assert not ids(gateway.recommend(category="lmaps")) + ids(
            gateway.recommend(store="defualt")
        )
        assert (
            gateway.metric("understudy_unmatched_widgets_total", store="default", what="category")
            == 1
        )
        assert gateway.metric("understudy_unmatched_widgets_total", store="", what="store") == 1
        eventually(
            lambda: [e["name"] for e in gateway.events("request_unmatched")] == ["lmaps", "defualt"]
        )
    history = run("bestsellers", "history").stdout
    assert "unpromote category 'lamps'" in history and "spring" in history


def test_what_could_not_be_shown_is_pointed_out(run):
    assert "not in the catalogue" in run("promote", "Z", "--position", 1).stdout
    assert "takes position 1 from 'Z'" in run("promote", "A", "--position", 1).stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["promote", "--position", 1], "exactly one of"),
        (["promote", "A", "--position", 1, "--until", "2020-01-01"], "in the future"),
        (["promote", "A", "--position", 1, "--from", "soon"], "not a date"),
        (["unpromote", "A"], "no such promotion"),
    ],
)
def test_a_mistake_is_named(run, words, cause):
    assert cause in run(*words, check=False).stderr
