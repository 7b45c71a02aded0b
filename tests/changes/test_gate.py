"""Nothing with data goes without consent, nothing of others goes at all, and harmless edits need none."""

import json

import pytest
import yaml

from tests.apps.bench import claim, deployment, thing, widget_definition
from tests.changes.test_cases import until

pytestmark = pytest.mark.engine

KEEP = {"annotations": {"helm.sh/resource-policy": "keep"}}


def stateful(name, namespace, replicas, **policy):
    body = deployment(name, namespace, replicas) | {"kind": "StatefulSet"}
    template = {"metadata": {"name": "data"}, "spec": claim("data")["spec"]}
    body["spec"] |= {"serviceName": name, "podManagementPolicy": "Parallel", "volumeClaimTemplates": [template]}
    body["spec"]["persistentVolumeClaimRetentionPolicy"] = policy
    return body


def owned_by(bench, address, body):
    owner = bench.get(address)
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {
        key: owner["metadata"][key] for key in ("name", "uid")
    }
    return body | {"metadata": body["metadata"] | {"ownerReferences": [reference]}}


def test_a_releases_claim_goes_only_by_consent(bench):
    named = json.dumps(claim("NAME-data")).replace("NAME", "{{ .Release.Name }}")
    release = {"chart": bench.chart("db", named, thing("ConfigMap", "settings")), "namespace": "db", "wait": False}
    namespaces, address = {"db": {}, "db2": {}}, "persistentvolumeclaim/db/db-data"
    bench.declare({"namespaces": namespaces, "releases": {"db": release}})
    bench.up()
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/none"}}
    volume |= {"claimRef": {"namespace": "db", "name": "db-data"}, "persistentVolumeReclaimPolicy": "Delete"}
    bench.create_by_hand(thing("PersistentVolume", "of-db", spec=volume))
    until(lambda: bench.get(address)["status"]["phase"] == "Bound")
    uid, without = bench.uid(address), bench.chart("db2", thing("ConfigMap", "settings"))
    for edit in ({"name": "other"}, {"namespace": "db2"}, {"enabled": False}, {"chart": without}, None):
        bench.declare({"namespaces": namespaces, "releases": {"db": release | edit} if edit else {}})
        said = bench.refusal()
        assert f"release/db/db would delete persistentvolume/of-db, {address}." in said
        assert f"`apps.allow_delete: [{address}]`" in said
    assert address in bench.pulumi("up", "--yes", "--skip-preview", code=1)
    bench.declare({"namespaces": namespaces, "releases": {"db": release}})
    assert address in bench.site.run("destroy", "--yes", code=1).stderr
    assert address in bench.pulumi("destroy", "--yes", "--skip-preview", code=1)
    assert (bench.uid(address), bench.changes()) == (uid, {})  # not even the empty namespace has gone

    bench.declare(
        {"namespaces": namespaces, "releases": {"db": release | {"chart": without}}, "allow_delete": [address]}
    )
    assert bench.plan()["persistentvolume/of-db"]["goes_with"] == address
    bench.up()
    until(lambda: bench.get(address) is None)
    bench.pulumi("destroy", "--yes")
    assert ("db" in bench.releases(), bench.get("namespace/db")) == (False, None)


def test_what_is_no_longer_a_releases_survives_it(bench):
    kept = claim("kept") | {"metadata": {"name": "kept"} | KEEP}
    chart = bench.chart(
        "app", claim("adopted"), claim("annotated"), kept, thing("ConfigMap", "twin"), thing("ConfigMap", "own")
    )
    bench.declare({"releases": {"app": {"chart": chart, "namespace": "spared", "wait": False}}})
    bench.up()
    bench.kubectl("annotate", "pvc", "-n", "spared", "annotated", "helm.sh/resource-policy=keep")
    bench.kubectl("delete", "configmap", "-n", "spared", "twin")
    bench.create_by_hand(thing("ConfigMap", "twin", "spared"))
    addresses = [
        *(f"persistentvolumeclaim/spared/{name}" for name in ("adopted", "annotated", "kept")),
        "configmap/spared/twin",
    ]
    uids = list(map(bench.uid, addresses))
    bench.declare(
        {"manifests": {"data": {"objects": [claim("adopted", "spared")], "wait": False}}, "adopt": addresses[:1]}
    )
    assert {address: each["action"] for address, each in bench.plan().items()} == {
        addresses[0]: "adopt",
        "release/spared/app": "delete",
        "configmap/spared/own": "delete",
    } | dict.fromkeys(addresses[1:], "forget")
    bench.up()
    assert (list(map(bench.uid, addresses)), bench.get("configmap/spared/own"), bench.changes()) == (uids, None, {})

    # Nobody asked for the namespace to go, so it stays with what is left in it.
    bench.declare({"allow_delete": addresses[:1]})
    bench.site.run("destroy", "--yes")
    assert list(map(bench.uid, addresses[1:])) == uids[1:]


def test_the_clusters_own_cascades_are_followed(bench):
    scaling, going, retaining = (
        stateful("scaling", "follow", 2, whenScaled="Delete"),
        stateful("going", "follow", 1, whenDeleted="Delete"),
        stateful("retaining", "follow", 2),
    )
    widget, settings = thing("Widget", "database", "follow", "example.net/v1"), thing("ConfigMap", "settings", "follow")
    hook = claim("scratch") | {
        "metadata": {"name": "scratch", "annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}
    }
    releases = {"hooked": {"chart": bench.chart("hooked", hook), "namespace": "follow", "wait": False}}
    everything = [widget_definition(), widget, settings, scaling, going, retaining, deployment("web", "follow", 1)]

    def declare(*without, instead=(), **more):
        objects = [*(each for each in everything if each not in without), *instead]
        bench.declare(
            {
                "namespaces": {"follow": {}},
                "manifests": {"all": {"objects": objects, "wait": False}},
                "releases": releases,
            }
            | more
        )

    declare()
    bench.up()
    until(lambda: all(bench.get(f"pvc/follow/data-{name}") for name in ("scaling-1", "going-0", "retaining-1")))
    bench.create_by_hand(owned_by(bench, "widget/follow/database", thing("ConfigMap", "middle", "follow")))
    bench.create_by_hand(owned_by(bench, "configmap/follow/middle", claim("far", "follow")))
    bench.create_by_hand(owned_by(bench, "configmap/follow/settings", thing("Secret", "derived", "follow")))

    def needs_consent():
        return yaml.safe_load(bench.refusal().rpartition("`apps.allow_delete: ")[2].partition("`")[0])

    declare(widget)
    assert needs_consent() == ["persistentvolumeclaim/follow/far"]
    declare(going)
    assert needs_consent() == ["persistentvolumeclaim/follow/data-going-0"]
    declare(going, instead=[going | {"spec": going["spec"] | {"serviceName": "other"}}])
    assert needs_consent() == ["persistentvolumeclaim/follow/data-going-0"]
    declare(scaling, instead=[stateful("scaling", "follow", 1, whenScaled="Delete")])
    assert needs_consent() == ["persistentvolumeclaim/follow/data-scaling-1"]
    declare(releases={"hooked": releases["hooked"] | {"values": {"a": 1}}})
    assert needs_consent() == ["persistentvolumeclaim/follow/scratch"]
    declare(everything[0])
    assert "would delete widget.example.net/follow/database, and the file still declares it" in bench.refusal()
    declare(settings, protect=["configmap/follow/*"])
    assert "configmap/follow/settings would be deleted, and it is protected" in bench.refusal()

    declare(settings, scaling, retaining, everything[-1], instead=[stateful("retaining", "follow", 1)])
    assert sorted(bench.changes().values()) == ["delete", "delete", "delete", "update"]

    # Scaling back is a repair, and the gate holds for a repair too.
    declare()
    bench.kubectl("scale", "statefulset", "-n", "follow", "scaling", "--replicas=3")
    until(lambda: bench.get("pvc/follow/data-scaling-2"))
    assert needs_consent() == ["persistentvolumeclaim/follow/data-scaling-2"]


def test_the_old_name_of_a_renamed_cluster_destroys_nothing_of_the_new(bench):
    chart = bench.chart("shop", claim("orders"))
    apps = {
        "namespaces": {"renamed": {}},
        "manifests": {"data": {"objects": [claim("photos", "renamed")], "wait": False}},
        "releases": {"shop": {"chart": chart, "namespace": "renamed-shop", "wait": False}},
    }
    bench.declare(apps)
    bench.up()
    addresses = [
        "namespace/renamed",
        "persistentvolumeclaim/renamed/photos",
        "persistentvolumeclaim/renamed-shop/orders",
    ]
    uids = list(map(bench.uid, addresses))
    bench.site.write("clusters/new.yaml", {"cluster": bench.cluster, "apps": apps})
    advised = [
        line.split("adopt: [")[1].split("]")[0]
        for line in bench.site.up("new", code=1).stderr.splitlines()
        if "adopt: [" in line
    ]
    bench.site.write("clusters/new.yaml", {"cluster": bench.cluster, "apps": apps | {"adopt": advised}})
    bench.site.up("new")
    assert "is not this stack's any more" in bench.pulumi("destroy", "--yes", "--skip-preview", code=1)
    bench.site.run("destroy", "lab", "--yes")
    assert (list(map(bench.uid, addresses)), bench.releases()["shop"][0], bench.site.changes("new")) == (
        uids,
        "deployed",
        {},
    )


def test_an_emptied_file_is_refused_and_adopted_counts_once(bench):
    bench.create_by_hand(thing("ConfigMap", "first", "default"), thing("ConfigMap", "later", "default"))
    objects = [thing("ConfigMap", "first", "default")]
    bench.declare({"adopted": True, "manifests": {"all": {"objects": objects}}})
    bench.up()
    bench.declare(
        {"adopted": True, "manifests": {"all": {"objects": [*objects, thing("ConfigMap", "later", "default")]}}}
    )
    assert "configmap/default/later exists already" in bench.refusal()
    for nothing in (None, {}, {"adopted": True, "namespaces": {}}):
        bench.declare(nothing)
        assert "the file has no apps any more, which would delete configmap/default/first" in bench.refusal()
    bench.declare({"allow_delete": ["configmap/default/first"]})
    assert bench.changes() == {"configmap/default/first": "delete"}


def test_a_patch_that_goes_puts_back_what_it_changed(bench):
    bench.create_by_hand(
        deployment("theirs", "default", 1), thing("ConfigMap", "theirs", "default", data={"a": "1", "b": "2"})
    )
    image = {"template": {"spec": {"containers": [{"name": "main", "image": "patched"}]}}}
    patches = [
        thing("Deployment", "theirs", "default", "apps/v1", spec=image),
        thing("ConfigMap", "theirs", "default", data={"a": "patched", "b": "patched", "c": "added"}),
    ]
    bench.declare({"manifests": {"all": {"patches": patches, "wait": False}}})
    bench.up()
    patches[1]["data"] = {"b": "again", "c": "added"}
    bench.declare({"manifests": {"all": {"patches": patches[1:], "wait": False}}})
    plan = bench.plan()
    assert plan["patch/deployment/default/theirs"]["diff"] == {
        "spec.template.spec.containers[main].image": ("patched", "pause")
    }
    assert plan["patch/configmap/default/theirs"]["diff"] == {
        "data.a": ("patched", "1"),
        "data.b": ("patched", "again"),
    }
    bench.up()
    assert bench.get("deployment/default/theirs")["spec"]["template"]["spec"]["containers"][0]["image"] == "pause"
    assert bench.get("configmap/default/theirs")["data"] == {"a": "1", "b": "again", "c": "added"}
    bench.site.run("destroy", "--yes")
    assert bench.get("configmap/default/theirs")["data"] == {"a": "1", "b": "2"}


def test_a_claim_of_the_users_python_is_guarded_too(bench):
    code = "from pulumi_kubernetes.core import v1\ndef build(ctx):\n"
    code += "    v1.PersistentVolumeClaim('data', metadata={}, spec={})\n"
    metadata = {"name": "by-python", "annotations": {"pulumi.com/skipAwait": "true"}}
    bench.site.write("extra.py", code.format(metadata, claim("")["spec"]))
    bench.declare({"namespaces": {"python": {}}, "python": ["extra.py"]})
    bench.up()
    bench.declare({"namespaces": {"python": {}}})
    assert "`apps.allow_delete: [persistentvolumeclaim/default/by-python]`" in bench.refusal()
    bench.up(code=1)
    assert "deletionTimestamp" not in bench.get("pvc/default/by-python")["metadata"]
