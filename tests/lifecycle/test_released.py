"""What a release saved still opens: nothing is replaced, kubespray does not run, and no secret is lost."""

import base64
import json
from pathlib import Path

import pytest
import yaml

from kubestrata.base.layout import EXAMPLES
from kubestrata.lifecycle.declared import declared_state
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.spec.load import load
from kubestrata.spec.project import Project
from kubestrata.toolchain import makers_plugin
from tests.lifecycle.released.world import SECRETS, STATE, world
from tests.lifecycle.states import steps

RELEASED = Path(__file__).with_name("released")
RELEASES = sorted(folder.parent.name for folder in RELEASED.glob("*/hosts"))


@pytest.mark.parametrize("number", [1])
def test_the_record_of_the_production_example_asks_for_no_step(number):
    record = ClusterRecord.decode((RELEASED / f"format-{number}.json").read_text())
    spec = load(Project(EXAMPLES), "prod")
    playbooks = {"playbooks/prepare.yml": "0"}
    desired = declared_state(
        spec.cluster, spec.nodes, release="2.32.0", playbooks=playbooks, secrets={}, local_machine=None
    )
    assert len(record.target.members) == 9
    assert steps(record.target, desired) == []


def resources(rec):
    """Each one's id, and its inputs with a mark in the place of each secret, which is encrypted anew at each write."""
    states = (json.loads(file.read_text(), object_hook=_unsealed) for file in (rec.site.root / STATE).glob("*.json"))
    saved = (each for state in states for each in state["checkpoint"]["latest"]["resources"])
    return {each["urn"]: (each.get("id"), each.get("inputs")) for each in saved}


def _unsealed(data):
    return "a secret" if "ciphertext" in data else data


def upgrade(rec, *only):
    before = resources(rec)
    plan = rec.site.plan(*only)
    assert (plan["changes"], plan["steps"], plan["warnings"]) == ([], [], [])
    assert "no drift" in rec.site.run("drift").stdout
    assert "is up: no changes" in rec.site.up(*only).stdout
    assert (resources(rec), rec.calls, rec.pve.writes) == (before, [], [])
    assert rec.site.shell("pulumi", "config", "get", "secret:token", "-s", "rec-cluster").stdout.split() == [
        SECRETS["token"]
    ]
    rec.site.write("../published.kubeconfig", rec.site.run("kubeconfig").stdout)
    assert (
        "node/w1" in rec.site.shell("kubectl", "--kubeconfig=../published.kubeconfig", "get", "nodes", "-oname").stdout
    )
    assert [path for path in rec.site.root.rglob("*") if path.is_file() and b"marker-of" in path.read_bytes()] == []


@pytest.mark.engine
@pytest.mark.parametrize("release", RELEASES)
def test_hosts_and_apps_open_unchanged(release, tmp_path):
    def secret(name):
        return base64.b64decode(rec.kube.get(f"/api/v1/namespaces/team-a/secrets/{name}")["data"]["password"]).decode()

    def values():
        return json.loads(rec.kube.get("/api/v1/namespaces/team-a/configmaps/probe-values")["data"]["values"])

    with world(tmp_path, RELEASED / release / "hosts") as rec:
        generated = secret("probe-random")
        upgrade(rec)
        assert (secret("db"), secret("probe-random")) == (SECRETS["db"], generated)
        for stack in ("rec-cluster", "rec-apps"):
            rec.site.shell("pulumi", "preview", "--expect-no-changes", "-s", stack)

        # An edit needs the hooks that the state names, and the release's secret.
        file = yaml.safe_load((rec.site.root / "clusters/rec.yaml").read_text())
        file["apps"]["releases"]["probe"]["values"]["edited"] = True
        file["apps"]["manifests"]["widgets"]["enabled"] = False
        rec.site.write("clusters/rec.yaml", file)
        assert "is up: 3 changes" in rec.site.up().stdout
        assert (values()["edited"], values()["password"], rec.calls) == (True, SECRETS["db"], [])


@pytest.mark.engine
@pytest.mark.parametrize("release", RELEASES)
def test_vms_open_unchanged(release, tmp_path):
    if not makers_plugin("proxmoxve"):
        pytest.skip("the maker's proxmoxve plugin is not installed; `pulumi plugin install` gets it (docs/proxmox.md)")
    with world(tmp_path, RELEASED / release / "vms") as rec:
        upgrade(rec, "--only", "cluster")
