import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.finding import DriftReport, Finding
from kubestrata.drift import wording
from kubestrata.helm.manifests import objects_in
from kubestrata.kube.fields import compare, differences, undone
from kubestrata.spec.drift import Ignore, not_ignored


def body(**fields):
    return {"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "x"} | fields.pop("metadata", {}), **fields}


@pytest.mark.parametrize(
    ("declared", "live", "same"),
    [("1000m", "1", True), (0.5, "500m", True), ("1024Mi", "1Gi", True), ("1e3", "1k", True), ("1G", "1Gi", False)],
)
def test_a_quantity_has_many_spellings(declared, live, same):
    assert (not differences(body(limits={"cpu": declared}), body(limits={"cpu": live}))) == same


@pytest.mark.parametrize(
    ("declared", "live", "field"),
    [
        (body(metadata={"labels": {"a": "1"}}), body(metadata={"labels": {"a": "1000m"}}), "metadata.labels.a"),
        (body(metadata={"labels": {"a": ""}}), body(), "metadata.labels.a"),
        (body(spec={"a": {"b": 1}}), body(), "spec.a.b"),
        (body(rules=[{"verbs": ["get"]}]), body(rules=[{"verbs": ["get", "list"]}]), "rules[0].verbs"),
        (body(spec={"a": False, "b": [], "c": {}, "d": None, "e": ""}), body(spec={"default": 1}), None),
    ],
)
def test_what_is_a_difference(declared, live, field):
    assert [each.field for each in differences(declared, live)] == ([field] if field else [])


values = st.integers(1, 2) | st.lists(st.sampled_from("ab"), min_size=1, max_size=2)
names = st.sampled_from("pqrs")


def entries(more):
    return st.lists(st.fixed_dictionaries({"name": names}, optional=more), unique_by=lambda each: each["name"])


specs = st.fixed_dictionaries({"list": entries({"x": values, "list": entries({"x": values})})}, optional={"x": values})


def owned(value):
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        return {f"k:{json.dumps({'name': each['name']})}": owned(each) for each in value}
    return {f"f:{key}": owned(item) for key, item in value.items()} if isinstance(value, dict) else {}


@given(specs, specs)
@settings(max_examples=60)
def test_undoing_every_difference_leaves_none(declared, live):
    def stored(spec):
        return body(spec=spec, metadata={"managedFields": [{"manager": "m", "fieldsV1": {"f:spec": owned(spec)}}]})

    found = stored(live)
    before = copy.deepcopy(found)
    mended = undone(found, compare(body(spec=declared), found))
    assert compare(body(spec=declared), stored(mended["spec"])) == []
    assert found == before


def test_a_manifest_is_read_as_kubernetes_reads_it():
    text = (
        "---\n# empty\n---\napiVersion: v1\nkind: X\nmetadata: {name: 7}\nspec: {a: 2026-01-01, b: 12:30, c: =, 1: 1e3}"
    )
    [found] = objects_in(text, "team", None)
    assert found["metadata"] == {"name": "7", "namespace": "team"}
    assert found["spec"] == {"a": "2026-01-01", "b": "12:30", "c": "=", "1": 1000}


def finding(field, live="x"):
    return Finding("apps", "Deployment", "a", "web", field, 1, live, "deployment/a/web", release="release/a/r")


@pytest.mark.parametrize(
    ("rule", "field", "ignored"),
    [
        ({"address": "deployment/a/*"}, None, True),
        ({"address": "release/a/r", "fields": ["spec.replicas"]}, "spec.replicas", True),
        ({"address": "*", "fields": ["spec.containers[*].image"]}, "spec.containers[web].image", True),
        ({"address": "*", "fields": ["spec.containers"]}, "spec.containers[web].image", True),
        ({"address": "*", "fields": ["spec.rep"]}, "spec.replicas", False),
        ({"address": "*", "fields": ["*"]}, None, False),
        ({"address": "deployment/a/we"}, None, False),
    ],
)
def test_ignore_rules(rule, field, ignored):
    assert (not not_ignored([finding(field)], [Ignore.model_validate(rule)])) == ignored


def test_a_live_value_stays_text_in_a_report():
    report = DriftReport("lab", [finding("a", "x | `y` @team\n# <b>\x1b[2J")], ["line\n## two"])
    row = wording.as_markdown([report]).splitlines()[6]
    assert row.count("|") == 8
    assert "`` x \N{DIVIDES} `y` @team\\n# <b>\\x1b[2J ``" in row
    assert "\n## two" not in wording.as_markdown([report])
    assert "\x1b" not in wording.as_text([report])
