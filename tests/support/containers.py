"""The containers of the Compose file and the chart, and a way to run them as processes."""

import json
import os
import re
import signal
import subprocess
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.gateway import Logged
from tests.support.processes import free_port
from tests.support.prometheus import DEPLOY
from tests.support.tools import require

SECRETS = {name: f"{name}-0123" for name in ("token", "model-token", "user-key", "redis-password")}
_SECRET = SECRETS | {
    "redis-url": f"redis://:{SECRETS['redis-password']}@understudy-redis:6379/0",
    "accepted-model-tokens": f"old {SECRETS['model-token']}",
}
CHART = DEPLOY / "helm/understudy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
_ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])


@dataclass
class Container:
    command: list
    env: dict
    mounts: dict  # path -> a volume's name, or the files that it holds
    addresses: set  # The HOST:PORT at which others reach it.
    spec: dict = field(repr=False)


def compose_config(exports, secrets=SECRETS):
    env = {name.upper().replace("-", "_"): value for name, value in secrets.items()}
    env |= {"GRAFANA_PASSWORD": "grafana-0123", "EXPORTS": str(exports)}
    command = [require("docker-compose"), "--env-file", os.devnull]
    command += ["-f", DEPLOY / "compose/compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def compose(exports):
    containers = {}
    for name, spec in json.loads(compose_config(exports).stdout)["services"].items():
        default = _ENTRYPOINT if "build" in spec else ["prometheus"] * (name == "prometheus")
        words = [*(spec["entrypoint"] or default), *(spec["command"] or [])]
        command = [word.replace("$$", "$") for word in words]  # `config` prints them still escaped.
        mounts = {
            v["target"]: files_in(Path(v["source"]))
            if v["type"] == "bind"
            else v.get("source", name)
            for v in spec["volumes"]
        }
        addresses = {f"{name}:{port}" for port in _ports(" ".join(command))}
        containers[name] = Container(command, spec.get("environment", {}), mounts, addresses, spec)
    return containers


def render(values):
    command = [require("helm"), "template", "understudy", CHART, "--values=-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


class Chart:
    """What the chart makes of some values."""

    def __init__(self, **values):
        done = render(values)
        assert done.returncode == 0, done.stderr
        self._objects = list(filter(None, yaml.safe_load_all(done.stdout)))

    def objects(self, *kinds):
        return {o["metadata"]["name"]: o for o in self._objects if o["kind"] in kinds}

    def pods(self):
        """Each workload's pod template."""
        return {
            name: workload["spec"].get("jobTemplate", workload)["spec"]["template"]
            for name, workload in self.objects("Deployment", "StatefulSet", "CronJob").items()
        }

    def containers(self, volumes=None):
        """By name. `volumes` has the files of each Secret and claim that is not the chart's own."""
        return {
            spec["name"]: self._container(pod, spec, volumes or {})
            for pod in self.pods().values()
            for spec in pod["spec"]["containers"]
        }

    def _container(self, pod, spec, given):
        env = {}
        for source in spec.get("envFrom") or []:
            env |= given[source["secretRef"]["name"]]
        for e in spec["env"]:
            env[e["name"]] = e.get("value") or _SECRET[e["valueFrom"]["secretKeyRef"]["key"]]
        volumes = {v["name"]: self._volume(v, given) for v in pod["spec"].get("volumes", [])}
        mounts = {m["mountPath"]: volumes.get(m["name"], m["name"]) for m in spec["volumeMounts"]}
        addresses = {
            f"{name}:{port['port']}"
            for name, service in self.objects("Service").items()
            if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
            for port in service["spec"]["ports"]
        }
        command = [*spec.get("command", _ENTRYPOINT), *spec["args"]]
        return Container(command, env, mounts, addresses, spec)

    def _volume(self, volume, given):
        if config := volume.get("configMap"):
            return self.objects("ConfigMap")[config["name"]]["data"]
        if secret := volume.get("secret"):
            return given[secret["secretName"]]
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        return given.get(claim, claim or {})


class _Job(Logged):
    """It listens on no port, so there is nothing to wait for."""

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=self.env, start_new_session=True
            )
        return self

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Host:
    """Changes nothing but hosts, ports and paths, which all end up on loopback and in `folder`."""

    def __init__(self, containers, folder):
        self._containers, self._folder = containers, folder
        commands = " ".join(word for c in containers.values() for word in c.command)
        self.ports = {port: free_port() for port in _ports(commands)}

    def process(self, name, port=None):
        container = self._containers[name]
        assert port is None or "0.0.0.0" in " ".join(container.command), "no host to rewrite"
        command = [self.local(name, word) for word in container.command]
        env = {key: self.local(name, value) for key, value in container.env.items()}
        env["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
        kind = Logged if port else _Job
        return kind(command, self.ports.get(port, 0), self._folder / f"{name}.log", env)

    def local(self, name, text):
        """A path that is not mounted in the container is a KeyError."""
        mounts = self._containers[name].mounts

        def path(match):
            mount = next((m for m in mounts if f"{match[0]}/".startswith(f"{m}/")), match[0])
            return f"{self._mounted(name, mount, mounts[mount])}{match[0].removeprefix(mount)}"

        return re.sub(r"(?:^|(?<=[ =]))/[\w./-]+", path, self._on_loopback(text))

    def _in_any_container(self, path):
        """Containers share the settings file, though only some of them need each of its paths."""
        names = [n for n, c in self._containers.items() if path.startswith(tuple(c.mounts))]
        return self.local(names[0], path)

    def _on_loopback(self, text):
        known = {address for c in self._containers.values() for address in c.addresses}
        for host, port in re.findall(r"([a-z][\w-]*):(\d{4,5})\b", text):
            assert f"{host}:{port}" in known, f"nothing answers at {host}:{port}"
            text = text.replace(f"{host}:{port}", f"127.0.0.1:{port}")
        text = re.sub(r"\b\d{4,5}\b", lambda m: str(self.ports.get(int(m[0]), m[0])), text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def _mounted(self, name, mount, source):
        shared = isinstance(source, str)
        folder = self._folder / (source if shared else name + mount)
        if not folder.exists():
            folder.mkdir(parents=True)
            for file, text in {} if shared else source.items():
                (folder / file).parent.mkdir(exist_ok=True)
                if file == "prometheus.yml":
                    text = self._on_loopback(text)
                elif file.endswith(".toml"):
                    text = re.sub(
                        r'(?m)^(\w+ = \[?")(/.*?)"',
                        lambda m: f'{m[1]}{self._in_any_container(m[2])}"',
                        text,
                    )
                (folder / file).write_text(text)
        return folder


def _ports(command):
    return set(map(int, re.findall(r"(?:port[ =]|0\.0\.0\.0:)(\d+)", command)))


def files_in(folder):
    return {
        str(p.relative_to(folder)): p.read_text(errors="replace")
        for p in folder.rglob("*")
        if p.is_file()
    }
