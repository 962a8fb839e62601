"""The manifests, on a real API server under the restricted profile. It has no node, so no pod is started."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.servers import free_port, require, wait_until

MANIFESTS = Path(__file__).parents[2] / "deploy/kubernetes"
TOKEN = "test-token"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    clients, peers, port = (free_port() for _ in range(3))
    (folder / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
    subprocess.run([require("openssl"), "genrsa", "-out", "signing.key"], cwd=folder, check=True, capture_output=True)
    etcd = [
        require("etcd"),
        *(f"--{flag}-client-urls=http://127.0.0.1:{clients}" for flag in ("listen", "advertise")),
        f"--listen-peer-urls=http://127.0.0.1:{peers}",
        "--unsafe-no-fsync",
    ]
    api = [
        require("kube-apiserver"),
        f"--etcd-servers=http://127.0.0.1:{clients}",
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--secure-port={port}", "--cert-dir=certificates", "--token-auth-file=tokens.csv"),
        *("--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key"),
        *("--service-account-issuer=https://localhost", "--service-cluster-ip-range=10.0.0.0/24"),
    ]
    connection = [f"--server=https://127.0.0.1:{port}", f"--token={TOKEN}", "--insecure-skip-tls-verify"]

    def run(*arguments, sent=None):
        command = [require("kubectl"), "--kubeconfig=/dev/null", "--cache-dir=cache", *connection, *arguments]
        return subprocess.run(command, cwd=folder, input=sent, capture_output=True, text=True)

    with ExitStack() as running, (folder / "log").open("w") as log:
        for command in (etcd, api):
            process = running.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
            running.callback(process.kill)
        wait_until(lambda: run("get", "--raw=/readyz").returncode == 0, 120)
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        assert run("label", "namespace", "default", *labels).returncode == 0
        assert run("create", "serviceaccount", "default").returncode == 0
        yield run


def test_the_manifests_apply_and_their_pods_are_admitted(kubectl):
    applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", MANIFESTS)
    assert applied.returncode == 0, applied.stderr
    for deployment in json.loads(kubectl("get", "deployments", "-o", "json").stdout)["items"]:
        spec = deployment["spec"]["template"]["spec"]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "tried-"}, "spec": spec}
        admitted = kubectl("create", "-f", "-", sent=json.dumps(pod))
        assert admitted.returncode == 0, admitted.stderr
    del spec["containers"][0]["securityContext"]
    assert "violates PodSecurity" in kubectl("create", "-f", "-", sent=json.dumps(pod)).stderr
