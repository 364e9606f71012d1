"""Two gateways, a current model and a candidate."""

import json
from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.gateway import PATIENT, Gateway, publish, reason
from tests.support.models import GrpcModel, HttpModel
from tests.support.processes import eventually, understudy


class Deployment:
    def __init__(self, stack, folder, redis):
        self.redis, self._visitors = redis, count()
        self.current = stack.enter_context(GrpcModel())
        self.candidate = stack.enter_context(HttpModel())
        options = [*PATIENT, "--candidate-url", self.candidate.url, "--candidate-name", "next"]
        self.gateways = [
            stack.enter_context(Gateway(folder, redis.url, self.current.url, *options))
            for _ in range(2)
        ]

    def rollout(self, *words):
        return understudy("rollout", *words, "--redis-url", self.redis.url).stdout

    def report(self):
        return json.loads(self.rollout("show", "--json"))

    def reach(self, number):
        eventually(
            lambda: all(g.metric("understudy_rollout_stage") == number for g in self.gateways)
        )

    def traffic(self):
        users = [f"v{next(self._visitors)}" for _ in range(40)]
        return [gateway.recommend(user_id=user) for gateway in self.gateways for user in users]


@pytest.fixture
def deployment(tmp_path, redis_server):
    publish(redis_server.client, ["B"])
    with ExitStack() as stack:
        yield Deployment(stack, tmp_path, redis_server)


def test_shadow_then_canary_then_live_then_off(deployment):
    assert {a.source for a in deployment.traffic()} == {"model"} and not deployment.candidate.calls

    deployment.rollout("shadow")
    deployment.reach(1)
    prompt = deployment.candidate.behaviour
    deployment.candidate.behaviour = lambda *call: deployment.candidate.hang() or prompt(*call)
    assert {answer.source for answer in deployment.traffic()} == {"model"}
    deployment.candidate.released.set()
    eventually(lambda: deployment.report()["candidate"]["outcomes"].get("personal"))

    deployment.rollout("canary", 50)
    deployment.reach(2)
    sources = [answer.source for answer in deployment.traffic()]
    assert sources[:40] == sources[40:] and set(sources) == {"model", "next"}

    deployment.rollout("live")
    deployment.reach(3)
    assert {answer.source for answer in deployment.traffic()} == {"next"}
    assert deployment.gateways[0].metric("understudy_requests_total", source="candidate") > 40

    deployment.rollout("off")
    deployment.reach(0)
    assert {answer.source for answer in deployment.traffic()} == {"model"}


@pytest.mark.parametrize("stage", [("canary", 30), ("live",)])
def test_a_failing_candidate_is_withdrawn_on_every_replica(deployment, stage):
    deployment.candidate.behaviour = deployment.candidate.sending(500)
    deployment.rollout(*stage)
    rolled_back = "understudy_rollout_rolled_back"
    eventually(
        lambda: deployment.traffic() and all(g.metric(rolled_back) for g in deployment.gateways)
    )
    assert {reason(answer) for answer in deployment.traffic()} == {None}
    report = deployment.report()
    assert (report["stage"], report["candidate"]["unhealthy_rate"]) == ("off", 1)
    assert report["current"]["unhealthy_rate"] == 0
    assert "Rolled back automatically" in deployment.rollout("show")
