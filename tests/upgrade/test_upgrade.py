"""What each release stored opens whole, and gives the answers that it gave then."""

import json
import tarfile
import time
from base64 import b64decode
from pathlib import Path

import pytest

from tests.support.following import dump, has_put_back, problems, ranking, restorer, shop
from tests.support.gateway import PATIENT, Gateway, ModelServer, ids, publish, reason
from tests.support.processes import eventually, free_port, understudy
from tests.upgrade.record import KEY
from understudy.state.replica.follower import Follower
from understudy.state.replica.state_folder import StateFolder


@pytest.fixture(params=[1, 2], ids="format {}".format)
def stored_format(request):
    return request.param


@pytest.fixture
def stored(stored_format, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{stored_format}.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    return tmp_path


@pytest.fixture
def redis_url(stored, redis_server):
    """Events are stamped with today's time, since they would have expired by now."""
    redis = redis_server.client
    writers = {
        "string": lambda key, value: redis.set(key, b64decode(value)),
        "list": lambda key, items: redis.rpush(key, *map(b64decode, items)),
        "hash": lambda key, fields: [redis.hset(key, *map(b64decode, f)) for f in fields.items()],
        "set": lambda key, members: redis.sadd(key, *map(b64decode, members)),
        "zset": lambda key, marks: redis.zadd(key, {b64decode(m): time.time() for m in marks}),
        "stream": lambda key, entries: [redis.xadd(key, {"e": b64decode(e)}) for e in entries],
    }
    for key, kind, content in json.loads((stored / "redis.json").read_text()):
        writers[kind](key, content)
    return redis_server.url


def answers(stored):
    return json.loads((stored / "answers.json").read_text())


def said(gateway, request):
    answer = gateway.recommend(**request)
    return [answer.source, reason(answer), ids(answer)]


def test_redis_and_the_model_folder_give_the_same_answers(stored, redis_url):
    with (
        ModelServer(stored, stored / "models", "--redis-url", redis_url, *KEY) as model,
        Gateway(stored, redis_url, model.url, *PATIENT, *KEY) as gateway,
    ):
        gateway.until(lambda answer: not reason(answer), user_id="u1")
        for request, *expected in answers(stored):
            assert said(gateway, request) == expected, request


def test_the_state_folder_alone_gives_the_same_fallbacks(stored):
    nowhere = (f"{scheme}://127.0.0.1:{free_port()}" for scheme in ("redis", "grpc"))
    with Gateway(stored, *nowhere, *KEY, "--state-dir", stored / "state") as gateway:
        for request, *expected in answers(stored):
            # Shoppers' events are in Redis alone.
            if expected[1] and request.get("placement") != "recently_viewed":
                assert said(gateway, request) == expected, request


def test_the_state_folder_refills_an_empty_redis(stored, redis_server):
    understudy("restore", stored / "state", "--redis-url", redis_server.url)
    (bestsellers,) = (
        listed for request, *_, listed in answers(stored) if request == {"count": 100}
    )
    shown = understudy("bestsellers", "show", "--json", "--redis-url", redis_server.url)
    assert json.loads(shown.stdout)["product_ids"] == bestsellers


def test_a_gateway_converts_its_folder_and_gives_redis_an_id(stored, redis_url, redis_server):
    def followed(redis):
        folder = StateFolder(stored / "state")
        follower = Follower(lambda: redis, folder, patience=30, restorer=restorer(lambda: redis))
        follower.poll()
        return follower

    old = StateFolder(stored / "state").load().copy
    follower = followed(redis_server.client)
    eventually(
        lambda: not problems(follower) and StateFolder(stored / "state").load().copy.deployment
    )
    assert [path.name for path in (stored / "state").iterdir()] == ["copy-v3"]
    new = StateFolder(stored / "state").load().copy
    assert not old.ahead_of(new) and new.versions == old.versions
    redis_server.client.flushall()
    has_put_back(followed(redis_server.client))


def test_an_old_folder_changes_nothing_in_another_deployment(stored, redis_server):
    publish(redis := redis_server.client, ["NEW"])
    before, folder = dump(redis), StateFolder(stored / "state")
    follower = Follower(lambda: redis, folder, patience=30, restorer=restorer(lambda: redis))
    assert (problems(follower), ranking(follower)) == ({"other_deployment"}, ["NEW"])
    assert "P8" in shop(follower).blocked and dump(redis) == before


def test_history_and_earlier_versions_can_still_be_used(stored, stored_format, redis_url):
    url = ("--redis-url", redis_url)
    assert "recall" in understudy("bestsellers", "history", *url).stdout
    assert json.loads(understudy("rollout", "show", "--json", *url).stdout)["percent"] == 5
    assert "reco_model_v1" in understudy("model", "rollback", stored / "models").stdout
    with Gateway(stored, redis_url, f"grpc://127.0.0.1:{free_port()}", *KEY) as gateway:
        assert "P6" not in ids(gateway.recommend(count=100))
        understudy("bestsellers", "rollback", *url)
        # In format 1 a stock feed made a version of the catalogue.
        understudy("catalog", "rollback", *url, *(["--stock"] if stored_format > 1 else []))
        eventually(lambda: "P6" in ids(gateway.recommend(count=100)))
