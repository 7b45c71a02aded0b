"""From the file to objects, offline."""

import pytest

from kubestrata.base.errors import SpecError
from kubestrata.base.layout import EXAMPLES
from kubestrata.spec.declare.section import declare
from kubestrata.spec.load import load_file

REMOTE = "repository: 'https://charts.example.net', namespace: a"
LOCAL = "chart: ./charts/hello, namespace: a"
MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}"


@pytest.fixture
def load(site):
    site.copy_examples("charts", "catalog")
    site.write("admin.kubeconfig", "")

    def load(apps):
        site.write("clusters/lab.yaml", f"cluster: {{kubeconfig: admin.kubeconfig}}\napps: {{{apps}}}")
        return load_file(site.root, "clusters/lab.yaml")

    return load


def declared(spec):
    return declare(spec.apps, spec.root, spec.scope)


@pytest.mark.parametrize(
    ("apps", "fault"),
    [
        (f"releases: {{x: {{{REMOTE}}}}}", "apps.releases.x.version: is required for a remote chart"),
        (
            f"releases: {{x: {{{REMOTE}, version: ^1.2.0}}}}",
            "apps.releases.x.version: '^1.2.0' is not one exact version",
        ),
        (f"releases: {{x: {{{REMOTE}, version: 1.20}}}}", "'1.20' is not one exact version"),
        (f"releases: {{x: {{{REMOTE}, version: 1.2.0, username: u, password: p}}}}", "password: must not be written"),
        ("releases: {metric-server: {}}", "is not in catalog/charts.yaml. Did you mean metrics-server?"),
        ("releases: {x: {chart: charts/hello, namespace: a}}", "A local folder starts with ./"),
        (
            "releases: {x: {chart: ./nowhere, namespace: a}}",
            "apps.releases.x.chart: ./nowhere is no .tgz file or folder",
        ),
        ("releases: {x: {chart: ./charts/hello}}", "apps.releases.x.namespace: is required"),
        (f"releases: {{x: {{{LOCAL}, version: 1.0.0}}}}", "version: has no effect on a chart in a local folder"),
        (f"releases: {{x: {{{LOCAL}, atomic: true, wait: false}}}}", "atomic: has to wait"),
        (f"releases: {{x: {{{LOCAL}, set: {{a..b: 1}}}}}}", "apps.releases.x.set.a..b: is not a key such as"),
        (f"releases: {{x: {{{LOCAL}, values_files: [no.yaml]}}}}", "values_files[0]: no.yaml is not a file"),
        (f"releases: {{x: {{{LOCAL}, after: [y]}}}}", "after[0]: y is no release or manifest"),
        (
            f"releases: {{x: {{{LOCAL}, after: [y]}}, y: {{{LOCAL}, after: [x]}}}}",
            "release/a/x comes after release/a/y",
        ),
        ("namespaces: {a: {annotations: {k: '${secret.s}'}}}", "apps.namespaces.a.annotations.k: cannot hold a secret"),
        ("namespaces: {a: {quota: {memory: 4GB}}}", "'4GB' is not a quantity"),
        ("namespaces: {a: {roles: {r: [{verbs: [get]}]}}}", "roles.r[0]: needs either resources or non_resource_urls"),
        ("access: {x: {users: [u], cluster_role: view}}", "needs either namespaces or cluster_wide"),
        ("access: {x: {users: [u], role: r, cluster_wide: true}}", "a role holds in its own namespace only"),
        ("access: {x: {cluster_role: view, cluster_wide: true}}", "names nobody"),
        ("namespaces: {a: {}}, access: {x: {users: [u], role: r, namespaces: [a]}}", "role/a/r is not declared"),
        (f"manifests: {{x: {{objects: [{MAP}]}}, y: {{objects: [{MAP}]}}}}", "configmap/default/m is also declared at"),
        ("manifests: {x: {objects: [{apiVersion: v1, kind: Pod, metadata: {}}]}}", "metadata.name is missing"),
        ("manifests: {x: {files: [none/*.yaml]}}", "files[0]: none/*.yaml matches no file"),
        ("manifests: {x: {files: [admin.kubeconfig]}}", "files[0]: admin.kubeconfig is empty"),
        ("manifests: {x: {}}", "holds nothing"),
        ("adopt: [namespace/a]", "apps.adopt[0]: namespace/a is not declared"),
        ("allow_delete: [secret/a/*]", "apps.allow_delete[0]: secret/a/* is a pattern"),
        ("allow_delete: [secret/a/b], protect: [secret/a/b]", "secret/a/b is under protect too"),
    ],
)
def test_a_fault_names_its_key_and_the_way_out(load, apps, fault):
    with pytest.raises(SpecError) as raised:
        load(apps)
    assert fault in str(raised.value)
    assert str(raised.value).startswith("clusters/lab.yaml:2: apps.")


def test_faults_in_other_files_are_reported_together_with_their_own_lines(site, load):
    site.write("catalog/charts.yaml", "a: {chart: ./charts/hello, namespace: a}\nb: {namespce: b}\n")
    site.write("values.yaml", "a: 1\nb: ${var.none}\n")
    site.write("m.yaml", f"{MAP}\n---\nkind: Pod\n")
    with pytest.raises(SpecError) as raised:
        load("releases: {a: {values_files: [values.yaml]}, b: {}}, manifests: {m: {files: [m.yaml]}}")
    places = [(fault.file, fault.line) for fault in raised.value.faults]
    assert places == [("catalog/charts.yaml", 2), ("m.yaml", 3), ("values.yaml", 2)]


def test_a_cluster_overrides_its_catalog(load):
    own = "repository: 'https://mirror.example.net', version: 9.0.0, namespace: dns"
    found = declared(load(f"releases: {{external-dns: {{{own}}}, metrics-server: {{enabled: false}}}}"))
    assert list(found.needs) == ["namespace/dns", "release/dns/external-dns"]
    release = found.releases["release/dns/external-dns"]
    assert (release.settings.repository, release.settings.version) == ("https://mirror.example.net", "9.0.0")
    assert release.values == {"policy": "upsert-only", "txtOwnerId": "lab"}


def test_secrets_are_found_in_every_file(site, load):
    site.write("catalog/charts.yml", f"x: {{{REMOTE}, version: 1.0.0, username: u, password: '${{secret.login}}'}}")
    (site.root / "catalog/charts.yaml").unlink()
    site.write("catalog/x.yaml", "a: ${secret.default}\nb: ${secret.overridden}")
    site.write("v.yaml", "b: ${secret.file}")
    site.write("m.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: '${secret.object}'}}")
    spec = load("releases: {x: {values_files: [v.yaml]}}, manifests: {m: {files: [m.yaml]}}")
    assert spec.secret_keys("apps") == {"login", "default", "file", "object"}


def test_an_exported_list_loses_what_the_server_added_and_keeps_text_as_typed(site, load):
    item = "{apiVersion: v1, kind: ConfigMap, metadata: {name: 007, uid: x, labels: {v: 1.30}}, data: {a: no, b: 0123}}"
    site.write("m.yaml", f"{{apiVersion: v1, kind: List, items: [{item}]}}")
    (found,) = declared(load("manifests: {m: {files: [m.yaml], namespace: a}}")).objects.values()
    assert found.body["metadata"] == {"name": "007", "namespace": "a", "labels": {"v": "1.30"}}
    assert found.body["data"] == {"a": "no", "b": "0123"}


def test_a_custom_resource_follows_every_release_that_does_not_wait_for_it(load):
    pool = "{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: p, namespace: a}}"
    found = declared(
        load(f"releases: {{x: {{{LOCAL}}}, y: {{{LOCAL}, after: [m]}}}}, manifests: {{m: {{objects: [{pool}]}}}}")
    )
    assert list(found.needs) == ["namespace/a", "release/a/x", "ipaddresspool.metallb.io/a/p", "release/a/y"]


def test_system_namespaces_are_never_owned(load):
    default = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {a: b}}}"
    manifests = f"manifests: {{m: {{objects: [{default}]}}}}"
    spec = load(f"namespaces: {{kube-public: {{}}}}, releases: {{metrics-server: {{}}}}, {manifests}")
    assert set(declared(spec).needs) == {"patch/namespace/default", "release/kube-system/metrics-server"}


@pytest.mark.parametrize("setup", sorted(path.name for path in (EXAMPLES / "setups").iterdir()))
def test_the_worked_examples_are_valid(site, setup):
    site.copy_examples("setups", "catalog", "charts", "clusters/lab.yaml")
    site.write("clusters/both.yaml", {"extends": ["clusters/lab.yaml", f"setups/{setup}"]})
    assert len(declared(load_file(site.root, "clusters/both.yaml")).releases) > 1
