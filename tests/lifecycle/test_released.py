"""What a release saved still opens: nothing is replaced, kubespray does not run, and no secret is lost."""

import base64
import json
import os
import re
import zlib
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

from kubestrata.base.layout import EXAMPLES
from kubestrata.base.secrets import Secrets
from kubestrata.base.state import SavedResource, Snapshot
from kubestrata.lifecycle.declared import declared_state
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.proxmox.connection import trust_variables
from kubestrata.proxmox.machine import Fate
from kubestrata.spec.load import load
from kubestrata.spec.project import Project
from kubestrata.toolchain import makers_plugin
from kubestrata.updates.cluster import decide
from kubestrata.updates.machines import saved_vms, survey_vms
from kubestrata.updates.situation import Situation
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
    """Each one's id and inputs. A mark stands for each secret, since every write encrypts it anew."""
    states = (json.loads(file.read_text(), object_hook=_comparable) for file in (rec.site.root / STATE).glob("*.json"))
    saved = (each for state in states for each in state["checkpoint"].get("latest", {}).get("resources", ()))
    # A refresh rewrites a VM's inputs.
    return {each["urn"]: (each.get("id"), "::vm/" in each["urn"] or each.get("inputs")) for each in saved}


def _comparable(data):
    data.pop("__pulumi-go-provider-version", None)  # the maker's command plugin writes it, and the stand-in does not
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
        for stack in ("rec-cluster", "rec-apps"):
            rec.site.shell("pulumi", "preview", "--expect-no-changes", "-s", stack)
        upgrade(rec)
        assert (secret("db"), secret("probe-random")) == (SECRETS["db"], generated)

        # An edit still has the release's secret.
        file = yaml.safe_load((rec.site.root / "clusters/rec.yaml").read_text())
        file["apps"]["releases"]["probe"]["values"]["edited"] = True
        file["apps"]["namespaces"]["team-a"]["labels"]["owner"] = "b"
        rec.site.write("clusters/rec.yaml", file)
        assert "is up: 2 changes" in rec.site.up().stdout
        assert (values()["edited"], values()["password"], rec.calls) == (True, SECRETS["db"], [])
        assert rec.site.changes() == {}


@pytest.mark.engine
@pytest.mark.parametrize("release", RELEASES)
def test_vms_open_unchanged(release, tmp_path):
    if not makers_plugin("proxmoxve"):
        pytest.skip("the maker's proxmoxve plugin is not installed; `pulumi plugin install` gets it (docs/proxmox.md)")
    with world(tmp_path, RELEASED / release / "vms") as rec:
        before = resources(rec)
        refusal = rec.site.shell("pulumi", "destroy", "--yes", "--skip-preview", "-s", "rec-cluster", code=1).output
        assert ("`cluster.allow_delete: [vm/" in refusal, resources(rec)) == (True, before)
        upgrade(rec, "--only", "cluster")


@pytest.mark.parametrize("release", RELEASES)
def test_the_program_keeps_the_vms_and_their_record_without_the_plugin_too(release, tmp_path):
    with world(tmp_path, RELEASED / release / "vms") as rec:
        state = json.loads((rec.site.root / STATE / "rec-cluster.json").read_text())
        saved = Snapshot([SavedResource(each) for each in state["checkpoint"]["latest"]["resources"]])
        # The command's output is encrypted. With no kubeconfig in it, the nodes are not looked at for drift.
        saved["command/kubespray"].outputs["environment"] = saved["command/kubespray"].inputs["environment"]
        project, said = Project(rec.site.root), []
        spec, log = load(project, "rec"), SimpleNamespace(info=said.append, warn=said.append)
        with mock.patch.dict(os.environ, trust_variables(spec) | rec.site.env):
            ctx = Situation(project, spec, Secrets("rec", {"token": SECRETS["token"]}), saved, log, is_preview=True)
            survey = survey_vms(ctx)
            decision = decide(ctx, survey.nodes)
        assert {name: (each.fate, each.differences) for name, each in survey.machines.items()} == dict.fromkeys(
            ("m1", "w1", "old"), (Fate.KEEP, ())
        )
        assert {name: each.wanted for name, each in survey.machines.items()} == saved_vms(saved).records
        assert (decision.is_new, said, rec.pve.writes) == (False, [], [])


def _in_json(text):
    return json.dumps(json.loads(text) | {"format": 9})


def _in_applied(text):
    return base64.b64encode(zlib.compress(_in_json(zlib.decompress(base64.b64decode(text))).encode())).decode()


NEWER = {
    "record": ("hosts", "rec-cluster", "record", "input", _in_json),
    "apps record": ("hosts", "rec-apps", "record", "input", lambda record: record | {"format": 9}),
    "applied objects": ("hosts", "rec-apps", "objects", "applied", _in_applied),
    "VM record": ("vms", "rec-cluster", "machine/w1", "record", lambda _: {"format": 9}),
}


@pytest.mark.engine
@pytest.mark.parametrize("record", NEWER)
def test_state_from_a_newer_release_is_refused_by_name(record, tmp_path):
    project, stack, name, output, edit = NEWER[record]
    if project == "vms" and not makers_plugin("proxmoxve"):
        commands = [["drift"]]  # the others need the plugin
    else:
        commands = [["drift"], ["plan"], ["up", "--yes"], ["destroy", "--yes"]]
    with world(tmp_path, RELEASED / RELEASES[0] / project) as rec:
        file = rec.site.root / STATE / f"{stack}.json"
        state = json.loads(file.read_text())
        (holder,) = (each for each in state["checkpoint"]["latest"]["resources"] if each["urn"].endswith(f"::{name}"))
        holder["outputs"][output] = edit(holder["outputs"][output])
        if output in holder.get("inputs", {}):
            holder["inputs"][output] = holder["outputs"][output]
        file.write_text(json.dumps(state))
        before = resources(rec)
        for command in commands:
            said = rec.site.run(*command, code=1).output
            assert re.search(rf"newer kubestrata \({record} format 9; this release reads up to \d\)", said), said
        assert (resources(rec), rec.calls, rec.pve.writes) == (before, [], [])
