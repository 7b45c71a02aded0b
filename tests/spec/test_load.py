"""Cluster files are read as people write them, and every fault is named with its place."""

import json

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.base.layout import EXAMPLES
from kubestrata.spec import schema
from kubestrata.spec.load import load, load_file
from kubestrata.spec.project import Project

NODE = "{roles: [control-plane, etcd, worker], ip: 192.0.2.11}"
GOOD = f"""\
cluster:
  kubernetes_version: 1.34.3
  kubespray: {{version: 2.31.0}}
  nodes:
    n1: {NODE}
"""


@pytest.fixture
def read(tmp_path):
    def read(content, *settings, **files):
        for name, text in {"a": content, **files}.items():
            (tmp_path / f"{name}.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_file(tmp_path, "a.yaml", settings)

    return read


@pytest.fixture
def faults(read):
    def faults(*arguments, **files):
        with pytest.raises(SpecError) as caught:
            read(*arguments, **files)
        return [str(fault) for fault in caught.value.faults]

    return faults


def test_prod_expands_to_its_nodes():
    spec = load(Project(EXAMPLES), "prod")
    assert {node.name: (str(node.ip), node.vm and node.vm.id, node.generation) for node in spec.nodes} == {
        "cp-1": ("192.0.2.11", 211, 1),
        "cp-2": ("192.0.2.12", 212, 1),
        "cp-3": ("192.0.2.13", 213, 1),
        "worker-01": ("192.0.2.21", 221, 1),
        "worker-03": ("192.0.2.23", 223, 2),
        "worker-04": ("192.0.2.24", 224, 1),
        "worker-05": ("192.0.2.25", 225, 1),
        "gpu-1": ("192.0.2.40", None, 1),
        "nfs": ("192.0.2.50", 250, 1),
    }
    assert spec.cluster.ssh.public_keys == ((EXAMPLES / "keys/ops.pub").read_text().strip(),)
    assert (spec.cluster.upgrade.drain_timeout, spec.secret_keys("apps")) == (600, {"tfc_token"})


@pytest.mark.parametrize(
    "file",
    ["clusters/lab", "clusters/sandbox", "clusters/prod", "clusters/existing", "common/site", "starters/homelab"],
)
def test_the_examples_fit_the_published_schema(file):
    published = json.loads(schema.SCHEMA_FILE.read_text())
    document = yaml.safe_load((EXAMPLES / f"{file}.yaml").read_text())
    jsonschema.validate(document, published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"cluster": {"nodez": {}}}, published)


def test_the_schema_and_the_reference_are_current():
    """`python -m kubestrata.spec.schema` rewrites them."""
    assert schema.SCHEMA_FILE.read_text() == schema.schema_text()
    assert schema.REFERENCE_FILE.read_text() == schema.reference_text()
    assert schema.SHAPES_FILE.read_text() == schema.types_text()


SAME = {
    "bom": GOOD.encode("utf-8-sig"),
    "crlf": GOOD.replace("\n", "\r\n"),
    "utf-16": GOOD.encode("utf-16"),
    "leading v": GOOD.replace("1.34", "v1.34").replace("2.31", "v2.31"),
    "role spellings": GOOD.replace("control-plane, etcd, worker", "Worker, Control_Plane, etcd"),
    "empty sections": GOOD + "  hooks:\napps:\nvars:\n",
    "anchor and merge key": GOOD.replace(
        NODE, "{<<: &base {roles: [worker], ip: 192.0.2.11}, roles: [control-plane, etcd, worker]}"
    ),
    "variable": "vars: {v: 1.34.3}\n" + GOOD.replace("1.34.3", "${var.v}"),
}


@pytest.mark.parametrize("name", SAME)
def test_other_spellings_give_the_same_result(read, name):
    clean, other = read(GOOD), read(SAME[name])
    assert (other.cluster.model_dump(), other.nodes) == (clean.cluster.model_dump(), clean.nodes)


@pytest.mark.parametrize("typed", ["1.30", "no", "on", "0123", "2024-01-02", "1e3", "1_000"])
def test_a_label_stays_as_typed(read, typed):
    (node,) = read(GOOD.replace("ip:", f"labels: {{{typed}: {typed}}}, ip:")).nodes
    assert node.labels == {typed: typed}


def test_ansible_variables_keep_their_types_and_templates_and_versions_their_spelling(read):
    text = GOOD.replace(
        "{version: 2.31.0}", '{version: 2.31.0, extra_vars: {a: no, b: 3, x_version: 1.30, c: "{{ b }} ${HOME}"}}'
    )
    assert read(text).cluster.kubespray.extra_vars == {"a": False, "b": 3, "x_version": "1.30", "c": "{{ b }} ${HOME}"}


def test_extends_merges_mappings_replaces_lists_and_removes_on_null(read):
    base = GOOD.replace("ip:", "labels: {a: '1', b: '2'}, taints: [a:NoSchedule], ip:")
    child = (
        "extends: [base.yaml]\ncluster: {nodes: {n1: {labels: {b: null, c: '${cluster.name}'}, taints: [c:NoExecute]}}}"
    )
    (node,) = read(child, base=base).nodes
    assert (node.labels, node.taints) == ({"a": "1", "c": "a"}, ("c:NoExecute",))


def test_a_setting_outranks_the_file(read):
    assert read(GOOD, "cluster.kubernetes_version=1.35.4").cluster.kubernetes_version == "1.35.4"


def test_a_group_vars_folder_is_read_by_ansibles_rules(read, tmp_path):
    for name, text in {
        "all/10.yml": "a: 1\nb: 1",
        "all/20.yml": "b: 2",
        "all.yml": "hidden: 1",
        "etcd": "c: 3",
    }.items():
        (tmp_path / "vars" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "vars" / name).write_text(text)
    spec = read(GOOD, "cluster.kubespray.group_vars=vars")
    assert spec.cluster.kubespray.group_vars == {"all": {"a": 1, "b": 2}, "etcd": {"c": 3}}


def test_every_fault_comes_at_once_with_its_file_line_key_and_way_out(faults):
    child = "extends: [base.yaml]\ncluster:\n  nodes:\n    n2: {roles: [etcd], ip: 192.0.2.11}\naps: {}\n"
    assert faults(child, base=GOOD + "  upgrade: {serail: 2}\n") == [
        "a.yaml:3: cluster.nodes: 2 nodes have the role etcd, which needs an odd count. Give it to 3.",
        "a.yaml:4: cluster.nodes.n2: n2 has 192.0.2.11, as n1 does. Give each its own.",
        "a.yaml:5: aps: unknown key. Did you mean apps?",
        "base.yaml:6: cluster.upgrade.serail: unknown key. Did you mean serial?",
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cluster.kubernetes_version=1.30", "'1.30' is not a full version"),
        ("cluster.kubernetes_version=1.31.4", "It has 1.33, 1.34, 1.35"),
        ("cluster.kubespray.version=2.20.0", "Use a release from 2.28 to 2.32"),
        ("cluster.kubespray.path=.", "either version"),
        ("cluster.nodes.n1.roles=[etcd]", "there is no control plane"),
        ("cluster.nodes.n1.roles=worker", "must be a list"),
        ("cluster.nodes.n2={roles: [worker]}", "has no ip"),
        ("cluster.nodes.n1.taints=[gpu]", "is not a taint such as"),
        ("cluster.nodes.n1.labels={a: '{{ x }}'}", "is not a label value"),
        ("cluster.network.pods=10.233.0.0/16", "overlaps the service range"),
        ("cluster.kubespray.extra_vars={kube_service_addresses: 192.0.2.0/24}", "overlaps the address of n1"),
        ("cluster.kubespray.extra_vars={kube_version: 1.33.4}", "would outrank cluster.kubernetes_version"),
        ("cluster.kubespray.group_vars={all: {kube_version: 1.35.4}}", "would outrank cluster.kubernetes_version"),
        ("cluster.kubespray.extra_vars={reset_confirmation: true}", "Only `kubestrata destroy --reset-hosts`"),
        ("cluster.kubespray.group_vars={kube-node: {a: 1}}", "Did you mean kube_node?"),
        ("cluster.api={address: 192.0.2.11}", "as api.address does"),
        ("cluster.ssh.public_keys=[~/.ssh/id.pub]", "Copy the .pub file into the project"),
        ("cluster.hooks.before_join=[no.yml]", "no.yml is not a file"),
        ("cluster.kubespray.repository=${secret.x}", "cannot hold a secret"),
        ("cluster.kubespray.repository=${var.x}", "is not in the top-level vars"),
        ("cluster.kubeconfig=a.yaml", "has no effect with kubeconfig"),
        ("cluster.sandbox=true", "the sandbox takes one node"),
        ("cluster.adoptd=true", "adopted"),
        ("format=2", "reads format 1, not 2"),
        ("name=My Lab", "is not a name of"),
        ("nonsense", "is not KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(faults, setting, message):
    assert message in "\n".join(faults(GOOD, setting))


BOMB = "a: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "  nodes: {}\n", "a.yaml:6: cluster.nodes: is already set on line 4"),
        (GOOD.replace("    n1", "\tn1"), "a.yaml:5: invalid YAML"),
        (GOOD + "---\napps: {a: 1}", "second YAML document"),
        ("extends: [a.yaml]", "Break the circle"),
        ("- a list", "must be a mapping"),
        ("a: !vault x", "kubestrata secret set"),
        (b"name: caf\xe9", "Save it as UTF-8"),
        (BOMB, "Use fewer aliases"),
        ("a: " + "[" * 500 + "]" * 500, "nested deeper than 64"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_file_is_named(faults, content, message):
    assert message in "\n".join(faults(content))


def test_a_cluster_is_found_by_its_declared_name(tmp_path):
    (tmp_path / "clusters").mkdir()
    (tmp_path / "clusters/x.yml").write_text("name: lab\n" + GOOD)
    assert load(Project(tmp_path), Project(tmp_path).choose(None)).name == "lab"
    with pytest.raises(KubestrataError, match="Did you mean lab"):
        Project(tmp_path).choose("labs")


def paths(data, prefix=()):
    yield prefix
    if isinstance(data, dict):
        for key, item in data.items():
            yield from paths(item, (*prefix, key))


PROD = yaml.safe_load((EXAMPLES / "clusters/prod.yaml").read_text())
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["${var.x}", "${secret.x}", "{index}"])
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.sampled_from([path for path in paths(PROD) if path]), VALUES)
def test_any_value_anywhere_gives_a_spec_or_a_placed_fault(path, value):
    try:
        assert load_file(EXAMPLES, "clusters/prod.yaml", [f"{'.'.join(path)}={json.dumps(value)}"]).name
    except SpecError as error:
        assert all(fault.file and fault.message for fault in error.faults)


def test_extends_takes_patterns_in_the_order_of_the_names(site):
    for name in ("b", "a"):
        site.write(f"teams/{name}.yaml", {"vars": {"last": name}, "apps": {"namespaces": {name: {}}}})
    site.write("teams/all.yaml", {"extends": "teams/*.yaml"})
    site.write("clusters/lab.yaml", {"extends": ["teams/all.yaml"], "cluster": {"kubeconfig": "${secret.k}"}})
    spec = load(Project(site.root), "lab")
    assert (list(spec.apps.namespaces), spec.scope.vars) == (["a", "b"], {"last": "b"})
    site.write("teams/all.yaml", {"extends": "team/*.yaml"})
    with pytest.raises(SpecError, match="matches none"):
        load(Project(site.root), "lab")


def test_what_is_forgotten_must_have_left_the_file(site):
    apps = {"namespaces": {"team": {}}, "forget": ["namespace/*"]}
    site.write("clusters/lab.yaml", {"cluster": {"kubeconfig": "${secret.k}"}, "apps": apps})
    with pytest.raises(SpecError, match=r"apps.forget\[0\]: namespace/team is still declared"):
        load(Project(site.root), "lab")
