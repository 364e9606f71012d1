"""Both servers, and the gateway as the model's client, follow their TLS files with no restart."""

import ssl
from contextlib import suppress
from urllib.request import urlopen

import grpc
import pytest

from tests.support.certificates import Authority
from tests.support.gateway import PATIENT, Gateway, ModelServer, publish, reason
from tests.support.processes import RedisServer, eventually
from tests.support.shop import SHOPPER, trained
from understudy.channels import Credentials, open_channel
from understudy.v1 import recommendation_pb2 as pb
from understudy.v1.recommendation_pb2_grpc import RecommendationServiceStub

pytestmark = pytest.mark.slow


def personal_over_grpc(gateway, trusted, shown):
    credentials = Credentials(ca=trusted.ca, cert=shown.cert, key=shown.key)
    with open_channel(grpc, f"127.0.0.1:{gateway.port}", credentials) as channel:
        call = RecommendationServiceStub(channel).Recommend
        with suppress(grpc.RpcError):
            return reason(call(pb.RecommendRequest(user_id=SHOPPER), timeout=30)) is None


def ready_over_http(gateway, trusted, shown):
    context = ssl.create_default_context(cafile=trusted.ca)
    context.load_cert_chain(shown.cert, shown.key)
    url = f"https://127.0.0.1:{gateway.http_port}/readyz"
    with suppress(OSError), urlopen(url, context=context, timeout=30) as response:
        return response.status == 200


def test_renewed_files_are_taken_up_once_they_fit_together(tmp_path, tmp_path_factory):
    old, new = Authority(tmp_path / "old"), Authority(tmp_path / "new")
    ca, cert, key = (tmp_path / name for name in ("ca", "cert", "key"))
    ca.symlink_to(old.ca), cert.symlink_to(old.cert), key.symlink_to(old.key)
    serving = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca]
    calling = ["--model-cert", cert, "--model-key", key, "--model-ca", ca]

    def renew(link, target):
        link.unlink()
        link.symlink_to(target)

    with (
        RedisServer(tmp_path) as redis,
        ModelServer(tmp_path, trained(tmp_path_factory), *serving) as model,
    ):
        publish(redis.client, ["B1"])
        url = model.url.replace("grpc:", "grpcs:")
        with Gateway(tmp_path, redis.url, url, *PATIENT, *serving, *calling) as gateway:
            ways = (personal_over_grpc, ready_over_http)
            eventually(lambda: all(works(gateway, old, old) for works in ways))

            renew(cert, new.cert)
            eventually(lambda: len(gateway.events("problem_started")) >= 2)
            assert all(works(gateway, old, old) for works in ways)

            renew(key, new.key), renew(ca, new.ca)
            eventually(lambda: all(works(gateway, new, new) for works in ways))
            assert not any(works(gateway, new, old) for works in ways)
            model.kill()  # So that no connection from before the renewal is left.
            model.start()
            eventually(lambda: personal_over_grpc(gateway, new, new))
            assert len(gateway.events("server_started")) == 1
