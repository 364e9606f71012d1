"""A Kubernetes control plane on loopback. Admission and the controllers work, but no pod runs."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager

import trustme

from tests.support.processes import Server, eventually, free_port
from tests.support.prometheus import DEPLOY
from tests.support.tools import require

# Stand-ins for the Prometheus Operator's definitions: they accept any content.
_OPERATOR_KINDS = ("ServiceMonitor", "PrometheusRule")


def documented(page, language):
    """By heading, the page's code blocks in that language."""
    text, blocks, heading = (DEPLOY.parent / "docs" / page).read_text(), {}, ""
    for title, kind, code in re.findall(r"(?ms)^#+ ([^\n]+)$|^```(\w*)\n(.*?)^```", text):
        heading = title or heading
        if kind == language:
            blocks[heading] = blocks.get(heading, "") + code
    return blocks


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.env["KUBECONFIG"] = str(folder / "kubeconfig")

    def attempt(self, script, stdin=""):
        """Runs it in a folder that has `deploy`, as the root of a clone does."""
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.run(
            command, input=stdin, cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def run(self, script, stdin=""):
        done = self.attempt(script, stdin)
        # Pod Security only warns about a workload, and refuses its pods later.
        assert done.returncode == 0 and "PodSecurity" not in done.stderr, script + done.stderr
        return done.stdout

    def get(self, kinds):
        items = json.loads(self.run(f"kubectl get {kinds} -o json"))["items"]
        return {item["metadata"]["name"]: item for item in items}


@contextmanager
def control_plane(folder):
    require("helm"), require("kubectl"), require("jq")
    (folder / "deploy").symlink_to(DEPLOY)
    authority, pem, ca = trustme.CA(), folder / "server.pem", folder / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca)
    (folder / "tokens.csv").write_text("test-token,admin,admin,system:masters\n")
    cluster, etcd_port, port, controller_port = Cluster(folder), *(free_port() for _ in range(3))
    etcd_url, peer_url = (f"http://127.0.0.1:{each}" for each in (etcd_port, free_port()))

    etcd = [require("etcd"), f"--data-dir={folder}/etcd", "--unsafe-no-fsync"]
    etcd += [f"--listen-client-urls={etcd_url}", f"--advertise-client-urls={etcd_url}"]
    etcd += [f"--listen-peer-urls={peer_url}", f"--initial-advertise-peer-urls={peer_url}"]
    etcd += [f"--initial-cluster=default={peer_url}"]
    listening = ["--bind-address=127.0.0.1", f"--tls-cert-file={pem}"]
    listening += [f"--tls-private-key-file={pem}"]
    api = [require("kube-apiserver"), *listening, f"--secure-port={port}"]
    api += ["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    api += [f"--etcd-servers={etcd_url}", "--service-cluster-ip-range=10.96.0.0/24"]
    api += [f"--token-auth-file={folder}/tokens.csv", "--authorization-mode=RBAC"]
    api += ["--service-account-issuer=test", f"--service-account-key-file={pem}"]
    api += [f"--service-account-signing-key-file={pem}"]
    controllers = [require("kube-controller-manager"), *listening, "--leader-elect=false"]
    controllers += [f"--secure-port={controller_port}", f"--kubeconfig={folder}/kubeconfig"]
    controllers += ["--controllers=statefulset,deployment,replicaset,job,serviceaccount"]

    with ExitStack() as running:
        running.enter_context(Server(etcd, etcd_port, folder / "etcd.log"))
        running.enter_context(Server(api, port, folder / "api.log"))
        cluster.run(f"""
            kubectl config set-cluster test --server https://127.0.0.1:{port} \
                --certificate-authority {ca}
            kubectl config set-credentials admin --token test-token
            kubectl config set-context test --cluster test --user admin
            kubectl config use-context test
        """)
        eventually(
            lambda: not cluster.attempt("sleep 1; kubectl get --raw /readyz").returncode, 200
        )
        running.enter_context(Server(controllers, controller_port, folder / "controllers.log"))
        for kind in _OPERATOR_KINDS:
            cluster.run("kubectl create -f -", json.dumps(_definition(kind)))
        yield cluster


def _definition(kind):
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
