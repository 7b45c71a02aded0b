"""Refusals that need a cluster but no engine."""

import pytest

from kubestrata.apps.ownership import OWNER, Ownership
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.errors import Refused
from kubestrata.kube.client import Kube
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.apps import Apps
from kubestrata.spec.declare.section import declare
from kubestrata.spec.strings import Scope
from tests.apps.bench import thing, widget_definition
from tests.support.state import resource, snapshot


def survey(bench, apps, saved=()):
    spec = Apps.model_validate(apps)
    declared = declare(spec, bench.site.root, Scope("lab", {}))
    assert declared.faults == []
    with Kube(bench.plane.kubeconfig) as kube:
        result = AppsSurvey(LiveObjects(kube), spec, declared, saved, AppsRecord(), Ownership("site/lab", spec.adopt))
        result.run()
    return result


def objects(*bodies):
    return {"manifests": {"all": {"objects": bodies}}}


@pytest.mark.parametrize(
    ("apps", "saved", "refusal"),
    [
        (objects(thing("ConfigMap", "a", "none")), (), "needs namespace/none, which does not exist"),
        (objects(thing("ConfigMap", "a", "old")), ["namespace/old"], "would be deleted with configmap/old/a in it"),
        (
            objects(thing("Deploymnt", "a", api="apps/v1")),
            (),
            "no Deploymnt in apps/v1. Did you mean Deployment",
        ),
        ({"manifests": {"p": {"patches": [thing("Secret", "a")]}}}, ["secret/default/a"], "that this update deletes"),
        ({"default_storage_class": "none"}, (), "there is no such class"),
    ],
)
def test_what_cannot_work_is_refused(bench, apps, saved, refusal):
    with pytest.raises(Refused, match=refusal):
        survey(bench, apps, saved)


def test_a_custom_resource_needs_the_scope_of_its_kind(bench):
    bench.create_by_hand(widget_definition())
    bench.kubectl("wait", "--for=condition=Established", "crd/widgets.example.net")
    with pytest.raises(Refused, match="needs a namespace"):
        survey(bench, objects(thing("Widget", "a", api="example.net/v1")))


def test_objects_of_a_killed_update_are_known_by_their_mark(bench):
    for name, owner in (("ours", "site/lab"), ("theirs", "site/prod")):
        bench.create_by_hand(thing("ConfigMap", name, "default", metadata={"annotations": {OWNER: owner}}))
    assert survey(bench, objects(thing("ConfigMap", "ours"))).adopted == ["configmap/default/ours"]
    with pytest.raises(Refused, match="it belongs to site/prod"):
        survey(bench, objects(thing("ConfigMap", "theirs")))


def test_a_newer_releases_state_is_refused():
    with pytest.raises(Refused, match=r"newer kubestrata \(apps record format 2"):
        AppsRecord.read(snapshot({"record": resource("record", {"input": {"format": 2}})}))
