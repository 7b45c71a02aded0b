"""Small projects, each a kind of failure that people report. They are in cases/, and run on the tests' API server."""

import base64
import json
import shutil
from pathlib import Path

import pytest
import yaml

from kubestrata.base.waiting import attempts
from tests.apps.bench import thing

pytestmark = pytest.mark.engine


def load(bench, name):
    shutil.copytree(Path(__file__).with_name("cases") / name, bench.site.root, dirs_exist_ok=True)
    file = bench.site.root / "clusters/c.yaml"
    apps = yaml.safe_load(file.read_text())["apps"]
    file.unlink()
    for entry in (*apps.get("releases", {}).values(), *apps.get("manifests", {}).values()):
        entry["wait"] = False  # as in the sandbox
    bench.declare(apps)
    return apps


def findings(bench):
    return json.loads(bench.site.run("drift", "--json", code=2).stdout)["findings"]


def until(condition):
    assert any(condition() for _ in attempts(60, 0.2))


def test_a_claim_is_not_replaced_and_anothers_is_left(bench):
    apps, address = load(bench, "pvc-replaced"), "persistentvolumeclaim/pvc/photos"
    bench.kubectl("apply", "-f", "volumes.yaml")
    bench.up()
    until(lambda: bench.get(address)["status"]["phase"] == "Bound")
    uid, spec = bench.uid(address), apps["manifests"]["data"]["objects"][0]["spec"]
    spec["accessModes"] = ["ReadWriteMany"]
    bench.declare(apps)
    way_out = f"`apps.allow_delete: [{address}]`"
    assert f"replacing {address} would lose its data, as spec.accessModes cannot change in place" in bench.refusal()
    assert way_out in bench.up(code=1).stderr
    assert way_out in bench.pulumi("up", "--yes", "--skip-preview", code=1)
    spec["accessModes"] = ["ReadWriteOnce"]
    bench.declare(apps)
    assert "by force" in bench.pulumi("up", "--yes", "--skip-preview", "--replace", bench.urn(address), code=1)
    assert bench.uid(address) == uid

    bench.kubectl("delete", "pvc", "-n", "pvc", "photos")
    bench.kubectl("create", "-f", "migrated.yaml")
    uid = bench.uid(address)
    assert f"{address} exists already and is not this stack's any more" in bench.up(code=1).stderr
    assert [(each["live"], each["repairable"]) for each in findings(bench)] == [("another object", False)]
    bench.declare({"namespaces": apps["namespaces"]})
    assert bench.changes() == {address: "forget"}
    bench.up()
    assert (bench.uid(address), bench.changes()) == (uid, {})
    bench.pulumi("preview", "--expect-no-changes")


def test_what_cannot_change_back_is_to_be_declared(bench):
    load(bench, "pvc-grown-by-hand")
    volume = {"capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "growing"}
    bench.create_by_hand(
        thing("StorageClass", "growing", api="storage.k8s.io/v1", provisioner="x", allowVolumeExpansion=True),
        thing("PersistentVolume", "growing", spec=volume | {"hostPath": {"path": "/none"}}),
    )
    template = bench.site.root / "charts/stateful/templates/all.yaml"
    template.write_text(template.read_text().replace("slow", "growing"))
    bench.up()
    until(lambda: bench.get("pvc/st/files")["status"]["phase"] == "Bound")
    bench.kubectl(
        "patch", "pvc", "-n", "st", "files", "-p", '{"spec": {"resources": {"requests": {"storage": "5Gi"}}}}'
    )
    workload = list(yaml.safe_load_all(template.read_text().replace("5Gi", "8Gi")))[1]
    marks = {key: bench.get("statefulset/st/db")["metadata"][key] for key in ("namespace", "labels", "annotations")}
    bench.kubectl("delete", "statefulset", "-n", "st", "db", "--cascade=orphan")
    bench.create_by_hand(workload | {"metadata": workload["metadata"] | marks})
    assert [(each["address"], each["advice"].split(". ")[1]) for each in findings(bench)] == [
        ("persistentvolumeclaim/st/files", "Declare 5Gi, or add a drift.ignore rule."),
        ("statefulset/st/db", "Declare 8Gi, or add a drift.ignore rule."),
    ]


def test_a_release_keeps_a_crd_of_which_others_have_objects(bench):
    apps = load(bench, "release-drops-crd")
    bench.up()
    bench.create_by_hand(thing("Database", "theirs", "default", "example.net/v1"))
    apps["releases"]["operator"]["values"]["crds"] = False
    bench.declare(apps)
    assert "`apps.allow_delete: [database.example.net/default/theirs]`" in bench.up(code=1).stderr
    assert bench.releases()["operator"] == ("deployed", 1)

    bench.declare(apps | {"allow_delete": ["database.example.net/default/theirs"]})
    going = bench.plan()["database.example.net/default/theirs"]
    assert (going["action"], going["goes_with"]) == ("delete", "customresourcedefinition/databases.example.net")
    bench.site.run("destroy", "--yes")
    until(lambda: bench.get("crd/databases.example.net") is None)


def test_a_release_moves_to_another_namespace_and_a_chart_that_does_not_render_fails_the_plan(bench):
    apps = load(bench, "release-moves-namespace")
    bench.up()
    uid, tool = bench.uid("clusterrole/withrole"), apps["releases"]["tool"]
    tool["namespace"] = "new-home"
    bench.declare(apps)
    assert bench.plan()["clusterrole/withrole"]["note"] == "It moves here from release/old-home/tool."
    bench.up()
    assert (bench.uid("clusterrole/withrole"), bench.get("namespace/old-home")) == (uid, None)
    assert (bench.get("configmap/new-home/settings")["data"], bench.changes()) == ({"need": "x"}, {})

    tool["values"] = {"nede": "x"}
    bench.declare(apps)
    said = bench.refusal()
    assert "clusters/lab.yaml:" in said
    assert (
        "new-home/tool: the chart does not render: execution error at (withrole/templates/all.yaml:9:16): set need"
        in said
    )


def test_a_chart_is_rendered_before_there_is_a_cluster(site):
    shutil.copytree(Path(__file__).with_name("cases") / "plan-does-not-render", site.root, dirs_exist_ok=True)
    plan = site.plan("--only", "apps")
    (made,) = (each for each in plan["changes"] if each["address"] == "configmap/old-home/settings")
    assert (made["release"], made["diff"]) == (
        "release/old-home/tool",
        [{"field": "data.need", "old": None, "new": "x"}],
    )
    assert "unknown until it is up" in plan["notes"][0]
    file = site.root / "clusters/c.yaml"
    file.write_text(file.read_text().replace("need", "nede"))
    assert "clusters/c.yaml:8: apps.releases.tool: " in site.run("plan", "--only", "apps", code=1).stderr


def test_a_release_carries_on_from_a_version_that_is_no_longer_served(bench):
    apps, address = load(bench, "removed-api-version"), "database.example.net/usesdb/usesdb"
    bench.up()
    uid = bench.uid(address)
    apps["releases"]["operator"]["values"]["beta"] = False
    bench.declare(apps)
    bench.up()
    (finding,) = findings(bench)
    assert (finding["field"], finding["repairable"]) == ("apiVersion", False)
    assert "example.net/v1beta1 is no longer served. Declare example.net/v1" in finding["advice"]
    assert "is up: no changes" in bench.up().stdout
    apps["releases"]["usesdb"]["values"]["api"] = "v1"
    bench.declare(apps)
    bench.up()
    assert (bench.uid(address), bench.releases()["usesdb"]) == (uid, ("deployed", 2))
    bench.site.run("drift")


def test_values_reach_the_chart_as_helm_gives_them(bench):
    release = load(bench, "set-large-integer")["releases"]["big"]
    bench.site.write("empty.yaml", "")
    bench.site.write("remarks.yaml", "# nothing yet\n")
    texts = {"y": "y", "n": "1e3", "wide": "é😀\x7f\u2028", "lines": "a\n---\nb\n", "date": "2001-01-01"}
    values = {"limits": {"cpu": None}, "str": None, "list": [{"a": None}], "float": 21600000, "texts": texts}
    release |= {"values_files": ["v.yaml", "empty.yaml", "remarks.yaml"], "values": values}
    release["set"] |= {r"a\.b,c[1].d": 10**12, "map.a": None}
    bench.declare({"releases": {"big": release}})
    bench.up()
    bench.site.write("values.yaml", yaml.safe_dump(values, default_style='"'))
    flags = ["-f", "v.yaml", "-f", "values.yaml", "--set", r"big=21600000,a\.b\,c[1].d=1000000000000,map.a=null"]
    expected = yaml.safe_load(bench.tool("helm", "template", "big", "./charts/echo", *flags))["data"]
    live = bench.get("configmap/default/big")["data"]
    assert (live, live["big"]) == (expected, "21600000")
    got = json.loads(live["all"])
    assert (got["receivers"]["otlp"]["protocols"], got["limits"], got["texts"]) == (
        {"grpc": None},
        {"memory": "1Gi"},
        texts,
    )
    assert not any(bench.site.plan("--only", "apps").values())


def test_a_placeholder_keeps_what_a_program_put_there(bench):
    apps = load(bench, "placeholder-secret-blanked")
    own = thing("Secret", "own", "t", data={"key": ""})
    bench.declare(apps := apps | {"manifests": {"own": {"objects": [own]}}})
    bench.up()

    def fill(text):
        for name, keys in (("placeholder", ("tls.crt", "tls.key")), ("own", ("key",))):
            data = json.dumps({"data": dict.fromkeys(keys, base64.b64encode(text.encode()).decode())})
            bench.kubectl("patch", "secret", "-n", "t", name, "--field-manager=kubernetes-replicator", "-p", data)

    fill("first")
    assert "is up: no changes" in bench.up().stdout
    apps["releases"]["t"]["values"], own["metadata"]["labels"] = {"edited": True}, {"edited": "yes"}
    bench.declare(apps)
    assert "2 changes" in bench.up().stdout
    assert (bench.secret("t", "placeholder")["tls.key"], bench.secret("t", "own")["key"]) == ("first", "first")
    fill("renewed")
    bench.site.run("drift")
    bench.site.run("destroy", "--yes")


def test_an_uninstall_ends_within_its_timeout_and_names_the_hook(bench):
    apps = load(bench, "uninstall-ignores-timeout")
    apps["releases"]["tool"] |= {"timeout": "2s", "name": "slow"}
    bench.declare(apps)
    bench.up()
    apps["releases"]["tool"]["enabled"] = False
    bench.declare(apps)
    assert bench.plan()["job/hook/cleanup"]["action"] == "run"
    assert "The hook job/hook/cleanup has not finished" in bench.up(code=1).stderr


def test_a_crd_from_the_charts_folder_is_watched(bench):
    load(bench, "chart-crds-folder-unwatched")
    address = "customresourcedefinition/probes.example.net"
    assert bench.plan()[address]["release"] == "release/t/t"
    bench.up()
    bench.kubectl("delete", address)
    assert [(each["address"], each["repairable"]) for each in findings(bench)] == [(address, True)]
    assert bench.changes() == {address: "create"}
    bench.up()
    assert (bool(bench.get(address)), bench.releases()["t"]) == (True, ("deployed", 1))


def test_a_job_that_removed_itself_runs_again_only_if_it_changes(bench):
    apps = load(bench, "job-ttl-reruns")
    spec = apps["manifests"]["m"]["objects"][0]["spec"]
    spec["ttlSecondsAfterFinished"] = 2
    bench.declare(apps)
    bench.up()
    until(lambda: bench.get("job/man/migrate") is None)
    for _ in range(2):
        assert (bench.changes(), "create" in bench.up().output, bench.get("job/man/migrate")) == ({}, False, None)
    bench.pulumi("preview", "--expect-no-changes")
    spec["template"]["spec"]["containers"][0]["image"] += "2"
    bench.declare(apps)
    assert bench.changes() == {"job/man/migrate": "create"}
