"""The chart and the commands of its docs, on a real API server."""

import re
from pathlib import Path

import pytest
import yaml

from tests.support.cluster import control_plane, documented
from tests.support.containers import CHART, SECRETS
from tests.support.processes import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
COMMANDS = documented("kubernetes.md", "sh")
FROM_MANIFESTS = "From the manifests of version 0.1.0"
WORKLOADS = "statefulsets,deployments,cronjobs"
UPGRADE = "helm upgrade understudy deploy/helm/understudy --values values.yaml"
# No image is pushed and no pod runs. test_command_lines.py runs the commands of `kubectl exec`.
PRELUDE = """
docker() { :; }
kubectl() { [ "$1" = exec ] || command kubectl "$@"; }
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.run("kubectl create namespace storefront")
        yield cluster


def follow(cluster, commands):
    commands = commands.replace("REGISTRY", "registry.test").replace("STOREFRONT", "storefront")
    return cluster.run(PRELUDE + commands)


def templates(cluster):
    workloads = cluster.get(WORKLOADS).items()
    return {name: w["spec"].get("jobTemplate", w)["spec"]["template"] for name, w in workloads}


def admitted(cluster):
    """The kinds of pod that the controllers were allowed to create."""
    pods = cluster.get("pods").values()
    return {p["metadata"]["labels"]["app.kubernetes.io/name"].split("-")[1] for p in pods}


def uids(cluster, kinds):
    return {name: found["metadata"]["uid"] for name, found in cluster.get(kinds).items()}


def test_an_installation_by_the_docs_is_admitted_and_can_be_changed(cluster):
    settings = cluster.folder / "understudy.toml"
    settings.write_text('orders = ["s3://shop/orders/"]\ncatalog = "s3://shop/catalog.csv"\n')
    (cluster.folder / "values.yaml").write_text(documented("kubernetes.md", "yaml")["Install"])
    follow(cluster, COMMANDS["Install"])
    labels = cluster.get("namespaces")["understudy"]["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    eventually(lambda: admitted(cluster) >= {"gateway", "model", "redis", "refresh"}, within=90)
    claims = cluster.get("persistentvolumeclaims")
    assert [claim["spec"]["accessModes"] for claim in claims.values()] == [["ReadWriteOnce"]] * 3
    data = uids(cluster, "persistentvolumeclaims")

    def rolled_by(line):
        before = templates(cluster)
        settings.write_text(settings.read_text() + line)
        follow(cluster, COMMANDS["Change and upgrade"].splitlines()[0])
        assert line in cluster.get("configmaps")["understudy"]["data"]["understudy.toml"]
        return {name for name, template in templates(cluster).items() if template != before[name]}

    assert rolled_by('blocked = ["MUG-7"]\n') == set()
    assert rolled_by("model_timeout_ms = 40\n") == {"understudy-gateway", "understudy-model"}

    others = [c for heading, c in COMMANDS.items() if heading not in ("Install", FROM_MANIFESTS)]
    for page in (CHART.parents[2] / "docs").glob("*.md"):
        blocks = documented(page.name, "sh").values() if page.name != "kubernetes.md" else ()
        others += re.findall(r"(?m)^(?:kubectl|helm) (?:.*[\\|]\n)*.*", "\n".join(blocks))
    for commands in others:
        follow(cluster, commands)
    for _ in range(2):  # A second run must make a second job, and not be "unchanged".
        before = len(cluster.get("jobs"))
        follow(cluster, COMMANDS["In an incident"])
        assert len(cluster.get("jobs")) > before

    examples = [yaml.safe_load(text) for text in documented("kubernetes.md", "yaml").values()]
    for values in examples:
        cluster.run(f"{UPGRADE} --values -", yaml.safe_dump(values))
    cluster.run(f"{UPGRADE} --set models.url=s3://shop/models --set-file settings=understudy.toml")
    for job in ("train", "catalog"):
        cluster.run(f"kubectl create job {job} --from cronjob/understudy-{job}")
    eventually(lambda: admitted(cluster) >= {"train", "catalog"}, within=90)

    cluster.run("helm uninstall understudy")
    assert uids(cluster, "persistentvolumeclaims") == data


def test_the_upgrade_from_the_manifests_keeps_the_data_and_leaves_nothing_of_them(cluster):
    (cluster.folder / "understudy.toml").write_text('orders = ["/exports/orders"]\n')
    examples = documented("kubernetes.md", "yaml")
    (cluster.folder / "values.yaml").write_text(examples[FROM_MANIFESTS])
    manifests = Path(__file__).with_name("manifests_before_the_chart")
    cluster.run(f"""
        kubectl create namespace earlier
        kubectl config set-context --current --namespace earlier
        kubectl create secret generic understudy --from-literal user-key={SECRETS["user-key"]}
        kubectl kustomize {manifests} | sed '/^  namespace:/d' | kubectl apply -f -
        kubectl scale statefulset understudy-gateway --replicas 3
    """)
    eventually(lambda: len(cluster.get("persistentvolumeclaims")) == 6, within=90)
    kept = ("persistentvolumeclaims", "services", "statefulsets")
    before = [uids(cluster, kind) for kind in kept], cluster.get("secrets")["understudy"]

    follow(cluster, COMMANDS[FROM_MANIFESTS])
    assert ([uids(cluster, kind) for kind in kept], cluster.get("secrets")["understudy"]) == before
    assert cluster.get("statefulsets")["understudy-gateway"]["spec"]["replicas"] == 3
    cluster.run(f"{UPGRADE} --set-file settings=understudy.toml")
    upgraded = templates(cluster)
    claims = [
        v.get("persistentVolumeClaim") for v in upgraded["understudy-model"]["spec"]["volumes"]
    ]
    assert {"claimName": "understudy-models"} in claims

    cluster.run("""
        kubectl create namespace fresh
        kubectl config set-context --current --namespace fresh
    """)
    follow(cluster, COMMANDS[FROM_MANIFESTS])
    assert upgraded == templates(cluster)
