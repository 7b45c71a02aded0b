"""A Helm catalog of Tofu's, alone and together with the state."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.errors import KubestrataError
from kubestrata.importing.move import make_draft
from kubestrata.importing.writing import as_yaml
from tests.importing.states import Imported, damaged, release, state

INDEX, DEFAULTS = "helm_default_values/_helm_charts.yaml", "helm_default_values/external-dns.yaml"
CLUSTER = "cluster_values/lab.yaml"
INSTALLED = {
    "txtOwnerId": "lab-1",
    "fqdn": "lab-1.example.net",
    "replicas": 2,
    "image": {"tag": "1.30"},
    "command": "echo ${HOME}",
    "policy": "sync",
    "domainFilters": ["example.net"],
}
ENTRIES = {
    "external-dns": {"values": {"policy": "sync", "domainFilters": ["${var.domain}"]}},
    "metrics-server": {"enabled": False},
}


def copied(folder):
    return shutil.copytree(Path(__file__).parent / "catalog", folder, dirs_exist_ok=True)


@pytest.fixture
def tofu(tmp_path):
    return copied(tmp_path)


@pytest.mark.parametrize(("encoding", "suffix"), [("utf-8", ".yaml"), ("utf-8-sig", ".yml"), ("utf-16", ".yaml")])
def test_it_is_found_beside_the_state_which_gives_its_variables(tofu, encoding, suffix):
    for file in list(tofu.glob("*/*.yaml")):
        file.write_text(file.read_text(), encoding, newline="\r\n")
        file.rename(file.with_suffix(suffix))
    found = Imported(tofu, release("external-dns", given=INSTALLED))
    assert found.draft.vars == {"cluster_name": "lab-1", "domain": "example.net", "replicas": "2"}
    assert (found.apps["releases"], found.left) == (ENTRIES, {})
    assert found.values == {"external-dns": INSTALLED}
    assert found.draft.files["catalog/external-dns.yaml"].startswith(
        "# Each cluster owns its own records.\ntxtOwnerId: ${var.cluster_name}\n"
    )


def test_alone_it_names_the_variables_that_it_lacks(tofu):
    found = Imported(tofu)
    assert found.apps["releases"] == ENTRIES
    assert found.draft.vars == {"cluster_name": "lab-1", "domain": "", "replicas": ""}
    assert set(found.left) == {"the variable domain", "the variable replicas"}


def test_a_sensitive_variable_becomes_a_secret(tofu):
    values = INSTALLED | {"txtOwnerId": "marker", "fqdn": "marker.example.net"}
    found = Imported(tofu, release("external-dns", given=values, values=[json.dumps(values)], sensitive=[("values",)]))
    assert found.draft.vars["cluster_name"] == "${secret.var_cluster_name}"
    assert found.values == {"external-dns": values}
    assert "marker" not in found.text


def test_a_second_cluster_shares_the_catalog(tofu):
    Imported(tofu, release("external-dns", given=INSTALLED))
    values = INSTALLED | {"txtOwnerId": "b", "fqdn": "b.example.org", "image": {"tag": "2"}}
    found = Imported(tofu, release("dns", given=values, namespace="other"), name="prod")
    assert found.draft.files == {}
    assert found.values == {"dns": values}
    assert found.apps["releases"]["dns"].items() >= {"catalog": "external-dns", "namespace": "other"}.items()
    assert "has no prod.yaml, only lab" in found.left["cluster_values"]


@pytest.mark.parametrize(
    "line", ["added: later", "%{ if a }b: c%{ endif }", "a: ${join(b)}", "${key}: a", "a: ${a}${b}"]
)
def test_the_state_wins_over_defaults_that_cannot_be_used(tofu, line):
    (tofu / DEFAULTS).write_text((tofu / DEFAULTS).read_text() + line)
    found = Imported(tofu, release("external-dns", given=INSTALLED))
    assert found.values == {"external-dns": INSTALLED}
    assert any("external-dns" in what for what in found.left)


def test_other_spellings_of_the_index(tofu):
    entry = {"name": "external-dns", "helm_repo": "https://example.net", "chart_version": "v1.2.3", "namspace": "a"}
    (tofu / INDEX).write_text(yaml.safe_dump({"helm_charts": [entry]}))
    found = Imported(tofu, catalog=tofu / CLUSTER)
    settings = found.releases["release/default/external-dns"].settings
    assert (settings.repository, settings.version) == ("https://example.net", "v1.2.3")
    assert "Did you mean namespace?" in found.left[f"{tofu / INDEX}: external-dns.namspace"]


@pytest.mark.parametrize("given", [{"a": {"b": 1}}, {"a.b": 1}, "a: {b: 1}", [{"name": "a.b", "value": 1}]])
def test_the_forms_of_overwrite_values(tofu, given):
    choice = {"enable": True, "overwrite_values": given}
    (tofu / CLUSTER).write_text(yaml.safe_dump({"helm_release": {"metrics-server": choice}}))
    assert Imported(tofu).values == {"metrics-server": {"a": {"b": 1}}}


DOCUMENTS = {
    INDEX: {"external-dns": {"repository": "https://example.net", "chart": "a", "version": "1.0.0", "timeout": 5}},
    DEFAULTS: {"fqdn": "a.${domain}", "image": {"tag": "${tag}"}},
    CLUSTER: {"vars": {"tag": "1"}, "helm_release": {"external-dns": {"enable": True, "overwrite_values": {"a": 1}}}},
}


@st.composite
def catalogs(draw):
    file = draw(st.sampled_from(list(DOCUMENTS)))
    text = draw(damaged(DOCUMENTS[file]).map(json.dumps) | st.text("${}%:a- \n[*&", max_size=12))
    return {name: json.dumps(document) for name, document in DOCUMENTS.items()} | {file: text}


@settings(max_examples=80)
@given(catalogs(), st.booleans())
def test_any_catalog_gives_a_draft_or_our_error(tmp_path_factory, files, with_state):
    folder = copied(tmp_path_factory.getbasetemp() / "any-catalog")
    for name, text in files.items():
        (folder / name).write_text(text)
    releases = [release("external-dns", given=INSTALLED)] * with_state
    (folder / "terraform.tfstate").write_text(json.dumps(state(*releases)))
    with contextlib.suppress(KubestrataError):
        draft = make_draft("lab", folder / "site", states=[folder], catalog=folder)
        assert len(draft.taken) == len(releases)
        assert as_yaml(draft.apps | draft.vars)
