"""Every file that a cluster file leads to gives the same result however it was saved, or an error of our own."""

import base64
import cProfile
import pstats
import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import validate as benchmark
from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.base.layout import EXAMPLES
from kubestrata.base.secrets import Secrets
from kubestrata.cli import cli
from kubestrata.engine.session import Session
from kubestrata.helm.charts import has_pod_hooks
from kubestrata.hosts.ssh import KEY_VARIABLE, write_access
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.spec import reader, text
from kubestrata.spec.declare.section import declare
from kubestrata.spec.load import load
from kubestrata.spec.project import Project

PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
FILES = {
    **{
        name: (EXAMPLES / name).read_text()
        for name in ("clusters/prod.yaml", "common/site.yaml", "catalog/charts.yaml", "catalog/external-dns.yaml")
    },
    "keys/ops.pub": "# ops\nssh-ed25519 AAAAC3NzaC1lZDI1NTE5 zoë@example.net\n",
    "clusters/more.yaml": """\
extends: [clusters/prod.yaml]
name: more
cluster:
  kubespray: {group_vars: group_vars}
apps:
  releases:
    external-dns: {values_files: [values.yaml]}
  manifests:
    settings: {namespace: edu, files: [settings.yaml]}
""",
    "group_vars/all.yml": "ntp_enabled: yes\nntp_servers:\n  - ntp.example.net iburst\nrunc_version: 1.30\n",
    "values.yaml": "image:\n  tag: 1.30\nreplicas: 2\npodLabels: {country: no}\nmotd: |\n  Grüß\n  dich\n",
    "settings.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: 0123\ndata:\n  debug: on\n---\n",
    "clusters/there.yaml": "cluster:\n  kubeconfig: kubeconfig.yaml\n",
    "kubeconfig.yaml": """\
current-context: 1.30
contexts:
  - {name: 1.30, context: {cluster: lab, user: admin}}
clusters:
  - name: lab
    cluster: {server: "https://k8s.example.net:6443", certificate-authority: ca.crt}
users:
  - name: admin
    user: {tokenFile: token.txt}
""",
    "ca.crt": PEM,
    "token.txt": "0123\n",
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


def saved(content, encoding="utf-8", newline="\n"):
    return content.replace("\n", newline).encode(encoding)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def meaning(root):
    spec, there = load(Project(root), "more"), load(Project(root), "there")
    declared = declare(spec.apps, root, spec.scope)
    kubeconfig = yaml.safe_load(existing_kubeconfig(there, Secrets("there")))
    cluster = kubeconfig["clusters"][0]["cluster"]
    authority = base64.b64decode(cluster.pop("certificate-authority-data", "")).split()
    return SimpleNamespace(spec=spec, declared=declared, kubeconfig=kubeconfig, authority=authority)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    shutil.copytree(EXAMPLES / "playbooks", root / "playbooks")
    return root


@pytest.fixture(scope="module")
def clean(root):
    write(root, FILES)
    return meaning(root)


@pytest.fixture
def changed(root):
    def changed(files):
        write(root, FILES | files)
        return meaning(root)

    return changed


def test_the_clean_files_mean_what_they_say(clean):
    values = clean.declared.releases["release/kube-system/external-dns"].values
    assert (values["image"], values["podLabels"], values["motd"]) == (
        {"tag": "1.30"},
        {"country": "no"},
        "Grüß\ndich\n",
    )
    assert clean.declared.objects["configmap/edu/0123"].body["data"] == {"debug": "on"}
    assert clean.spec.cluster.kubespray.group_vars["all"]["runc_version"] == "1.30"
    assert clean.spec.cluster.ssh.public_keys == ("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 zoë@example.net",)
    assert (clean.kubeconfig["current-context"], clean.kubeconfig["users"][0]["user"]) == ("1.30", {"token": "0123"})
    assert (clean.authority, clean.spec.warnings) == (PEM.encode().split(), ())


@settings(max_examples=25)
@given(st.tuples(*[st.tuples(st.sampled_from(ENCODINGS), st.sampled_from(["\n", "\r\n"]))] * len(FILES)))
def test_every_way_of_saving_gives_the_same_result(root, clean, ways):
    write(root, {name: saved(content, *way) for (name, content), way in zip(FILES.items(), ways, strict=True)})
    assert meaning(root) == clean


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        *(("clusters/prod.yaml", "memory: 4Gi", f"memory: {size}") for size in ("4096", "4G", "4 GB")),
        *(("clusters/prod.yaml", "[control-plane", f"[{role}") for role in ("control_plane", "Control-Plane")),
        ("clusters/prod.yaml", "1.35.8", "v1.35.8"),
        ("clusters/prod.yaml", "      labels: {tier", "      taints:\n      labels: {tier"),
        ("clusters/there.yaml", "cluster:", "x-base: &base {kubeconfig: other}\ncluster:\n  <<: *base"),
        ("values.yaml", "replicas: 2", "<<: [{replicas: 2}, {replicas: 3}]"),
    ],
)
def test_another_spelling_gives_the_same_result(clean, changed, file, old, new):
    assert old in FILES[file]
    assert changed({file: FILES[file].replace(old, new)}) == clean


def test_a_variable_may_repeat_the_version_with_its_v(changed):
    spec = changed({"group_vars/all.yml": "kube_version: v1.35.8"}).spec
    assert spec.cluster.kubespray.group_vars == {"all": {"kube_version": "1.35.8"}}


@pytest.mark.parametrize(
    ("file", "content", "warning"),
    [
        ("values.yaml", "image: {tag: 1.0}", 'values.yaml:1: image.tag: 1.0 is read as 1. Write "1.0" for the text.'),
        ("values.yaml", "tag: 20240102", "20240102 is read as 2.0240102e+07."),
        ("values.yaml", "fullnameOverride: 0123", "0123 is read as 83."),
        ("values.yaml", "watchNamespaces: [se, no]", "watchNamespaces[1]: no is read as false."),
        ("values.yaml", "{tag: 7, version: 1.5, name: no, useHostname: no, mode: 0644, labels: {name: 1.0}}", None),
        ("values.yaml", "image:\n  tag:\xa0v1", "values.yaml:1: image: has a no-break space"),
        ("values.yaml", "image:\n\xa0\xa0tag: v1", "has a no-break space"),
        ("group_vars/all.yml", "dns_name: 0123", "0123 is read as 83."),
        ("group_vars/all.yml", "{x_version: 1.0, override_system_hostname: no}", None),
        ("clusters/more.yaml", "apps: {releases: {external-dns: {set: {image.tag: 2.0}}}}", "2.0 is read as 2."),
        ("clusters/more.yaml", "cluster: {nodes: {nfs: {host_vars: {site_name: on}}}}", "on is read as true."),
        ("clusters/more.yaml", "apps:\n  access:", "more.yaml:4: apps.access: is empty, so it removes what clusters/"),
        ("clusters/more.yaml", "apps:\n  access: null", None),
    ],
)
def test_a_value_that_is_not_read_as_typed_is_named(root, file, content, warning):
    head = "name: more\nextends: clusters/prod.yaml\n" if file.startswith("clusters") else ""
    write(root, FILES | {file: head + content})
    done = CliRunner().invoke(cli, ["-C", str(root), "validate", "more"])
    assert done.stdout == "more is valid.\n"
    lines = [line for line in done.stderr.splitlines() if line.startswith(f"warning: {file}")]
    assert [warning in line for line in lines] == ([True] if warning else [])


ALIASES = "a: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 17))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"values.yaml": "a: 1\nb: 2\na: 3"}, "values.yaml:3: a: is already set on line 1"),
        ({"values.yaml": "a:\n\tb: 2"}, "values.yaml:2: invalid YAML: .* not tabs"),
        ({"values.yaml": b"a: 1\nb: caf\xe9"}, "values.yaml:2: is not text in UTF-8"),
        ({"values.yaml": "a: 1\nb: \x1b[0m"}, r"values.yaml:2: holds the control character U\+001B"),
        ({"values.yaml": "a: 1\nb:\xa02\nc: 3"}, "Line 2 has a no-break space"),
        ({"values.yaml": "```yaml\na: 1\n```"}, "Remove the lines with ```"),
        ({"values.yaml": 'a: "C:\\Users"'}, "values.yaml:1: .* single quotes"),
        ({"values.yaml": b"#" * (text.MAX_BYTES + 1)}, "values.yaml: is larger than 16 MiB"),
        ({"keys/ops.pub": b"#" * (text.MAX_BYTES + 1)}, "ops.pub: is larger than 16 MiB"),
        ({"values.yaml": f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 200}]"}, "values.yaml:2: expands past 2,000,000"),
        ({"settings.yaml": ALIASES + "--- *a16\n" * 20}, "expands past 2,000,000"),
        ({"settings.yaml": saved("", "utf-16")}, "settings.yaml is empty"),
        ({"group_vars/all.yml": "$ANSIBLE_VAULT;1.1;AES256\n6162\n"}, "all.yml:1: is encrypted with Ansible Vault"),
        ({"catalog/charts.yaml": "external-dns:\n  verison: 1"}, "charts.yaml:2: .* Did you mean version"),
        ({"clusters/there.yaml": f"vars: {{a: {'x' * 2**20}}}\napps:\n  b: {'${var.a}' * 17}"}, "grows past 16 MiB"),
        ({"clusters/there.yaml": "cluster: {node_pools: {a: {count: 5001}}}"}, "count: must be less .* 5000"),
        (
            {"clusters/there.yaml": "x-a: &a {count: 3000, first_ip: 10.0.0.1}\ncluster: {node_pools: {a: *a, b: *a}}"},
            "more than 5000 nodes",
        ),
        (
            {"clusters/there.yaml": "extends: e0", **{f"e{n}": f"extends: [e{n + 1}, e{n + 1}]" for n in range(40)}}
            | {"e40": ""},
            "more than 1000 files",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(changed, files, message):
    with pytest.raises(SpecError, match=message):
        changed(files)


MARKS = b"\t|\n|\r|: |- |? |#|[|]|{|}|,|'|\"|\\|&a |*a|<<: |!!int |---\n|\0|\xff|\xef\xbb\xbf"
WORDS = b'| null no 0123 1.30 1e3 1.0e+999 0x_ 2024-13-45 = ~ ${var.x} ${secret.x} [] {} "\\0" "\\ud800"'
PIECES = st.sampled_from([*MARKS.split(b"|"), *WORDS.split(), b"0x" + b"f" * 5000, b"x" * 5000])


@settings(max_examples=300)
@given(st.binary(max_size=40) | st.lists(PIECES, max_size=12).map(b"".join))
def test_any_bytes_give_a_tree_or_a_placed_fault(data):
    try:
        assert all(document.line for document in reader.parse_all(data, "file"))
    except SpecError as error:
        assert all(fault.file == "file" and fault.line for fault in error.faults)


@settings(max_examples=120)
@given(st.sampled_from(list(FILES)), st.randoms(use_true_random=True), st.lists(PIECES, min_size=1, max_size=2))
def test_any_damage_gives_a_result_or_our_own_error(root, file, random, pieces):
    words = FILES[file].encode().replace(b"\n", b" \n").split(b" ")
    for piece in pieces:
        index = random.choice([index for index, word in enumerate(words) if word])
        words[index] = random.choice([piece, piece + b",", piece + b"}", words[index] + piece])
    write(root, FILES | {file: b" ".join(words)})
    try:
        assert meaning(root).spec.name
    except KubestrataError as error:
        assert str(error)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_keys_certificates_and_secrets_arrive_as_plain_text(root, tmp_path, monkeypatch, encoding):
    key = PEM.replace("CERTIFICATE", "PRIVATE KEY")
    write(tmp_path, {"id": saved(key, encoding, "\r\n"), "ca.pem": saved(PEM, encoding)})
    monkeypatch.setenv(KEY_VARIABLE, str(tmp_path / "id"))
    write_access(tmp_path, None, {}, Secrets("lab"))
    assert (tmp_path / "key").read_bytes() == key.encode()
    assert text.utf8_copy(tmp_path / "ca.pem", tmp_path).read_bytes() == PEM.encode()

    stored = {}
    stack = SimpleNamespace(set_secret=stored.__setitem__, settings_file=tmp_path)
    monkeypatch.setattr(Session, "stack", lambda self, layer: stack)
    write(root, FILES)
    CliRunner().invoke(cli, ["-C", str(root), "secret", "set", "prod", "tfc_token"], saved("é\nb\n", encoding, "\r\n"))
    assert stored == {"tfc_token": "é\nb\n"}


def test_a_hook_is_found_behind_a_byte_order_mark(tmp_path):
    job = "kind: Job\nmetadata:\n  annotations: {helm.sh/hook: pre-install}\n"
    write(tmp_path, {"templates/job.yaml": saved(job, "utf-8-sig", "\r\n")})
    assert has_pod_hooks(tmp_path)


def test_a_file_is_parsed_again_only_when_it_has_changed(tmp_path):
    write(tmp_path, {"a": "b: 1"})
    assert reader.read(tmp_path, "a") is reader.read(tmp_path, "a")
    write(tmp_path, {"a": "b: 2"})
    assert reader.read(tmp_path, "a").plain() == {"b": "2"}


@pytest.mark.parametrize("shape", benchmark.SHAPES)
def test_loading_makes_calls_in_proportion_to_the_file(tmp_path, shape):
    def calls(count):
        write(tmp_path, {"clusters/a.yaml": yaml.dump(benchmark.SHAPES[shape][0](count), Dumper=yaml.CSafeDumper)})
        with cProfile.Profile() as profile, suppress(SpecError):
            load(Project(tmp_path), "a")
        return pstats.Stats(profile).total_calls

    shutil.copytree(EXAMPLES / "charts", tmp_path / "charts")
    calls(1)  # builds the models
    assert calls(440) < 4.4 * calls(110)
