"""What `up --plan` refuses, with the engine's answers made up. test_workflow.py has the real engine."""

import contextlib
import functools
import hashlib
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from click import UsageError
from click.testing import CliRunner

from kubestrata.base.changes import Change, FieldChange
from kubestrata.base.channel import PlannedStep, ProgramReport
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.base.state import Snapshot
from kubestrata.cli import cli
from kubestrata.engine import applying
from kubestrata.engine.events import Outcome
from kubestrata.engine.planning import Plan
from kubestrata.engine.plans import review
from kubestrata.engine.session import Session
from kubestrata.updates.approval import require_approved
from tests.support.state import resource

LAB = """
cluster:
  kubernetes_version: 1.33.4
  kubespray: {path: kubespray, group_vars: group_vars}
  hooks: {before_join: [playbooks/prepare.yml]}
  nodes:
    a: {roles: [control-plane, etcd, worker], ip: 127.0.0.11, labels: {tier: one}}
apps:
  namespaces:
    team: {labels: {owner: one}, prune: false, secrets: {login: {password: "${secret.password}"}}}
  manifests: {more: {files: [more.yaml]}}
  releases:
    hello: {chart: ./charts/hello, namespace: team, values_files: [values.yaml]}
  python: [extras/extra.py]
"""
FILES = {
    "clusters/lab.yaml": LAB,
    "clusters/other.yaml": LAB,
    "kubespray/cluster.yml": "- import_playbook: playbooks/cluster.yml\n",
    "kubespray/roles/etcd/tasks/main.yml": "# one\n",
    "group_vars/all.yml": "motd: one\n",
    "playbooks/prepare.yml": "- hosts: all\n",
    "playbooks/templates/motd": "one\n",
    "more.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: more, namespace: team}, data: {a: one}}\n",
    "values.yaml": "greeting: one\n",
    "catalog/hello.yaml": "farewell: one\n",
    "charts/hello/Chart.yaml": "{apiVersion: v2, name: hello, version: 1.0.0}\n",
    "charts/hello/templates/notes.txt": "one\n",
    "extras/extra.py": "def build(ctx): ...\n",
    "extras/helper.py": "WORD = 'one'\n",
}
LABEL = Change(
    "lab-apps",
    "namespace/team",
    "update",
    ("metadata.labels.owner",),
    (FieldChange("metadata.labels.owner", "a", "b"),),
)
SCRYPT = functools.cache(hashlib.scrypt)
COMMAND = Change("lab-cluster", "command/kubespray", "update")


def step(playbook, reason="it is replaced"):
    return PlannedStep(playbook, ("a",), reason, f"{playbook} on a: {reason}")


class Engine:
    """Each update takes the next of `after`: a function that plays what happens meanwhile, and gives `again`."""

    def __init__(self, site):
        self.root, self.file = site.root, site.root.parent / "lab.plan"
        self.plan, self.updates, self.after = Plan([COMMAND, LABEL], [step("cluster.yml")]), [], []
        self.state = {"cluster": [{"id": "1"}], "apps": [{"id": "2"}]}
        self.secrets = {"password": "password-marker"}

    def stack(self, layer):
        return SimpleNamespace(
            name=f"lab-{layer}",
            snapshot=lambda: Snapshot([resource("record", each) for each in self.state[layer]]),
            secrets=lambda: Secrets("lab", self.secrets),
            reading_once=contextlib.nullcontext,
        )

    def preview(self, _, only, **options):
        changes = [change for change in self.plan.changes if not only or change.stack.endswith(only)]
        steps = [] if only == "apps" else self.plan.steps
        return replace(self.plan, changes=changes, steps=steps, spared={"cluster": [], "apps": []})

    def update(self, layer, approval):
        now = self.preview(None, layer)
        require_approved(approval, now.changes, now.steps)  # as the program does
        self.updates.append(layer)
        return Outcome([COMMAND], ProgramReport(again=self.after.pop(0)() if self.after else False))

    def run(self, *arguments):
        arguments = map(str, ["-C", self.root, *arguments])
        return CliRunner().invoke(cli, list(arguments), standalone_mode=False, catch_exceptions=False)

    def save(self, *arguments):
        self.run("plan", "lab", "--out", self.file, *arguments)

    def apply(self, *arguments):
        self.run("up", "--plan", self.file, *arguments)
        return self.updates

    def refuses(self, message, *arguments, after=()):
        with pytest.raises(KubestrataError) as caught:
            self.apply(*arguments)
        assert message in str(caught.value)
        assert self.updates == list(after)

    def edit(self, file, old="one", new="two"):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))


@pytest.fixture
def engine(site, monkeypatch):
    for name, text in FILES.items():
        site.write(name, text)
    engine = Engine(site)
    monkeypatch.setattr(hashlib, "scrypt", SCRYPT)
    monkeypatch.setattr(Session, "stack", lambda _, layer: engine.stack(layer))
    monkeypatch.setattr(review, "make_plan", engine.preview)
    for layer in ("cluster", "apps"):
        monkeypatch.setattr(
            applying, f"up_{layer}", lambda _, orders, *__, to=layer: engine.update(to, orders.approval)
        )
    engine.save()
    return engine


def test_another_clone_with_other_line_endings_and_comments_applies_it(engine, tmp_path):
    engine.root = shutil.copytree(engine.root, tmp_path / "clone")
    for name, text in FILES.items():
        (engine.root / name).write_bytes(text.replace("\n", "\r\n").encode())
    engine.edit("clusters/lab.yaml", "apps:", "# A remark.\napps:")
    assert engine.apply() == ["cluster", "apps"]
    assert "marker" not in engine.file.read_text()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (["clusters/lab.yaml", "owner: one", "owner: two"], "namespace/team has changed"),
        (["clusters/lab.yaml", "tier: one", "tier: two"], "the node a has changed"),
        (["clusters/lab.yaml", "1.33.4", "1.33.5"], "cluster.kubernetes_version has changed"),
        (["clusters/lab.yaml", "prune: false", "prune: true"], "prune: true has changed"),
        (["clusters/lab.yaml", "apps:", "apps:\n  allow_delete: [namespace/old]"], "apps.allow_delete has changed"),
        (["clusters/lab.yaml", "  namespaces:", "  namespaces:\n    new: {}"], "namespace/new is new"),
        (["group_vars/all.yml"], "cluster.kubespray has changed"),
        (["kubespray/roles/etcd/tasks/main.yml"], "the kubespray checkout has changed"),
        (["playbooks/templates/motd"], "the playbook playbooks/prepare.yml has changed"),
        (["more.yaml"], "configmap/team/more has changed"),
        (["values.yaml"], "release/team/hello has changed"),
        (["catalog/hello.yaml"], "release/team/hello has changed"),
        (["charts/hello/templates/notes.txt"], "the chart of release/team/hello has changed"),
        (["extras/helper.py"], "extras/extra.py or a module beside it has changed"),
        (["Pulumi.yaml", "name: site", "name: another"], "the project's name has changed"),
    ],
)
def test_the_same_addresses_with_other_values_are_refused(engine, edit, message):
    engine.edit(*edit)
    engine.refuses(message)


def test_another_secret_is_refused_wherever_it_comes_from(engine, monkeypatch):
    engine.secrets.clear()
    monkeypatch.setenv("KUBESTRATA_SECRET_PASSWORD", "rotated")
    engine.refuses("the secret password of the apps has changed")
    monkeypatch.setenv("KUBESTRATA_SECRET_PASSWORD", "password-marker")
    assert engine.apply() == ["cluster", "apps"]


def test_the_clusters_state_counts_for_a_plan_of_the_apps_alone(engine):
    engine.save("--only", "apps")
    engine.state["cluster"] = [{"id": "rebuilt"}]
    engine.refuses("the state of lab-cluster has changed")


@pytest.mark.parametrize(
    ("now", "message"),
    [
        (Plan([LABEL, Change("lab-apps", "role/team/x", "create")]), "did not hold: create role/team/x"),
        (Plan([replace(LABEL, action="replace")]), "did not hold: replace namespace/team"),
        (Plan([replace(LABEL, fields=("spec",))]), "did not hold: update namespace/team (spec)"),
        (Plan([replace(LABEL, diff=(FieldChange("metadata.labels.owner", "c", "b"),))]), "(metadata.labels.owner)"),
        (Plan([COMMAND], [step("remove-node.yml")]), "did not hold the step: remove-node.yml on a"),
        (Plan([LABEL], notes=["A volume is deleted."]), "did not say: A volume is deleted."),
    ],
)
def test_more_than_the_plan_is_refused_and_less_is_applied(engine, now, message):
    engine.plan = now
    engine.refuses(message)
    engine.plan = Plan([LABEL])
    assert engine.apply() == ["cluster", "apps"]


def test_a_plan_is_for_its_cluster_and_its_stacks_and_never_for_a_what_if(engine):
    engine.refuses("is for lab, which is not other", "other")
    engine.refuses("was made for both stacks", "--only", "apps")
    engine.save("--set", "apps.namespaces.team.labels.owner=two")
    engine.refuses("was made with --set")
    engine.save("--only", "apps")
    engine.refuses("was made with --only apps", "--only", "cluster")
    assert engine.apply() == ["apps"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: json.dumps(data | {"format": 3, "future": 1}), "newer kubestrata"),
        (lambda data: json.dumps(data | {"format": 1}), "an earlier kubestrata"),
        (lambda data: json.dumps(data | {"version": "0.0.1"}), "kubestrata 0.0.1 made this plan"),
        (lambda data: json.dumps(data | {"sources": {}}), "is new"),
        (lambda data: json.dumps(data | {"format": "one"}), "damaged"),
        (lambda data: json.dumps(data | {"approval": [{"address": 1}]}), "damaged"),
        (lambda data: json.dumps(data)[:200], "damaged"),
        (lambda data: json.dumps(Plan().as_json()), "no saved plan"),
        (lambda data: "[" * 100_000, "no saved plan"),
        (lambda data: "", "no saved plan"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(engine, damage, message):
    engine.file.write_text(damage(json.loads(engine.file.read_text())))
    engine.refuses(message)


def test_out_overwrites_nothing_but_a_plan(engine):
    for target in ("clusters/lab.yaml", "clusters", "no/such/folder"):
        with pytest.raises(KubestrataError, match="Name "):
            engine.run("plan", "lab", "--out", engine.root / target)
    assert (engine.root / "clusters/lab.yaml").read_text() == LAB
    with pytest.raises(UsageError, match="for one cluster"):
        engine.run("plan", "--all", "--out", engine.file)


def test_an_edit_during_the_clusters_update_stops_the_apps(engine):
    engine.after = [lambda: engine.edit("values.yaml")]
    engine.refuses("The updates before this one were applied.", after=["cluster"])


@pytest.mark.parametrize(("second", "allowed"), [("scale.yml", True), ("upgrade-cluster.yml", False)])
def test_a_replacements_second_update_may_take_only_the_planned_steps(engine, second, allowed):
    engine.plan.steps = [step("remove-node.yml"), step("scale.yml")]
    engine.save()

    def leave():
        engine.plan = Plan([Change("lab-cluster", "vm/a", "create"), COMMAND], [step(second, "it is new")])
        return True

    engine.after = [leave]
    if allowed:
        assert engine.apply() == ["cluster", "cluster", "apps"]
    else:
        engine.refuses("did not hold the step: upgrade-cluster.yml", after=["cluster"])


@pytest.mark.parametrize("first", [True, False])
def test_only_a_first_up_may_find_more_to_create_once_the_cluster_is_there(engine, first):
    engine.plan.open_stacks = ["lab-apps"] * first
    engine.save()
    engine.after = [lambda: engine.plan.changes.append(Change("lab-apps", "configmap/from-python", "create"))]
    if first:
        assert engine.apply() == ["cluster", "apps"]
    else:
        engine.refuses("did not hold: create configmap/from-python", after=["cluster"])
