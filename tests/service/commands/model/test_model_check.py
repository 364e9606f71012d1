import json
import time

import pytest
from click.testing import CliRunner

from tests.support.models import GrpcModel, HttpModel
from tests.support.processes import free_port
from understudy.cli import understudy


def check(url, *options):
    result = CliRunner().invoke(understudy, ["model", "check", url, *options])
    return result.exit_code, result.output


def predicting(predict):
    def behaviour(handler, instances):
        handler.send(200, json.dumps({"predictions": predict(instances)}).encode())

    return behaviour


@pytest.mark.parametrize("server", [HttpModel, GrpcModel])
def test_a_sound_model_passes_and_is_timed(server):
    with server() as model:
        status, output = check(model.url, "--user-id", "ana", "--model-max-batch", "6", "--json")
    (replica,) = json.loads(output)["replicas"]
    assert (status, replica["problems"], replica["notes"]) == (0, [], [])
    assert list(replica["answers"]) == ["for_you", "buy_again", "related", "similar", "also_viewed"]
    assert [timing["size"] for timing in replica["timings"]] == [1, 2, 4, 6]


@pytest.mark.parametrize(
    ("predict", "problem"),
    [
        (lambda asked: [{"ids": []}] * len(asked), "missing required field `product_ids`"),
        (lambda asked: [{"product_ids": []}] * len(asked), "an empty list"),
        (lambda asked: [{"product_ids": ["A", "A"]}] * len(asked), "listed twice"),
        (lambda asked: [{"product_ids": ["A", "B"], "scores": [1, 2]}] * len(asked), "do not fall"),
        (lambda asked: [{"product_ids": ["A"]}], "1 predictions for 4 queries"),
        (lambda asked: [{"product_ids": [q["placement"]]} for q in asked[::-1]], "out of order"),
    ],
)
def test_it_says_what_is_wrong(predict, problem):
    with HttpModel() as model:
        model.behaviour = predicting(predict)
        status, output = check(model.url, "--model-max-batch", "4")
    assert status == 1
    assert problem in output


def test_it_quotes_a_refusal_and_goes_on_with_the_other_placements():
    with HttpModel() as model:
        answer, refuse = model.behaviour, model.sending(400, b'{"error": "what is similar?"}')
        model.behaviour = lambda h, asked: (refuse if "similar" in str(asked) else answer)(h, asked)
        status, output = check(model.url, "--model-max-batch", "4")
    assert status == 1
    assert "Problem: similar: HTTP 400: what is similar?" in output
    assert "related      40 products" in output


def test_it_finds_a_limit_on_batches_and_a_timeout_that_is_too_short():
    with HttpModel() as model:
        answer, refuse = model.behaviour, model.sending(413)
        model.behaviour = lambda h, asked: (
            time.sleep(0.03),
            (refuse if len(asked) > 4 else answer)(h, asked),
        )
        status, output = check(model.url)
    assert status == 0
    assert "A batch of 8 fails (HTTP 413)" in output
    assert "50 is too short" in output


@pytest.mark.parametrize("scheme", ["grpc", "http"])
def test_nobody_listening_is_one_problem(scheme):
    status, output = check(f"{scheme}://localhost:{free_port()}")
    assert (status, output.count("cannot connect")) == (1, 1)


@pytest.mark.parametrize("server", [HttpModel, GrpcModel])
@pytest.mark.parametrize("flag", [[], ["--model-send-session"]])
def test_a_guest_s_session_is_tried_if_it_would_be_sent(server, flag):
    with server() as model:
        _, output = check(model.url, "--product-id=tea", "--model-max-batch=1", "--json", *flag)
    assert ("guest" in json.loads(output)["replicas"][0]["answers"]) == bool(flag)
    assert ("viewed_product_ids" in str(model.queries)) == bool(flag)


def test_it_notes_a_model_that_ignores_the_session():
    with HttpModel() as model:
        model.behaviour = predicting(
            lambda asked: [{"product_ids": ["A"], "cold_start": not q["user_id"]} for q in asked]
        )
        status, output = check(model.url, "--product-id=tea", "--model-send-session")
    assert status == 0
    assert "does the model read the session?" in output
