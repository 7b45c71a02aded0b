"""Objects and releases, from the state to the files and back."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.errors import KubestrataError
from kubestrata.importing.apps.section import import_apps, is_app
from kubestrata.importing.draft import Draft
from kubestrata.importing.state import parse_state
from kubestrata.importing.texts import written
from kubestrata.importing.writing import as_yaml
from kubestrata.spec import reader
from kubestrata.spec.base import free
from kubestrata.spec.strings import Scope, fill_secrets
from tests.apps.bench import thing
from tests.importing.states import Imported, block, damaged, manifest, named, release, state
from tests.support.project import Site

MARKER = "marker-of-a-secret"
RBAC = "rbac.authorization.k8s.io"
TRAPS = ["1.30", "no", "On", "y", "0123", "0o17", "0x1F", "1e3", "1_000", "2024-01-02", "12:30", "~", "null", "<<", "="]
TRAPS += ["${var.x}", "$${var.x}", "${cluster.name}", "${secret.x}", "${x}", "{{ x }}", " a\n\tb \n\n", "a\r\n", ""]
TRAPS += ["${{ secrets.X }}", "$${secret.x}", "{{ secret.x }}", "ENC[AES256_GCM,data:AA==,type:str]"]


def namespace(name):
    return block(f"kubernetes_namespace.{name}", metadata=named(name))


def binding(title, place, role, *subjects):
    reference = [{"api_group": RBAC, "kind": "Role" if role == "own" else "ClusterRole", "name": role}]
    people = [{"kind": "User", "name": name, "api_group": RBAC, "namespace": "default"} for name in subjects]
    return block(
        f"kubernetes_role_binding_v1.{title}", metadata=named("team", place), role_ref=reference, subject=people
    )


@settings(max_examples=80)
@given(st.dictionaries(*[st.sampled_from(TRAPS) | st.text(max_size=6)] * 2, max_size=4))
def test_any_text_reads_back_as_it_was(texts):
    draft, faults = Draft("lab", None), []
    data = {"block": texts, "list": [*texts.values()]}
    document = reader.parse(as_yaml(written(data, draft, "a")).encode(), "file")
    read = free(Scope("lab", {}).substitute(document, faults).plain())
    assert (fill_secrets(read, draft.secrets.get), faults) == (data, [])


def test_traps_survive_in_objects_and_values(tmp_path):
    texts = {f"key{number}": text for number, text in enumerate(TRAPS)}
    values = texts | {"others": [1, 1.5, 1e30, True, None, {}, []]}
    body = thing("ConfigMap", "a", "default", data=texts)
    found = Imported(tmp_path, manifest("a", body), release(given=values))
    assert (found.objects["configmap/default/a"], found.values["dns"]) == (body, values)
    assert sorted(found.draft.files) == ["manifests/lab/a.yaml", "values/lab/dns.yaml"]


def test_short_keys_are_used_only_where_they_give_the_same_object(tmp_path):
    token = {"annotations": {"kubernetes.io/service-account.name": "ci"}}
    found = Imported(
        tmp_path,
        *map(namespace, "abcde"),
        binding("same", "a", "view", "ann"),
        binding("too", "b", "view", "ann"),
        binding("other", "c", "edit", "ann"),
        binding("unsorted", "d", "view", "bob", "ann"),
        binding("dangling", "e", "own", "ann"),
        block("kubernetes_service_account_v1.ci", metadata=named("ci", "a"), automount_service_account_token=True),
        block("kubernetes_service_account.off", metadata=named("off", "a"), automount_service_account_token=False),
        block("kubernetes_service_account.foreign", metadata=named("ci", "theirs")),
        block(
            "kubernetes_secret.token",
            metadata=named("ci-token", "a", **token),
            type="kubernetes.io/service-account-token",
            data={"token": MARKER},
        ),
    )
    assert found.apps["access"] == {"team": {"users": ["ann"], "cluster_role": "view", "namespaces": ["a", "b"]}}
    assert found.apps["namespaces"]["a"] == {"service_accounts": {"ci": {"token": True}}}
    assert list(found.apps["manifests"]) == ["other", "unsorted", "dangling", "off", "foreign"]
    assert found.objects["serviceaccount/a/off"]["automountServiceAccountToken"] is False
    assert "namespace/theirs" not in found.objects
    assert MARKER not in found.draft.secrets.values()


def test_kubectl_manifests_and_patches(tmp_path):
    body = f"apiVersion: example.net/v1\nkind: Login\nmetadata:\n name: a\nspec:\n mode: 0644\n auth:\n  pin: {MARKER}"
    secret = json.dumps(thing("Secret", "b", "default", stringData={"key": MARKER}))
    target = {"api_version": "apps/v1", "kind": "Deployment", "metadata": named("dns", "kube-system")}
    found = Imported(
        tmp_path,
        block(
            "kubectl_manifest.a", [("yaml_body",)], yaml_body=body, namespace="default", sensitive_fields=["spec.auth"]
        ),
        block("kubectl_manifest.b", [("yaml_body",)], yaml_body=secret),
        block("kubernetes_annotations.one", **target, annotations={"a": "1"}, template_annotations={"b": "2"}),
        block("kubernetes_labels.two", **target, labels={"c": "3"}),
    )
    assert found.objects["login.example.net/default/a"]["spec"] == {"mode": 0o644, "auth": {"pin": MARKER}}
    assert found.objects["secret/default/b"]["stringData"] == {"key": MARKER}
    assert found.objects["patch/deployment/kube-system/dns"] == thing(
        *("Deployment", "dns", "kube-system", "apps/v1"),
        metadata={"annotations": {"a": "1"}, "labels": {"c": "3"}},
        spec={"template": {"metadata": {"annotations": {"b": "2"}}}},
    )
    assert MARKER not in found.text
    assert len(found.draft.taken) == 4


@pytest.mark.parametrize("provider", [2, 3])
@pytest.mark.parametrize("recorded", [True, False])
def test_a_release_gets_its_values_and_no_sensitive_one_is_written(tmp_path, provider, recorded):
    plain = {"a": {"b.c": 1, "d": "007", "e": "true", "f": "x,y"}, "list": ["p", 2], "size": 3}
    hidden = {"dsn": f"db://{MARKER}", "auth": {"key": MARKER}, "adminPassword": MARKER, "inSet": MARKER}
    entries = [("a.b\\.c", "1", ""), ("a.d", "007", "auto"), ("a.e", "true", "string"), ("a.f", "x\\,y", None)]
    found = Imported(
        tmp_path,
        release(
            provider=provider,
            given=plain | hidden | {"auth": {"key": "(sensitive value)"}} if recorded else None,
            sensitive=[("values", 1), ("set", 4, "value")],
            values=[f"adminPassword: {MARKER}", f"dsn: db://{MARKER}\nsize: 3"],
            set=[{"name": n, "value": v, "type": t} for n, v, t in [*entries, ("inSet", MARKER, "")]],
            set_list=[{"name": "list", "value": ["p", "2"]}],
            set_sensitive=[{"name": "auth.key", "value": MARKER}],
            repository_username="robot",
            repository_password=MARKER,
            timeout=600,
            atomic=True,
            disable_webhooks=True,
        ),
    )
    assert found.values["dns"] == plain | hidden
    assert MARKER not in found.text
    settings = found.releases["release/dns/dns"].settings
    assert (settings.version, settings.timeout, settings.atomic, settings.hooks) == ("1.15.0", 600, True, False)
    assert (settings.username, settings.password) == ("robot", "${secret.dns_password}")


def test_releases_of_one_name_and_from_a_registry(tmp_path):
    found = Imported(tmp_path, release(), release(namespace="b", repository=None, chart="oci://example.net/dns:1.15.0"))
    assert found.apps["releases"]["dns-b"] == {
        "name": "dns",
        "chart": "oci://example.net/dns",
        "version": "1.15.0",
        "namespace": "b",
    }


@pytest.mark.parametrize(
    ("resource", "reason"),
    [
        (release(status="failed"), "is failed"),
        (release(postrender={"binary_path": "kustomize"}), "post-renderer"),
        (release(set_wo_revision=1), "write-only"),
        (release(repository=None, chart="alias/dns"), "in no repository"),
        (release(repository=f"https://robot:{MARKER}@example.net"), "has a login"),
        (release(repository="s3://bucket"), "needs a plugin"),
        (
            block("kubernetes_namespace.a", [("metadata", 0, "labels")], metadata=named("a", labels={"a": MARKER})),
            "sensitive",
        ),
        (block("kubernetes_namespace.a", metadata=named("a"), novel="x"), "sets novel"),
        (block("kubernetes_namespace.a", metadata=7), "no known provider"),
        (block("kubernetes_job.a"), "kind that is not imported"),
        (block("aws_iam_role.a"), "stays with Tofu"),
        (namespace("kept") | {"name": "twice"}, "same object as kubernetes_namespace.kept"),
    ],
)
def test_what_is_left_has_its_reason_and_stays_in_tofus_state(tmp_path, resource, reason):
    found = Imported(tmp_path, namespace("kept"), resource)
    assert reason in found.left[f"{resource['type']}.{resource['name']}"]
    assert [each.address for each in found.draft.taken] == ["kubernetes_namespace.kept"]
    assert MARKER not in found.text + str(found.left)


POD = {"container": [{"name": "a", "port": [{"container_port": 80}]}], "security_context": [{"run_as_user": "0"}]}
SAMPLE = state(
    namespace("a"),
    binding("b", "a", "view", "ann"),
    block("kubernetes_role.c", metadata=named("c", "a"), rule=[{"verbs": ["get"], "resources": ["pods"]}]),
    block("kubernetes_secret.d", metadata=named("d", "a"), data={"a": "b"}),
    block("kubernetes_deployment.e", metadata=named("e", "a"), spec=[{"template": [{"spec": [POD]}]}]),
    block("kubernetes_labels.f", api_version="v1", kind="Node", metadata=named("f"), labels={"a": "b"}),
    block("kubectl_manifest.g", yaml_body=json.dumps(thing("ConfigMap", "g")), sensitive_fields=["data"]),
    manifest("h", thing("Secret", "h", "a", stringData={"a": "b"})),
    release(given={"a": 1}, values=["a: 1"], set_sensitive=[{"name": "b", "value": "c"}], version="1.15.0"),
)


@settings(max_examples=150)
@given(damaged(SAMPLE))
def test_any_resource_is_taken_or_left(tmp_path_factory, document):
    draft = Draft("lab", tmp_path_factory.getbasetemp())
    with contextlib.suppress(KubestrataError):
        resources = list(filter(is_app, parse_state(json.dumps(document).encode(), draft.root / "state").resources))
        import_apps(draft, resources)
        assert len(draft.taken) + len(draft.left) == len(resources)
        assert as_yaml(draft.apps)


def test_the_command_overwrites_nothing_and_quotes_its_lines(tmp_path):
    site = Site(tmp_path)
    site.write("my state.json", json.dumps(state(SAMPLE["resources"][3] | {"module": 'module.m["it\'s"]'}, release())))
    site.write("__main__.py", "mine")
    site.write("clusters/other.yaml", "name: lab")
    arguments = ("--tfstate", "my state.json")
    assert "clusters/other.yaml exists already" in site.run("import", "lab", *arguments, code=1).stderr
    said = site.run("import", "prod", *arguments).stdout.splitlines()
    assert "  kubestrata import prod --tfstate 'my state.json' --store-secrets" in said
    assert "  kubestrata secret set prod kubeconfig" in said
    assert """  tofu state rm 'module.m["it'"'"'s"].kubernetes_secret.d'""" in said
    assert (tmp_path / "__main__.py").read_text() == "mine"
    assert not (tmp_path / ".kubestrata").exists()


def test_a_file_in_the_way_stops_the_import_before_anything_is_written(tmp_path):
    Site(tmp_path / "site").write("values/lab/dns.yaml", "mine")
    with pytest.raises(KubestrataError, match=r"values/lab/dns\.yaml already"):
        Imported(tmp_path, release(given={f"k{number}": number for number in range(20)}))
    assert [path.name for path in (tmp_path / "site").iterdir()] == ["values"]


def test_a_kubeconfig_is_named_with_its_context(tmp_path):
    config = {"contexts": [{"name": "a"}, {"name": "b"}], "current-context": "b"}
    path = Site(tmp_path / "site").write("access/config", config)
    found = Imported(tmp_path, namespace("a"), block("proxmox_vm_qemu.a"), kubeconfig=path, context="b")
    assert found.draft.cluster == {"kubeconfig": "access/config", "context": "b"}
    assert "--inventory" in found.left["proxmox_vm_qemu.a"]
