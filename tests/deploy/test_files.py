"""What can be checked of the image, Compose and the systemd unit without running them."""

import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.containers import DOCKERFILE, SECRETS, compose, compose_config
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


def test_compose_puts_no_secret_into_a_command_line(tmp_path):
    words = " ".join(word for c in compose(tmp_path).values() for word in c.command)
    assert "redis-server" in words
    assert not [secret for secret in SECRETS.values() if secret in words]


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


def test_the_github_workflow_is_valid():
    command = [require("actionlint"), DEPLOY.parent / ".github/workflows/ci.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_grafana_is_provisioned_with_the_dashboard_and_prometheus(tmp_path):
    containers = compose(tmp_path)
    mounts = containers["grafana"].mounts
    files = mounts["/etc/grafana/provisioning"]
    (source,) = yaml.safe_load(files["datasources/prometheus.yaml"])["datasources"]
    (provider,) = yaml.safe_load(files["dashboards/understudy.yaml"])["providers"]
    assert source["url"].removeprefix("http://") in containers["prometheus"].addresses
    assert "understudy.json" in mounts[provider["options"]["path"]]
