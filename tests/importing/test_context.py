"""Which cluster a state's apps are in."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.errors import KubestrataError
from kubestrata.importing.move import make_draft
from tests.importing.states import block, named, release, state

SERVERS = {"staging": "https://192.0.2.1:6443", "prod": "https://192.0.2.2:6443"}
KUBECONFIG = {
    "current-context": "staging",
    "clusters": [{"name": name, "cluster": {"server": server}} for name, server in SERVERS.items()],
    "contexts": [{"name": name, "context": {"cluster": name}} for name in SERVERS],
}
PROD = 'provider "kubernetes" {\n  config_path    = "kubeconfig"\n  config_context = "prod"\n}\n'
BY_VARIABLE = PROD.replace('"prod"', "var.context") + 'variable "context" { default = "staging" }\n'
TWO = PROD + 'provider "kubernetes" {\n  alias = "b"\n  config_context = "staging"\n}\n'


@pytest.fixture(autouse=True)
def _no_context_of_the_user(monkeypatch):
    monkeypatch.delenv("KUBE_CTX", raising=False)


def namespace(name, alias=""):
    provider = f'provider["registry.opentofu.org/hashicorp/kubernetes"]{alias}'
    return block(f"kubernetes_namespace_v1.{name}", metadata=named(name)) | {"provider": provider}


def imported(folder, files, *blocks, place="terraform.tfstate", **sources):
    files = {"kubeconfig": yaml.safe_dump(KUBECONFIG), place: json.dumps(state(*blocks or [namespace("a")]))} | files
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return make_draft("lab", folder, states=[folder / place], **{"kubeconfig": folder / "kubeconfig"} | sources)


@pytest.mark.parametrize(
    ("files", "context"),
    [
        ({"main.tf": PROD}, "prod"),
        ({"main.tf": f"/*\n{PROD.replace('prod', 'staging')}*/\nx = <<-A\n  }} #\n  A\n{PROD}"}, "prod"),
        ({"main.tf": 'provider "kubernetes" { config_path = "./kubeconfig" } # config_context = "prod"'}, "staging"),
        ({"main.tf": 'provider "kubernetes" { host = "https://192.0.2.2:6443/" }'}, "prod"),
        ({"main.tf": BY_VARIABLE, "a.auto.tfvars": 'context = "prod"'}, "prod"),
        ({"main.tf": PROD.replace('"prod"', '"${local.a}od"') + 'locals {\n  a = "pr"\n}'}, "prod"),
        ({"main.tf": TWO}, "prod"),
        ({"main.tf": PROD.replace("\n", "\r")}, "prod"),
    ],
)
def test_the_context_is_the_one_that_tofu_uses(tmp_path, files, context):
    draft = imported(tmp_path, files)
    assert draft.cluster == {"kubeconfig": "kubeconfig", "context": context}
    assert f"at {SERVERS[context]}, in the context {context}" in draft.notes[0]


@pytest.mark.parametrize(
    "inner", ['kubernetes { config_context = "prod" }', 'kubernetes = { config_context = "prod" }']
)
def test_so_it_is_for_helm_and_in_a_workspace(tmp_path, inner):
    files, place = {"main.tf": f'provider "helm" {{\n  {inner}\n}}'}, "terraform.tfstate.d/a/terraform.tfstate"
    assert imported(tmp_path, files, release(), place=place).cluster["context"] == "prod"


def test_it_is_pinned_also_where_the_kubeconfig_is_a_secret(tmp_path):
    cluster = imported(tmp_path, {"main.tf": PROD}, kubeconfig=None).cluster
    assert cluster == {"kubeconfig": "${secret.kubeconfig}", "context": "prod"}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "Name its context with --context: staging, prod"),
        ({"main.tf": BY_VARIABLE}, "--context"),
        ({"main.tf": 'provider "kubernetes" { config_path = "another" }'}, "--context"),
        ({"main.tf": BY_VARIABLE, "terraform.tfvars": 'context = "staging"', "b.tfvars": 'context = "prod"'}, "--con"),
        ({"main.tf": PROD.replace("prod", "live")}, "providers use live, and .* has only staging, prod"),
    ],
)
def test_where_the_files_do_not_tell_the_user_does(tmp_path, files, words):
    with pytest.raises(KubestrataError, match=words):
        imported(tmp_path, files)
    assert imported(tmp_path, files, context="prod").cluster["context"] == "prod"
    with pytest.raises(KubestrataError, match="has no context other"):
        imported(tmp_path, files, context="other")


@pytest.mark.parametrize("text", [TWO, TWO.replace('config_context = "staging"', 'config_path = "elsewhere"')])
def test_a_state_that_spans_two_clusters_is_imported_one_at_a_time(tmp_path, text):
    both = namespace("a"), namespace("b", ".b")
    with pytest.raises(KubestrataError, match="several clusters"):
        imported(tmp_path, {"main.tf": text}, *both)
    draft = imported(tmp_path, {"main.tf": text}, *both, context="prod")
    assert (list(draft.apps["namespaces"]), [each.address for each in draft.taken]) == (["a"], [f"{both[0]['type']}.a"])
    assert "Import that cluster by itself" in dict(draft.left)["kubernetes_namespace_v1.b"]
    with pytest.raises(KubestrataError, match="tofu state pull"):
        imported(tmp_path, {"main.tf": text}, namespace("a") | {"provider": None}, context="prod")


def test_a_second_provider_that_may_reach_another_cluster_is_named(tmp_path):
    text = TWO.replace('config_context = "staging"', "host = data.a.b.endpoint")
    draft = imported(tmp_path, {"main.tf": text}, namespace("a"), namespace("b", ".b"))
    assert "do not say which cluster" in dict(draft.left)["the provider kubernetes.b"]


PIECES = [*'{}="\n,#\\\0', "provider ", '"kubernetes" ', "locals", "kubernetes", "config_path", "host", "<<A\n", "${"]


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*PIECES, PROD[:-2]]), max_size=10).map("".join))
def test_no_configuration_keeps_a_named_context_from_being_taken(tmp_path, text):
    assert imported(tmp_path, {"main.tf": text}, context="prod").cluster["context"] == "prod"
