import json

import pytest
from click.testing import CliRunner

from tests.support.gateway import PATIENT, Gateway, publish
from tests.support.models import GrpcModel
from tests.support.processes import RedisServer, free_port
from understudy.cli import understudy
from understudy_models.errors import UserError


@pytest.fixture(scope="module")
def model():
    with GrpcModel() as model:
        yield model


@pytest.fixture(scope="module")
def port(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("recommend")
    with RedisServer(folder) as redis:
        model.behaviour = model.answering(product_ids=["A", "B\x1b[2J"], scores=[0.9, 0.25])
        publish(redis.client, ["B1", "B2"])
        options = ("--model-name", "scripted", "--token", "secret", *PATIENT)
        with Gateway(folder, redis.url, model.url, *options) as gateway:
            yield gateway.port


def recommend(port, *arguments, token="secret"):
    command = ["recommend", "--port", str(port), "--deadline-ms", "30000", *arguments]
    runner = CliRunner(env={"UNDERSTUDY_TOKEN": token}, catch_exceptions=False)
    return runner.invoke(understudy, command).stdout


def test_a_personal_answer_is_printed_as_harmless_text(port):
    assert recommend(port, "--user", "u").splitlines()[:3] == [
        "Recommended for you  (source: scripted)",
        "   1. A        0.900",
        "   2. B\\x1b[2J    0.250",
    ]


def test_a_fallback_says_why(port):
    output = recommend(port, "--user", "u", "--opt-out", "--exclude", "B1")
    assert "(source: fallback_bestseller, reason: opted_out, week to " in output
    assert output.splitlines()[1] == "   1. B2"


def test_json_has_the_contracts_names(port):
    answer = json.loads(recommend(port, "--json", "--locale", "ko"))
    assert answer["items"] == [{"product_id": "B1"}, {"product_id": "B2"}]
    assert answer["fallback_reason"] == "FALLBACK_REASON_COLD_START"
    assert (answer["title"], answer["stale"]) == ("지금 가장 인기 있는 상품", False)


def test_an_id_pasted_from_an_export_is_the_same_shopper(port, model):
    recommend(port, "--user", "17850.0")
    assert model.queries[-1].user_id == "17850"


def test_every_failure_is_reported(port):
    with pytest.raises(UserError, match="Is `understudy up` or `understudy serve` running"):
        recommend(free_port())
    with pytest.raises(UserError, match="UNAUTHENTICATED"):
        recommend(port, token="wrong")
    with pytest.raises(UserError, match="count must be from 0 to 100"):
        recommend(port, "--count", "101")
    with pytest.raises(UserError, match="cannot be sent"):
        recommend(port, "--count", str(2**40))
