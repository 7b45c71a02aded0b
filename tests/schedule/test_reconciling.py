"""The real operator and its agent reconcile examples/operator/cluster.yaml, on a real API server."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from kubestrata.base.data import dig
from kubestrata.base.layout import EXAMPLES
from kubestrata.base.ports import free_ports
from kubestrata.base.waiting import attempts
from kubestrata.kube.client import Kube
from tests.apps.bench import claim, thing
from tests.schedule.kubelet import Kubelet
from tests.schedule.workspace import Workspace
from tests.support import git
from tests.support.processes import kill_all

CHECKOUT = Path(os.environ.get("PULUMI_OPERATOR_DIR", "/nonexistent"))
pytestmark = [
    pytest.mark.engine,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(
        not (CHECKOUT / "bin/agent").exists(),
        reason="PULUMI_OPERATOR_DIR names no checkout of the operator with its bin/operator and bin/agent built",
    ),
]


@pytest.fixture
def repository(bench):
    with git.served(bench.site.root, bench.plane.folder / "server.crt", bench.plane.folder / "server.key") as url:
        yield url


def test_stacks_reconcile_repair_drift_and_show_a_refusal(bench, repository, tmp_path):
    site, kube = bench.site, Kube(bench.plane.kubeconfig)
    (site.root / "admin.kubeconfig").unlink()
    site.copy_examples("charts")
    apps = yaml.safe_load((EXAMPLES / "clusters/sandbox.yaml").read_text())["apps"]
    apps["releases"]["hello"]["wait"] = False

    def commit(declared):
        site.write("clusters/prod.yaml", {"cluster": {"kubeconfig": "${secret.kubeconfig}"}, "apps": declared})
        argv = ["git", "-C", site.root, "-c", "user.name=test", "-c", "user.email=test@example.net"]
        for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Declare"]):
            subprocess.run([*argv, *words], check=True)

    given = {"KUBESTRATA_SECRET_KUBECONFIG": bench.plane.kubeconfig}
    trust = {"SSL_CERT_FILE": str(bench.plane.folder / "ca.crt")}
    image = Workspace.prepare(site, tmp_path, given | trust).env
    for layer in ("cluster", "apps"):
        subprocess.run(["pulumi", "stack", "init", f"prod-{layer}"], cwd=site.root, env=image, check=True)
    commit(apps | {"namespaces": apps["namespaces"] | {"data": {}}})
    secret = {name: image.pop(name) for name in (*given, "PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE")}

    bench.kubectl("create", "-f", CHECKOUT / "operator/config/crd/bases")
    served = ("/apis/pulumi.com/v1/stacks", "/apis/pulumi.com/v1/programs", "/apis/auto.pulumi.com/v1alpha1/workspaces")
    next(_ for _ in attempts(60, 0.5) if all(map(kube.get, served)))
    bodies = list(yaml.safe_load_all((EXAMPLES / "operator/cluster.yaml").read_text()))
    for stack in (each["spec"] for each in bodies if each["kind"] == "Stack"):
        stack["projectRepo"] = stack["projectRepo"].replace("https://git.example.net", repository)
    bodies[-1]["spec"]["resyncFrequencySeconds"] = 60  # the least that the operator takes
    bench.create_by_hand(*bodies, thing("Secret", "environment", "fleet", stringData=secret))
    bench.kubectl("-nfleet", "create", "secret", "generic", "git", "--from-literal=token=unread")
    bench.kubectl("-nfleet", "create", "serviceaccount", "operator")
    bench.kubectl(
        "create", "clusterrolebinding", "op", "--clusterrole=cluster-admin", "--serviceaccount=fleet:operator"
    )
    kubelet = Kubelet(kube, CHECKOUT / "bin/agent", tmp_path, image)

    def status(name):
        return dig(kube.get(f"/apis/pulumi.com/v1/namespaces/fleet/stacks/{name}"), "status") or {}

    def until(condition):
        for _ in attempts(400, 1):
            kubelet.sync()
            if condition():
                return
        pytest.fail(json.dumps([status("prod-cluster"), status("prod-apps")], indent=1))

    def replicas():
        return dig(kube.get("/apis/apps/v1/namespaces/team-a/deployments/hello"), "spec", "replicas")

    with kubelet.services() as proxy, (tmp_path / "operator.log").open("w") as log:
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HTTPS_PROXY": proxy, **trust}
        env |= {
            "KUBECONFIG": str(bench.plane.folder / "kubeconfig"),
            "POD_NAMESPACE": "fleet",
            "POD_SA_NAME": "operator",
        }
        free = free_ports()
        ports = [f"--{name}=127.0.0.1:{next(free)}" for name in ("health-probe-bind-address", "program-fs-addr")]
        operator = subprocess.Popen([CHECKOUT / "bin/operator", *ports], env=env, stdout=log, stderr=log)
        try:
            until(lambda: dig(status("prod-apps"), "lastUpdate", "state") == "succeeded")
            assert replicas() == 2
            assert not list(tmp_path.glob("*/source/venv/pyvenv.cfg"))  # nothing was installed
            assert "client-key-data" not in json.dumps(status("prod-cluster"))

            bench.kubectl("-nteam-a", "scale", "deployment/hello", "--replicas=5")
            until(lambda: replicas() == 2)

            bench.create_by_hand(claim("kept", "data"))
            commit(apps)
            until(lambda: dig(status("prod-apps"), "lastUpdate", "state") == "failed")
            assert "persistentvolumeclaim/data/kept" in json.dumps(status("prod-apps"))
            assert bench.get("namespace/data")["status"]["phase"] == "Active"

            bench.kubectl("-ndata", "delete", "pvc", "kept", "--wait=false")
            commit(apps | {"namespaces": apps["namespaces"] | {"other": {}}})
            until(lambda: dig(status("prod-apps"), "lastUpdate", "state") == "succeeded")
            bench.kubectl("-nfleet", "delete", "stack", "prod-apps", "--wait=false")
            until(lambda: not status("prod-apps"))
            assert bench.get("namespace/team-a") is None
        finally:
            kill_all(operator)
