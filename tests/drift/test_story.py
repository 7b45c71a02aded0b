"""Drift through the command line and plain Pulumi, on the real engine. The tests run in order."""

import json

import pytest

from kubestrata.apps.ownership import OWNER
from tests.apps.bench import Bench

pytestmark = pytest.mark.engine

MARKER = "s3cr3t-marker"
RULE = {"api_groups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}
APPS = {
    "namespaces": {
        "team": {
            "labels": {"owner": "team", "tier": "a"},
            "service_accounts": {"bot": None},
            "roles": {"deploy": [RULE]},
            "secrets": {"login": {"key": "${secret.key}"}},
        },
        "tidy": {"prune": True},
    },
    "access": {
        "bot": {"service_accounts": ["team/bot"], "role": "deploy", "namespaces": ["team"]},
        "viewer": {"users": ["viewer"], "cluster_role": "view", "namespaces": ["team"]},
    },
    "releases": {name: {"chart": "./charts/hello", "namespace": "team", "wait": False} for name in ("one", "two")},
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory, control_plane):
    bench = Bench.create(tmp_path_factory.mktemp("drift"), control_plane)
    bench.site.copy_examples("charts/hello")
    bench.site.env["KUBESTRATA_SECRET_KEY"] = MARKER
    rules = [{"address": "namespace/team", "fields": ["metadata.labels.tier"]}]
    bench.site.write("clusters/lab.yaml", {"cluster": bench.cluster, "apps": APPS, "drift": {"ignore": rules}})
    assert "Run `up` first" in bench.site.run("drift", code=1).stdout
    bench.site.up()
    return bench


def drift(bench, *arguments, code=2):
    done = bench.site.run("drift", "--json", *arguments, code=code)
    assert MARKER not in done.output
    report = json.loads(done.stdout)
    return {(each["address"], each["field"]): each for each in report["findings"]}, report


def state(bench):
    folder = bench.site.root / ".kubestrata/.pulumi"
    files = [*(path for path in folder.rglob("*") if path.is_file()), *bench.site.root.glob("Pulumi*.yaml")]
    return {path: path.read_bytes() for path in files}


def test_outside_changes_are_all_seen_and_repaired(bench):
    assert bench.site.run("drift").stdout == "lab: no drift.\n"
    verb = json.dumps([{"op": "add", "path": "/rules/0/verbs/-", "value": "delete"}])
    for command in (
        "label namespace team owner=other tier=b added=yes --overwrite",
        f"patch role deploy --type=json -p={verb.replace(' ', '')}",
        "delete rolebinding bot",
        "delete rolebinding viewer",
        "create rolebinding viewer --clusterrole=admin --user=viewer",
        "scale deployment one --replicas=3",
        "set image deployment one hello=other",
        "delete deployment two",
        "create rolebinding stray --clusterrole=admin --user=someone",
        "create rolebinding stray --clusterrole=admin --user=someone -n tidy",
        'patch secret login -p={"stringData":{"key":"other"}}',
    ):
        bench.kubectl("-n", "team", *command.split())
    before = state(bench)
    found, _ = drift(bench)
    assert {key: (each["declared"], each["live"]) for key, each in found.items()} == {
        ("namespace/team", "metadata.labels.owner"): ("team", "other"),
        ("namespace/team", "metadata.labels.added"): (None, "yes"),
        ("role/team/deploy", "rules[0].verbs"): (["get"], ["get", "delete"]),
        ("rolebinding/team/bot", None): ("present", None),
        ("rolebinding/team/viewer", "roleRef.name"): ("view", "admin"),
        ("rolebinding/team/viewer", f"metadata.annotations.{OWNER}"): ("site/lab", None),
        ("rolebinding/team/viewer", "metadata.annotations.pulumi.com/patchForce"): ("true", None),
        ("deployment/team/one", "spec.replicas"): (1, 3),
        ("deployment/team/one", "spec.template.spec.containers[hello].image"): ("registry.k8s.io/pause:3.10", "other"),
        ("deployment/team/two", None): ("present", None),
        ("rolebinding/team/stray", None): (None, "ClusterRole admin for User someone"),
        ("rolebinding/tidy/stray", None): (None, "ClusterRole admin for User someone"),
        ("secret/team/login", "data.key"): ("[secret]", "[secret]"),
    }
    assert found["namespace/team", "metadata.labels.owner"]["changed_by"] == "kubectl-label"

    plan = bench.site.plan("--only", "apps")
    assert {each["address"]: each["action"] for each in plan["changes"]} == {
        "namespace/team": "update",
        "role/team/deploy": "update",
        "rolebinding/team/bot": "create",
        "rolebinding/team/viewer": "replace",
        "deployment/team/one": "update",
        "deployment/team/two": "create",
        "rolebinding/tidy/stray": "delete",
        "secret/team/login": "update",
    }
    assert ["rolebinding/team/stray" in each for each in plan["warnings"]] == [True]
    assert state(bench) == before

    bench.site.shell("pulumi", "refresh", "-s", "lab-apps", "--yes", "--skip-preview")
    assert drift(bench)[0].keys() == found.keys()
    bench.pulumi("up", "--yes", "--skip-preview", "--target", bench.urn("serviceaccount/team/bot"))
    assert drift(bench)[0].keys() == found.keys()

    bench.up()
    assert list(drift(bench)[0]) == [("rolebinding/team/stray", None)]
    assert bench.get("namespace/team")["metadata"]["labels"]["tier"] == "b"
    assert bench.releases() == {"one": ("deployed", 1), "two": ("deployed", 1)}
    assert bench.files_with(MARKER) == []


def test_plain_pulumi_sees_and_repairs_what_its_provider_cannot(bench):
    preview = ["pulumi", "preview", "-s", "lab-apps", "--expect-no-changes"]
    bench.kubectl("-n", "team", "scale", "deployment", "one", "--replicas=2")
    assert "~ spec.replicas: 2 → 1" in bench.site.shell(*preview, code=7).output
    bench.site.shell("pulumi", "up", "-s", "lab-apps", "--yes", "--skip-preview")
    assert bench.get("deployment/team/one")["spec"]["replicas"] == 1
    assert "drift: rolebinding/team/stray: not declared" in bench.site.shell(*preview, code=7).output


def test_a_check_needs_no_passphrase_and_an_edit_is_no_drift(bench, tmp_path):
    file = bench.site.root / "clusters/lab.yaml"
    file.write_text(file.read_text().replace("owner: team", "owner: edited"))
    bench.site.env["PULUMI_CONFIG_PASSPHRASE_FILE"] = str(tmp_path / "none")
    assert "passphrase" in drift(bench, code=1)[1]["errors"][0]
    found, report = drift(bench, "--kubeconfig", "admin.kubeconfig")
    del bench.site.env["PULUMI_CONFIG_PASSPHRASE_FILE"]
    assert list(found) == [("rolebinding/team/stray", None)]
    assert "Secret values" in report["notes"][0]

    values = "chart: ./charts/hello\n      values: {greeting: '${secret.key}'}"
    file.write_text(file.read_text().replace("chart: ./charts/hello", values))
    bench.kubectl("-n", "team", "set", "env", "deployment/one", f"GREETING={MARKER}")
    assert [each["live"] for each in drift(bench)[0].values() if each["release"]] == ["[secret]"]

    gone = bench.site.write("gone.kubeconfig", bench.plane.kubeconfig.replace(f":{bench.plane.port('api')}", ":1"))
    errors = drift(bench, "--kubeconfig", gone, code=1)[1]["errors"]
    assert [error.split(": ")[1] for error in errors] == ["cluster", "apps"]
