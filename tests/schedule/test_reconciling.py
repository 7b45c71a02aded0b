"""The real operator and its agent reconcile examples/operator/cluster.yaml, on a real API server."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from kubestrata.base.data import dig
from kubestrata.base.layout import EXAMPLES
from kubestrata.base.waiting import attempts
from kubestrata.kube.client import Kube
from tests.apps.bench import claim, thing
from tests.schedule.kubelet import Kubelet, end, free_port
from tests.schedule.workspace import Workspace

CHECKOUT = Path(os.environ.get("PULUMI_OPERATOR_DIR", "/nonexistent"))
pytestmark = [
    pytest.mark.engine,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(
        not (CHECKOUT / "bin/agent").exists(),
        reason="PULUMI_OPERATOR_DIR names no checkout of the operator with its bin/operator and bin/agent built",
    ),
]


def test_stacks_reconcile_repair_drift_and_show_a_refusal(bench, tmp_path):
    site, kube = bench.site, Kube(bench.plane.kubeconfig)
    (site.root / "admin.kubeconfig").unlink()
    site.copy_examples("charts")
    apps = yaml.safe_load((EXAMPLES / "clusters/sandbox.yaml").read_text())["apps"]
    apps["releases"]["hello"]["wait"] = False

    def commit(declared):
        site.write("clusters/prod.yaml", {"cluster": {"kubeconfig": "${secret.kubeconfig}"}, "apps": declared})
        git = ["git", "-C", site.root, "-c", "user.name=test", "-c", "user.email=test@example.net"]
        for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Declare"]):
            subprocess.run([*git, *words], check=True)

    given = {"KUBESTRATA_SECRET_KUBECONFIG": bench.plane.kubeconfig}
    image = Workspace.prepare(site, tmp_path, given).env
    for layer in ("cluster", "apps"):
        subprocess.run(["pulumi", "stack", "init", f"prod-{layer}"], cwd=site.root, env=image, check=True)
    commit(apps | {"namespaces": apps["namespaces"] | {"data": {}}})
    secret = {name: image.pop(name) for name in (*given, "PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE")}

    bench.kubectl("create", "-f", CHECKOUT / "operator/config/crd/bases")
    bench.kubectl("wait", "--for=condition=Established", "crd", "--all")
    bodies = list(yaml.safe_load_all((EXAMPLES / "operator/cluster.yaml").read_text()))
    for stack in (each["spec"] for each in bodies if each["kind"] == "Stack"):
        del stack["gitAuth"]
        stack["projectRepo"] = site.root.as_uri()
    bodies[-1]["spec"]["resyncFrequencySeconds"] = 60  # the least that the operator takes
    bench.create_by_hand(*bodies, thing("Secret", "environment", "fleet", stringData=secret))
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
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HTTPS_PROXY": proxy}
        env |= {
            "KUBECONFIG": str(bench.plane.folder / "kubeconfig"),
            "POD_NAMESPACE": "fleet",
            "POD_SA_NAME": "operator",
        }
        ports = [f"--{name}=127.0.0.1:{free_port()}" for name in ("health-probe-bind-address", "program-fs-addr")]
        operator = subprocess.Popen([CHECKOUT / "bin/operator", *ports], env=env, stdout=log, stderr=log)
        try:
            until(lambda: dig(status("prod-apps"), "lastUpdate", "state") == "succeeded")
            assert replicas() == 2
            assert "client-key-data" not in json.dumps(status("prod-cluster"))

            bench.kubectl("-nteam-a", "scale", "deployment/hello", "--replicas=5")
            until(lambda: replicas() == 2)

            bench.create_by_hand(claim("kept", "data"))
            commit(apps)
            until(lambda: dig(status("prod-apps"), "lastUpdate", "state") == "failed")
            print(json.dumps(status("prod-apps"), indent=1))
            assert "persistentvolumeclaim/data/kept" in json.dumps(status("prod-apps"))
            assert bench.get("namespace/data")["status"]["phase"] == "Active"

            bench.kubectl("-ndata", "delete", "pvc", "kept", "--wait=false")
            commit(apps | {"namespaces": apps["namespaces"] | {"other": {}}})
            until(lambda: dig(status("prod-apps"), "lastUpdate", "state") == "succeeded")
            bench.kubectl("-nfleet", "delete", "stack", "prod-apps", "--wait=false")
            until(lambda: not status("prod-apps"))
            assert bench.get("namespace/team-a") is None
        finally:
            end(operator)
