"""A release's life after its first install."""

import json
import subprocess
import time

import pytest

from tests.apps.bench import deployment, thing
from tests.support.processes import kill_all

pytestmark = pytest.mark.engine

MARKER = "marker-of-a-value-0123"


def probe(namespace, **keys):
    return {"chart": "./charts/probe", "namespace": namespace, **keys}


def autoscaler(name, namespace):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}, "maxReplicas": 9}
    return thing("HorizontalPodAutoscaler", name, namespace, "autoscaling/v2", spec=spec)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_chart_edits_upgrade_but_spare_autoscaled_replicas_and_self_managed_releases(bench):
    bench.site.env["KUBESTRATA_SECRET_KEY"] = MARKER
    releases = {
        "web": probe("shop", wait=False, values={"replicas": 2}),
        "operator": {"chart": "./charts/operator", "namespace": "shop", "upgrade_crds": True, "values": {"a": 1}},
        "argo": probe("default", install_only=True, values={"key": "${secret.key}"}),
        "flux": probe("default"),
    }
    own = {"objects": [deployment("own", "shop", 2)], "wait": False}
    apps = {"releases": releases, "manifests": {"own": own}}
    bench.declare(apps)
    bench.site.up()
    bench.create_by_hand(autoscaler("web", "shop"), autoscaler("own", "shop"))
    bench.kubectl("scale", "-n", "shop", "--replicas=5", "deployment/web", "deployment/own")
    bench.tool("helm", "upgrade", "argo", "./charts/probe", "--reuse-values", "--set", "origin=itself")
    assert bench.changes() == {}

    edit(bench.site.root / "charts/probe/values.yaml", "origin: chart", "origin: edited")
    edit(
        bench.site.root / "charts/operator/crds/terraforms.yaml",
        "plural: terraforms",
        "plural: terraforms, shortNames: [tf]",
    )
    own["objects"][0]["metadata"]["labels"] = {"new": "label"}
    releases["flux"]["install_only"] = True
    del releases["operator"]["values"]
    bench.declare(apps)
    assert "4 changes" in bench.up().stdout
    assert bench.values("shop", "web")["origin"] == "edited"
    assert bench.get("configmap/shop/web-post-upgrade")
    assert bench.get("crd/terraforms.infra.contrib.fluxcd.io")["spec"]["names"]["shortNames"] == ["tf"]
    assert json.loads(bench.tool("helm", "get", "values", "-n", "shop", "operator", "-o", "json")) is None
    assert [bench.get(f"deployment/shop/{name}")["spec"]["replicas"] for name in ("web", "own")] == [5, 5]
    assert (bench.releases()["argo"], bench.releases()["flux"]) == (("deployed", 2), ("deployed", 1))

    bench.tool("helm", "rollback", "-n", "shop", "operator", "1")
    del releases["argo"], releases["flux"]["install_only"]
    bench.declare(apps)
    bench.up()
    assert bench.releases()["operator"] == ("deployed", 4)
    assert bench.values("default", "argo")["origin"] == "itself"
    assert bench.values("default", "flux")["origin"] == "edited"
    assert bench.changes() == {}
    assert bench.files_with(MARKER) == []


def test_a_failed_release_is_tried_again_and_atomic_rolls_back(bench):
    bench.site.env["KUBESTRATA_SECRET_KEY"] = MARKER
    bench.declare({"releases": {"safe": probe("default", atomic=True)}})
    bench.site.up()
    failing = probe("default", atomic=True, timeout=1, values={"replicas": 1, "key": "${secret.key}"})
    bench.declare({"releases": {"safe": failing}})
    assert "has been rolled back" in bench.up(code=1).stderr  # no pod ever starts here
    assert bench.releases()["safe"] == ("deployed", 3)
    assert "key" not in bench.values("default", "safe")
    assert bench.changes() == {"release/default/safe": "update"}


def kill_up_when(bench, condition):
    argv = bench.site.argv("up", "--yes", "--only", "apps")
    process = subprocess.Popen(argv, cwd=bench.site.root, env=bench.site.environment, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 180
        while not condition():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.3)
    finally:
        kill_all(process)


def test_releases_left_pending_by_a_kill_are_recovered(bench):
    """No pod ever starts here, so Helm is still waiting when it is killed."""
    edit(bench.site.root / "Pulumi.yaml", "name: site", "name: killed")  # or the other tests' objects would be ours
    bench.declare({"releases": {"old": probe("killed")}})
    bench.site.up()
    waiting = {name: probe("killed", values={"replicas": 1}) for name in ("old", "new")}
    bench.declare({"releases": waiting})
    kill_up_when(bench, lambda: bench.get("deployment/killed/old") and bench.get("deployment/killed/new"))
    assert bench.releases().items() >= {"old": ("pending-upgrade", 2), "new": ("pending-install", 1)}.items()
    uid = bench.uid("deployment/killed/new")

    bench.site.run("unlock")
    bench.declare({"releases": {name: entry | {"wait": False} for name, entry in waiting.items()}})
    bench.up()
    assert bench.releases().items() >= {"old": ("deployed", 3), "new": ("deployed", 2)}.items()
    assert bench.uid("deployment/killed/new") == uid
    assert bench.get("configmap/killed/new-post-install")
