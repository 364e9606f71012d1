"""What can be checked of the image, Compose and Kubernetes without an engine or a cluster."""

import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.containers import (
    DOCKERFILE,
    SECRETS,
    compose,
    compose_config,
    kubernetes,
    manifests,
    pods,
    resources,
)
from tests.support.prometheus import DEPLOY
from tests.support.tools import require


def test_the_image_copies_all_that_the_wheel_needs_and_does_not_run_as_root():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())
    needed = ["pyproject.toml", "constraints.txt", project["project"]["readme"]]
    needed += project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)).split()
    let_in = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    for path in map(Path, needed):
        assert (DEPLOY.parent / path).exists()
        assert any(map(path.is_relative_to, copied))
        assert any(map(path.is_relative_to, let_in))
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[-1]) > 0


@pytest.mark.parametrize("missing", ["token", "user-key", "redis-password"])
def test_compose_has_no_default_secret(missing, tmp_path):
    done = compose_config(tmp_path, SECRETS | {missing: ""})
    assert done.returncode != 0
    assert missing.upper().replace("-", "_") in done.stderr


def test_compose_publishes_ports_on_loopback_alone(tmp_path):
    ports = [port for c in compose(tmp_path).values() for port in c.spec.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_systemd_unit_is_valid_and_confined(tmp_path):
    unit = (DEPLOY / "systemd/understudy.service").read_text()
    installed = tmp_path / "understudy.service"
    installed.write_text(unit.replace("/opt/understudy/bin", sysconfig.get_path("scripts")))
    for check in (["verify"], ["security", "--offline=yes", "--threshold=20"]):
        command = [require("systemd-analyze"), *check, installed]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 and str(installed) not in done.stderr, done.stdout + done.stderr


def test_grafana_is_provisioned_with_the_dashboard_and_prometheus(tmp_path):
    containers = compose(tmp_path)
    mounts = containers["grafana"].mounts
    files = mounts["/etc/grafana/provisioning"]
    (source,) = yaml.safe_load(files["datasources/prometheus.yaml"])["datasources"]
    (provider,) = yaml.safe_load(files["dashboards/understudy.yaml"])["providers"]
    assert source["url"].removeprefix("http://") in containers["prometheus"].addresses
    assert "understudy.json" in mounts[provider["options"]["path"]]


def test_the_manifests_are_valid(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")
    (built := tmp_path / "built.yaml").write_text(manifests())
    command = [require("kubernetes-validate"), "--strict", built]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert re.findall(r"find schema for kind (\w+)", done.stdout) == ["ServiceMonitor"]


def test_pods_are_confined_and_get_no_variables_from_services():
    for pod in pods().values():
        (container,) = pod["spec"]["containers"]
        assert pod["spec"]["enableServiceLinks"] is False
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        if container["name"] != "redis":
            assert "/tmp" in [mount["mountPath"] for mount in container["volumeMounts"]]


def test_each_gateway_keeps_its_state_on_a_volume_of_its_own(tmp_path):
    (claim,) = resources("StatefulSet")["understudy-gateway"]["spec"]["volumeClaimTemplates"]
    gateway = kubernetes(tmp_path)["gateway"]
    assert "--state-dir=/state/gateway" in gateway.command
    assert gateway.mounts["/state"] == claim["metadata"]["name"]


def test_every_server_is_scraped_once_under_the_job_name_that_the_rules_expect():
    monitor = resources("ServiceMonitor")["understudy"]["spec"]
    scraped = [
        service["metadata"]["labels"][monitor["jobLabel"]]
        for service in resources("Service").values()
        if selects(monitor["selector"], service["metadata"].get("labels", {}))
        for port in service["spec"]["ports"]
        if port["name"] == monitor["endpoints"][0]["port"]
    ]
    assert sorted(scraped) == ["understudy-gateway", "understudy-model"]


def test_the_network_lets_every_pod_reach_redis_and_only_gateways_the_model():
    def admitted(server):
        rules = resources("NetworkPolicy")[server]["spec"]["ingress"]
        peers = [p["podSelector"] for rule in rules for p in rule["from"] if "podSelector" in p]
        labels = {name: pod["metadata"]["labels"] for name, pod in pods().items()}
        return {name for name in labels for peer in peers if selects(peer, labels[name])}

    assert admitted("understudy-redis") == set(pods()) - {"understudy-redis"}
    assert admitted("understudy-model") == {"understudy-gateway"}


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(term["key"]) in term["values"] for term in selector.get("matchExpressions", [])
    )
