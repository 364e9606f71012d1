from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import PATIENT, Gateway, ModelServer, publish, reason
from tests.support.processes import RedisServer, eventually, free_port
from tests.support.prometheus import PrometheusServer
from tests.support.shop import SHOPPER, trained
from understudy.v1 import recommendation_pb2 as pb


@pytest.fixture(scope="package")
def watched(tmp_path_factory):
    """The real service, which a real Prometheus watched through a restart and an outage."""
    folder, model_port = tmp_path_factory.mktemp("watched"), free_port()
    with ExitStack() as running:
        redis = running.enter_context(RedisServer(folder))
        publish(redis.client, [f"B{n}" for n in range(20)])
        model = ModelServer(folder, trained(tmp_path_factory), "--metrics-port", model_port)
        gateway = Gateway(folder, redis.url, model.url, *PATIENT)
        prometheus = PrometheusServer(folder, gateway=gateway.metrics_port, model=model_port)
        for server in (prometheus, model, gateway):
            running.enter_context(server)
        reasons = Counter()

        def browse(widgets, clicks):
            answers = [gateway.recommend(user_id=SHOPPER) for _ in range(widgets)]
            events = [
                pb.Event(type=pb.EVENT_TYPE_CLICK, product_id="lamp", request_id=a.request_id)
                for a in answers[:clicks]
            ]
            gateway.stub.RecordEvents(pb.RecordEventsRequest(events=events), timeout=30)
            reasons.update(map(reason, [*answers, gateway.recommend()]))
            prometheus.catch_up()

        browse(20, clicks=10)
        gateway.kill()
        gateway.start()
        browse(40, clicks=20)
        browse(40, clicks=20)
        model.kill()
        browse(50, clicks=5)
        model.start()
        eventually(lambda: prometheus.query("understudy_model_trained_timestamp_seconds"))
        eventually(lambda: prometheus.query('ALERTS{alertname="UnderstudyFallbackBurn"}'))
        yield SimpleNamespace(
            prometheus=prometheus,
            reasons=reasons,
            gateway=_families(gateway.metrics_port),
            model=_families(model_port),
            events=gateway.events() + model.events(),
        )


def _families(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as page:
        return list(text_string_to_metric_families(page.read().decode()))
