"""The move of an apps layer that real OpenTofu built on a real API server."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from kubestrata.apps.ownership import OWNER, Ownership
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.channel import Orders
from kubestrata.base.errors import Refused
from kubestrata.base.secrets import Secrets
from kubestrata.drift.adoption import settle_adoptions
from kubestrata.engine.apps import plan_apps
from kubestrata.engine.session import Session
from kubestrata.helm.revisions import MARK
from kubestrata.importing.move import make_draft
from kubestrata.kube.client import Kube
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.section import declare
from kubestrata.spec.load import load
from kubestrata.spec.project import Project
from tests.apps.bench import Bench, deployment, thing
from tests.apps.repositories import CHARTS, Repositories
from tests.helm.test_releases import autoscaler
from tests.support.project import Site
from tests.support.tofu import REQUIRED_PROVIDERS, Tofu

pytestmark = pytest.mark.engine

PASSWORD, PIN = "marker-of-a-password", "73914628"
KINDS = "ns,sa,secret,cm,svc,deploy,rs,role,rolebinding,clusterrole,clusterrolebinding,sc,priorityclass"
ROLES = ["control-plane", "etcd", "worker"]
WEB = "/apis/apps/v1/namespaces/shop/deployments/web"


@pytest.fixture(scope="module")
def tofu(tmp_path_factory, control_plane):
    folder = tmp_path_factory.mktemp("move") / "tofu"
    shutil.copytree(Path(__file__).parent / "tofu", folder)
    shutil.copytree(CHARTS, folder / "charts")
    (folder / "team/providers.tf").write_text(REQUIRED_PROVIDERS)
    repository = Repositories("nobody", "nothing")
    repository.publish("probe", "probe", "1.2.3")
    variables = {"TF_VAR_password": PASSWORD, "TF_VAR_repository": f"http://{repository.host}/public"}
    tofu = Tofu(folder, variables).connect(control_plane.folder / "kubeconfig")
    try:
        tofu.run("apply", "-auto-approve")
        yield tofu
    finally:
        repository.shutdown()


@pytest.fixture(scope="module")
def moved(tofu, control_plane):
    """An empty folder, after `import`."""
    site = Site(tofu.folder.parent / "site", {"XDG_STATE_HOME": str(tofu.folder.parent / "state")})
    site.write("admin.kubeconfig", control_plane.kubeconfig)
    bench = Bench(site, control_plane)
    bench.said = site.run("import", "lab", "--tfstate", "../tofu/terraform.tfstate", "--kubeconfig", "admin.kubeconfig")
    return bench


@pytest.fixture
def bench(tmp_path, control_plane):
    return Bench.create(tmp_path, control_plane)


def printed(bench, start):
    return [shlex.split(line) for line in bench.said.stdout.splitlines() if line.strip().startswith(start)]


def census(bench):
    """Everything, so that a new Helm revision, a hook that ran again or a new replica set would show too."""
    found = json.loads(bench.kubectl("get", KINDS, "--all-namespaces", "-o", "json"))["items"]
    return {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): (
            each["metadata"]["uid"],
            {key: value for key, value in each["metadata"].get("labels", {}).items() if key != MARK},
            {key: value for key, value in each.items() if key not in ("metadata", "status", "subjects")},
        )
        for each in found
    }


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_both_forms_of_the_state_give_the_same_files(tofu, moved):
    shown = tofu.folder / "shown.json"
    shown.write_text(tofu.run("show", "-json").stdout, encoding="utf-16", newline="\r\n")
    raw, other = (make_draft("lab", moved.site.root, states=[file]) for file in (tofu.folder, shown))
    assert (raw.apps, raw.files, raw.secrets, raw.left) == (other.apps, other.files, other.secrets, other.left)
    assert sorted(each.address for each in raw.taken) == sorted(each.address for each in other.taken)
    assert raw.apps["access"] == {
        "editors": {"groups": ["editors"], "cluster_role": "edit", "namespaces": ["lab", "shop"]}
    }
    assert [what for what, _ in raw.left] == ["terraform_data.marker"]


def test_what_differs_is_named_and_nothing_is_adopted(moved, monkeypatch):
    root = moved.site.root
    for key, value in make_draft("lab", root, states=[root.parent / "tofu"]).secrets.items():
        monkeypatch.setenv(f"KUBESTRATA_SECRET_{key.upper()}", value or "")
    monkeypatch.setenv("KUBESTRATA_SECRET_LOGIN_PASSWORD", "another-marker")
    monkeypatch.setenv("KUBESTRATA_SECRET_REMOTE_PIN", "1")
    files = [root / "clusters/lab.yaml", root / "manifests/lab/web.yaml"]
    files += [root.parent / "tofu/charts/probe" / name for name in ("values.yaml", "templates/hooks.yaml")]
    originals = {file: file.read_text() for file in files}
    edit(files[0], "  access:\n", "    new: []\n  access:\n")
    edit(files[0], "xfs", "ext4")
    edit(files[1], "{disk: ssd}", "{}")
    edit(files[2], "origin: chart", "origin: edited")
    edit(files[3], "pre-install", "pre-upgrade")
    with Kube(moved.plane.kubeconfig) as kube:
        kube.patch(WEB.replace("web", "local"), {"spec": {"replicas": 0}})
        try:
            with pytest.raises(Refused) as refusal:
                plan_apps(Session.open(Project(root), "lab"), Orders())
        finally:
            kube.patch(WEB.replace("web", "local"), {"spec": {"replicas": 1}})
            for file, text in originals.items():
                file.write_text(text)
    found = {reason.split()[0]: reason.split("\n  ")[1:-1] for reason in refusal.value.reasons}
    assert found == {
        "clusterrole/new": [],
        "secret/shop/login": ['data.password: "[secret]" in the file, "[secret]" live'],
        "storageclass/fast": ['parameters.fs_type: "ext4" in the file, "xfs" live'],
        "deployment/shop/web": ['spec.template.spec.nodeSelector: nothing in the file, {"disk": "ssd"} live'],
        "release/shop/local": [
            "the chart's templates/hooks.yaml is another",
            "the chart's default origin is another",
            "deployment/shop/local spec.replicas: 1 in the chart, 0 live",
        ],
        "release/tools/remote": ["the value pin is another"],
    }


def test_the_move_changes_nothing_and_later_edits_work_as_usual(tofu, moved):
    site, before = moved.site, census(moved)
    (storing,) = printed(moved, "kubestrata import")
    stored = site.run(*storing[1:])
    changes = site.changes()
    assert set(changes.values()) == {"adopt"} == {changes.pop("stash/kubeconfig")}
    assert len(changes) == len(printed(moved, "tofu state rm")) == 20

    done = site.up()
    assert ("21 changes" in done.stdout, "adopted release/shop/local" in done.stderr) == (True, True)
    assert census(moved) == before
    assert moved.releases() == {"local": ("deployed", 1), "remote": ("deployed", 1)}
    assert moved.changes() == {}
    site.run("drift")

    lines = printed(moved, "tofu state rm")
    tofu.run(*lines[-3][1:])
    tofu.run("state", "rm", *(line[3] for line in lines if line != lines[-3]))
    assert tofu.run("state", "list").stdout.split() == ["data.kubernetes_namespace_v1.system", "terraform_data.marker"]

    file = site.root / "clusters/lab.yaml"
    head, _, rest = file.read_text().partition("    remote:\n")
    file.write_text(head + rest[rest.index("  manifests:") :])
    edit(file, "  adopted: true\n", "")
    edit(file, "replicas: 1", "replicas: 3")
    edit(file, "owner: 'no', ", "")
    edit(file, ", example.net/since: '2024-01-02'", "")
    edit(
        site.root / "manifests/lab/web.yaml",
        "          livenessProbe:\n            httpGet: {path: /, port: 8080}\n",
        "",
    )
    moved.up()
    assert moved.releases() == {"local": ("deployed", 2)}
    assert moved.get("configmap/shop/local-post-upgrade")
    assert moved.values("shop", "local").items() >= {"replicas": 3, "dsn": PASSWORD, "none": []}.items()
    assert "owner" not in moved.get("namespace/shop")["metadata"]["labels"]
    notes = moved.get("namespace/kube-public")["metadata"]["annotations"]
    assert (notes["example.net/contact"], notes.get("example.net/since")) == ("${var.nobody}", None)
    assert "livenessProbe" not in moved.get("deployment/shop/web")["spec"]["template"]["spec"]["containers"][0]
    for marker in (PASSWORD, PIN):
        assert moved.files_with(marker) == []
        assert marker not in moved.said.output + stored.output


def test_after_a_failed_first_up_only_what_is_unclaimed_and_the_same_is_adopted(bench):
    def survey(*objects, patches=()):
        bench.declare({"adopted": True, "manifests": {"all": {"objects": list(objects), "patches": list(patches)}}})
        project = Project(bench.site.root)
        spec = load(project, "lab")
        with Kube(bench.plane.kubeconfig) as kube:
            declared, ownership = declare(spec.apps, spec.root, spec.scope), Ownership("site/lab", ())
            found = AppsSurvey(
                LiveObjects(kube), spec.apps, declared, ["clusterrole/saved"], AppsRecord(), ownership, adopting=True
            )
            found.run()
            settle_adoptions(spec, Secrets("lab"), found)
        return found

    claimed = thing("ConfigMap", "claimed", "default", metadata={"annotations": {OWNER: "other/lab"}})
    bench.create_by_hand(claimed, deployment("scaled", "default", 5), autoscaler("scaled", "default"))
    patch = thing("ConfigMap", "claimed", "default", data={"new": "key"})
    found = survey(deployment("scaled", "default", 2), thing("ConfigMap", "new"), patches=[patch])
    assert found.adopted == ["deployment/default/scaled"]
    assert found.declared.objects["deployment/default/scaled"].body["spec"]["replicas"] == 5
    with pytest.raises(Refused, match="belongs to other/lab"):
        survey(thing("ConfigMap", "claimed"))


def test_before_the_nodes_are_adopted_the_plan_lists_the_apps_from_the_file(site):
    apps = {"adopted": True, "namespaces": {"a": {}}}
    site.write(
        "clusters/lab.yaml",
        {
            "cluster": {
                "kubernetes_version": "1.34.3",
                "kubespray": {"version": "2.31.0"},
                "nodes": {"a": {"ip": "192.0.2.1", "roles": ROLES}},
            },
            "apps": apps,
        },
    )
    changes = site.plan("--only", "apps")["changes"]
    assert [(each["address"], each["action"]) for each in changes] == [("namespace/a", "adopt")]
