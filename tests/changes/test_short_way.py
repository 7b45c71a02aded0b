"""Random edits and changes by hand: after the short way, the engine with every resource has nothing to add.

KUBESTRATA_SEEDS=1,2,3 and KUBESTRATA_ROUNDS=30 make a longer run.
"""

import json
import os
import random
from dataclasses import asdict

import pytest

from kubestrata.apps.record import AppsRecord
from kubestrata.base.data import dig
from kubestrata.base.state import Snapshot
from kubestrata.drift.applied import Applied
from kubestrata.helm.installed import unequal
from tests.apps.bench import thing
from tests.changes.test_property import SEEDS
from tests.runner.recording import recorded_cluster

pytestmark = pytest.mark.engine
ROUNDS = int(os.environ.get("KUBESTRATA_ROUNDS", "5"))
CHART = thing("ConfigMap", "{{ .Release.Name }}", data={"a": "{{ .Values.a }}"})


class Project:
    def __init__(self, bench, seed):
        self.bench, self.random, self.tag, self.count = bench, random.Random(seed), f"w{seed}", 0
        self.apps = {"namespaces": {}, "manifests": {}, "releases": {}, "access": {}}
        self.chart = bench.chart("one", CHART)
        for _ in range(3):
            self.add_a_team()
        self.rotate_a_secret()

    def word(self):
        self.count += 1
        return f"{self.tag}-{self.count}"

    def team(self):
        return self.random.choice(sorted(self.apps["namespaces"]))

    def add_a_team(self):
        name = self.word()
        self.apps["namespaces"][name] = {"labels": {}, "secrets": {"login": {"word": "${secret.word}"}}}
        self.apps["manifests"][name] = {"objects": [thing("ConfigMap", "own", name, data={"a": "x"})]}
        self.apps["releases"][f"r{name}"] = {"chart": self.chart, "namespace": name, "values": {"a": "x"}}
        self.apps["access"][name] = {"users": ["one"], "cluster_role": "view", "namespaces": [name]}

    def remove_a_team(self):
        name = self.random.choice([each for each in self.apps["namespaces"] if self.bench.get(f"namespace/{each}")])
        for section in self.apps.values():
            section.pop(name, None)
        del self.apps["releases"][f"r{name}"]

    def label(self):
        self.apps["namespaces"][self.team()]["labels"] = {"tier": self.word()}

    def set_a_value(self):
        self.apps["releases"][f"r{self.team()}"]["values"] = {"a": self.word()}

    def rotate_a_secret(self):
        self.bench.site.env["KUBESTRATA_SECRET_WORD"] = f"secret-{self.word()}"

    def meddle(self):
        patch = json.dumps({"data": {"a": self.word()}})
        name = self.team()
        which = self.random.choice(["own", f"r{name}"])
        if self.bench.get(f"configmap/{name}/{which}"):
            self.bench.kubectl("patch", "configmap", which, "-n", name, "-p", patch)

    def delete_by_hand(self):
        self.bench.kubectl("delete", "configmap", "own", "-n", self.team(), "--ignore-not-found")

    def reorder(self):
        name = self.team()
        self.apps["manifests"][name]["after"] = [f"r{name}"]

    def promise(self):
        self.apps["access"][self.team()]["cannot"] = [self.random.choice(["get secrets", "delete pods"])]

    def agree_with_a_change_by_hand(self):
        name, value = self.team(), self.word()
        if self.bench.get(f"namespace/{name}"):
            self.bench.kubectl("label", "namespace", name, f"agreed={value}", "--overwrite")
            self.apps["namespaces"][name]["labels"] |= {"agreed": value}

    def edits(self):
        """A quiet edit changes the state and not the cluster, so it gets a round to itself."""
        loud = [self.add_a_team, self.remove_a_team, self.label, self.set_a_value, self.rotate_a_secret]
        loud += [self.meddle, self.delete_by_hand]
        quiet = [self.reorder, self.promise, self.agree_with_a_change_by_hand]
        while True:
            self.random.shuffle(loud)
            self.random.shuffle(quiet)
            yield from (loud[:4], quiet[:1], loud[4:], quiet[1:2], quiet[2:], [])


def saved(bench):
    """What the next update, or a destroy, goes by."""
    state = Snapshot.of(json.loads(bench.pulumi("stack", "export", "--show-secrets"))["deployment"])
    applied = Applied.read(state, AppsRecord.read(state).cluster)
    # The baseline is written before the deletions, so until the next update it has what is gone, and masks its secrets.
    gone = {each for each in applied.leaving if each not in state}
    baseline = asdict(applied.but_as_in(Applied(), gone)) | {
        "leaving": set(applied.leaving) - gone,
        "with_secrets": set(applied.with_secrets) - gone,
        "secret_values": bench.site.env["KUBESTRATA_SECRET_WORD"] in applied.secret_values,
    }
    return baseline | {
        each.urn: [each.inputs, each.needs, each.raw.get("provider"), dig(each.raw, "resourceHooks", "BeforeDelete")]
        for each in state.resources
        if each.name != "repair"  # it depends on others only in the run that repairs
    }


@pytest.mark.timeout(90 * ROUNDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_short_way_and_the_whole_engine_agree(bench, seed):
    project = Project(bench, seed)
    bench.declare(project.apps)
    bench.site.up()
    before = saved(bench)
    for _, edits in zip(range(ROUNDS), project.edits(), strict=False):
        for edit in edits:
            edit()
        bench.declare(project.apps)
        said = bench.site.up().stderr
        short = saved(bench)
        bench.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")
        assert list(unequal(short, saved(bench), ())) == [], edits
        assert short["secret_values"]
        assert "updating lab-cluster" not in said
        assert "updating lab-apps" in said or short == before, edits
        before = short
    assert "updating" not in bench.site.up().stderr


def test_the_engine_takes_only_what_is_due_and_a_projects_own_program_always_runs(bench):
    teams = {f"few-{n}": {"service_accounts": {"one": None}} for n in range(3)}
    bench.declare({"namespaces": teams})
    bench.site.up()
    assert "previewing" not in bench.site.run("plan").stderr
    teams["few-1"] = teams["few-1"] | {"labels": {"a": "b"}}
    bench.declare({"namespaces": teams})
    reads = requests_for(bench, "serviceaccounts")
    assert "1 change" in bench.site.up().stdout
    assert requests_for(bench, "serviceaccounts") - reads == 2 * len(teams), "only the two change sets read them"

    access = {"a": {"users": ["one"], "cluster_role": "view", "namespaces": ["few-0"], "cannot": ["get pods"]}}
    bench.declare({"namespaces": teams, "access": access})
    assert "can get pods in few-0, but should not" in bench.up(code=1).stderr
    bench.declare({"namespaces": teams})
    bench.up()

    main = bench.site.root / "__main__.py"
    main.write_text(main.read_text() + "\nimport pulumi\npulumi.Stash('own', input=1)\n")
    assert [(each["stack"], each["address"]) for each in bench.site.plan()["changes"]] == [
        ("lab-cluster", "stash/own"),
        ("lab-apps", "stash/own"),
    ]


def test_the_cluster_stack_takes_the_engine_exactly_when_that_has_something_to_do(tmp_path):
    def agree():
        rec.save()
        said = rec.site.run("plan", "--only", "cluster").stderr
        is_due = rec.site.shell("pulumi", "preview", "-s", "rec-cluster", "--expect-no-changes", code=None).returncode
        assert ("previewing" in said) == bool(is_due)
        return bool(is_due)

    with recorded_cluster(tmp_path) as rec:
        rec.add("m1", "127.0.0.1", "control-plane", "etcd", "worker")
        rec.up()
        rec.file["nodes"]["m1"]["labels"] = {"tier": "a"}
        assert agree()
        rec.up()
        assert not agree()
        inventory = rec.site.root / ".kubestrata/rec/inventory/inventory.ini"
        inventory.write_text("edited by hand")
        assert agree()
        inventory.unlink()
        rec.file["upgrade"]["ready_timeout"] = 3
        assert agree()
        rec.file["upgrade"]["ready_timeout"] = 2
        rec.kube.patch("/api/v1/nodes/m1", {"metadata": {"labels": {"tier": "by-hand"}}})
        assert agree()
        assert rec.site.changes("--only", "cluster", "--keep-drift") == {}

        rec.file["nodes"]["m1"]["labels"] = {"tier": "b"}
        rec.save()
        assert "add `--target command/kubespray`" in rec.site.run("plan", "--target", "file/*", code=1).stderr
        plan = rec.site.plan("--target", "host-key/m1")
        assert (plan["changes"], plan["steps"], plan["left_out"][0]["address"]) == ([], [], "command/kubespray")
        rec.site.up("--target", "command/kubespray")
        assert (rec.node("m1")["metadata"]["labels"]["tier"], agree()) == ("b", False)


def requests_for(bench, resource):
    """How often the API server was asked for one object of a kind."""
    lines = bench.kubectl("get", "--raw", "/metrics").splitlines()
    wanted = ("apiserver_request_total{", f'resource="{resource}"', 'verb="GET"', 'subresource=""')
    return sum(int(line.rpartition(" ")[2]) for line in lines if all(part in line for part in wanted))
