"""`--target`, `--keep-drift` and `apps.forget`, on the real engine and a real API server."""

import json

import pytest

from tests.apps.bench import claim, deployment, thing

pytestmark = pytest.mark.engine
WEB = json.dumps(deployment("{{ .Release.Name }}", None, 1)).replace('"pause"', '"{{ .Values.image }}"')
FLAGS = thing("ConfigMap", "{{ .Release.Name }}-flags", data={"a": "1"})
OWN = """
import pulumi
import pulumi_kubernetes as kubernetes

def build(ctx):
    home = ctx.resources["namespace/k-a"]
    for name, text in (("motto", (ctx.project.root / "motto.txt").read_text()), ("untouched", "1")):
        metadata = {"name": name, "namespace": "k-a", "annotations": {"pulumi.com/patchForce": "true"}}
        options = pulumi.ResourceOptions(depends_on=[home])
        kubernetes.core.v1.ConfigMap(name, metadata=metadata, data={"a": text}, opts=options)
"""


def names(changes):
    return {each["address"] for each in changes}


def drift(bench):
    findings = json.loads(bench.site.run("drift", "--json", code=None).stdout)["findings"]
    return {(each["address"], each["field"]) for each in findings}


def container(bench, address):
    return bench.get(address)["spec"]["template"]["spec"]["containers"][0]


def test_the_locale_changes_nothing(bench, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setitem(bench.site.env, name, value)
    bench.declare({"namespaces": {"l-a": {"annotations": {"motto": "Grüß dich"}}}})
    bench.site.up()
    assert (bench.get("namespace/l-a")["metadata"]["annotations"]["motto"], bench.site.changes()) == ("Grüß dich", {})


def test_a_target_takes_what_it_needs_and_leaves_the_rest(bench):
    web = {"chart": bench.chart("web", WEB), "namespace": "t-a", "wait": False, "values": {"image": "one"}}
    apps = {"namespaces": {"t-a": {}, "t-old": {"service_accounts": {"x": None}}}, "releases": {"a": web, "b": web}}
    apps["manifests"] = {"data": {"objects": [claim("data", "t-a")], "wait": False}}
    bench.declare(json.loads(json.dumps(apps)))
    bench.site.up()
    elsewhere = bench.site.run("plan", "--only", "cluster", "--target", "release/t-a/a", code=1)
    assert "release/t-a/a is not in the cluster stack" in elsewhere.stderr
    two = web | {"values": {"image": "two"}}
    broken = web | {"chart": bench.chart("broken", "{{ fail 0 }}")}
    releases = {"a": two, "b": broken, "c": two | {"namespace": "t-new"}}
    bench.declare(json.loads(json.dumps({"namespaces": {"t-a": {"labels": {"a": "b"}}}, "releases": releases})))
    bench.kubectl("scale", "deployment", "b", "-n", "t-a", "--replicas=3")
    assert "allow_delete" in bench.refusal()
    assert "allow_delete" in bench.site.run("up", "-y", "--target", "persistentvolumeclaim/*", code=1).stderr
    assert "Did you mean release/t-a/a?" in bench.site.run("up", "-y", "--target", "release/t-a/aa", code=1).stderr

    targets = ["--target", "deployment/t-a/a", "--target", "release/t-new/c", "--target", "namespace/t-old"]
    plan = bench.site.plan(*targets, "--out", bench.site.root / "plan")
    assert names(plan["changes"]) == {
        *("release/t-a/a", "deployment/t-a/a"),
        *("namespace/t-new", "release/t-new/c", "deployment/t-new/c"),
        *("namespace/t-old", "serviceaccount/t-old/x"),
    }
    assert names(plan["left_out"]) == {"namespace/t-a", "release/t-a/b", "persistentvolumeclaim/t-a/data"}
    assert plan["notes"] == ["lab-cluster was not looked at."]
    done = bench.site.run("up", "--plan", "plan")
    assert "5 changes, and 3 left out" in done.stdout, done.output
    assert [container(bench, f"deployment/{each}")["image"] for each in ("t-a/a", "t-a/b", "t-new/c")] == [
        "two",
        "one",
        "two",
    ]
    assert ("a" in bench.get("namespace/t-a")["metadata"]["labels"], bench.get("namespace/t-old")) == (False, None)
    assert bench.get("persistentvolumeclaim/t-a/data")
    assert drift(bench) == {("deployment/t-a/b", "spec.replicas")}

    releases["b"] = web
    bench.declare(json.loads(json.dumps(apps | {"namespaces": {"t-a": {"labels": {"a": "b"}}}, "releases": releases})))
    bench.site.up("--target", "deployment/t-a/b")
    assert (drift(bench), bench.changes()) == (set(), {"namespace/t-a": "update"})


def test_keep_drift_applies_the_edits_and_drift_still_reports_the_rest(bench):
    def declare(image, env, motto):
        own = deployment("own", "k-a", 1)
        own["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": name, "value": "x"} for name in env]
        maps = [thing("ConfigMap", name, "k-a", data={"a": "1"}) for name in ("changed", "deleted")]
        web = {"chart": chart, "namespace": "k-a", "wait": False}
        releases = {"web": web | {"values": {"image": image}}, "back": web | {"values": {"image": "one"}}}
        manifests = {"all": {"objects": [own, *maps], "wait": False}}
        bench.site.write("motto.txt", motto)
        bench.declare({"namespaces": {"k-a": {}}, "manifests": manifests, "releases": releases, "python": ["own.py"]})

    chart = bench.chart("web", WEB, FLAGS)
    bench.site.write("own.py", OWN)
    declare("one", "B", "old")
    bench.site.up()
    bench.kubectl("scale", "deployment", "web", "own", "-n", "k-a", "--replicas=4")
    bench.kubectl("set", "env", "deployment/own", "B=by-hand", "-n", "k-a")
    bench.kubectl("delete", "configmap", "deleted", "web-flags", "-n", "k-a")
    for name in ("changed", "untouched"):
        bench.kubectl("patch", "configmap", name, "-n", "k-a", "-p", '{"data": {"a": "by-hand"}}')
    bench.tool("helm", "upgrade", "back", chart, "-n", "k-a", "--set", "image=by-hand")
    before = drift(bench)
    assert len(before) == 8

    declare("two", "AB", "new")
    done = bench.site.up("--keep-drift")
    assert "lab is up: 3 changes, and 7 left out." in done.stdout, done.stdout
    assert drift(bench) == before
    web, own = (bench.get(f"deployment/k-a/{name}")["spec"] for name in ("web", "own"))
    assert (web["replicas"], own["replicas"], container(bench, "deployment/k-a/web")["image"]) == (4, 4, "two")
    assert container(bench, "deployment/k-a/own")["env"] == [
        {"name": "A", "value": "x"},
        {"name": "B", "value": "by-hand"},
    ]
    assert bench.get("configmap/k-a/motto")["data"] == {"a": "new"}

    bench.site.up()
    assert (drift(bench), bench.get("deployment/k-a/web")["spec"]["replicas"]) == (set(), 1)


def test_what_is_forgotten_stays_running_and_is_no_longer_ours(bench):
    web = {"chart": bench.chart("web", WEB), "namespace": "f-made", "wait": False, "values": {"image": "one"}}
    patch = thing("ConfigMap", "theirs", "default", data={"a": "patched"})
    bench.create_by_hand(thing("ConfigMap", "theirs", "default", data={"a": "1"}))
    team = {"namespaces": {"f-a": {"prune": True}}}
    access = {"access": {"ops": {"users": ["one"], "cluster_role": "view", "namespaces": ["f-a"]}}}
    manifests = {"all": {"objects": [deployment("own", "f-a", 1)], "patches": [patch], "wait": False}}
    bench.declare(team | access | {"manifests": manifests, "releases": {"web": web}})
    bench.site.up()
    handed = ["deployment/f-a/own", "rolebinding/f-a/ops", "deployment/f-made/web"]
    uids = list(map(bench.uid, handed))

    bench.declare(team | {"forget": ["release/f-made/wbe"]})
    assert "Did you mean release/f-made/web?" in bench.refusal()
    forget = {"forget": ["release/f-made/web", "*/f-a/*", "patch/*"]}
    bench.declare(forget)
    assert bench.changes()["namespace/f-a"] == "forget"
    bench.declare(team | forget)
    assert set(bench.changes().values()) == {"forget"}
    bench.site.up()
    assert list(map(bench.uid, handed)) == uids
    assert bench.releases("f-made") == {"web": ("deployed", 1)}
    assert bench.get("configmap/default/theirs")["data"] == patch["data"]
    own = json.loads(bench.kubectl("get", "deploy", "own", "-n", "f-a", "-o", "json", "--show-managed-fields"))
    assert not any(word in json.dumps(own["metadata"]) for word in ("kubestrata", "pulumi"))
    assert bench.kubectl("get", "secrets", "-n", "f-made", "-l", "kubestrata-owner", "-o", "name") == ""
    assert (drift(bench), bench.changes()) == (set(), {})
    bench.pulumi("preview", "--expect-no-changes")

    bench.declare(team | {"manifests": {"all": {"objects": [deployment("own", "f-a", 1)]}}})
    assert "apps.adopt: [deployment/f-a/own]" in bench.refusal()
    bench.declare({"namespaces": {"f-a": {"labels": {"a": "b"}}}} | forget)
    bench.site.up()
    assert list(map(bench.uid, handed)) == uids
    assert bench.get("configmap/default/theirs")["data"] == patch["data"]
