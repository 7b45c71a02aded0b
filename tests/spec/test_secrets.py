"""Where secrets come from: files of the real sops, and commands. And what only looks like a secret."""

import base64
import json

import pytest
import yaml

from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.spec.load import load
from kubestrata.spec.project import Project
from kubestrata.spec.strings import fill_secrets, literal
from tests.apps.bench import thing
from tests.support.sops import Sops

VALUES = """\
# a remark
db: {password: "pass: marker ${var.x}", port: 5432, share: 0.5, tls: true}
odd: {pin: "0123", word: "no", none: null, empty: ""}
hosts:
  # a remark in a list
  - one.example.net
  - {name: two}
motd: |
  Grüß
  dich
"""
ONLY_DATA = "--encrypted-regex=^(data|stringData)$"


@pytest.fixture
def sops(tmp_path, monkeypatch):
    sops = Sops(tmp_path)
    for name, value in sops.environment.items():
        monkeypatch.setenv(name, value)
    return sops


def spec_of(site, apps=None, **more):
    site.copy_examples("charts/hello")
    site.write("clusters/lab.yaml", {"cluster": {"kubeconfig": "${secret.k}"}, "apps": apps or {}, **more})
    return load(Project(site.root), "lab")


def release(**keys):
    return {"releases": {"a": {"chart": "./charts/hello", "namespace": "a", **keys}}}


def values_of(site, file):
    spec = spec_of(site, release(values_files=[file]))
    return fill_secrets(spec.declared.releases["release/a/a"].values, spec.secrets().require)


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16", "crlf", "json", "partly"])
def test_an_encrypted_file_gives_the_values_of_the_plain_one(site, sops, saved):
    plain = yaml.safe_load(VALUES.replace(" ${var.x}", "") if saved == "partly" else VALUES)
    text = {"json": json.dumps(plain), "partly": yaml.safe_dump(plain)}.get(saved, VALUES)
    options = ["--encrypted-regex=^(port|hosts)$"] if saved == "partly" else []
    file = sops.encrypt(site.write(f"values.{'json' if saved == 'json' else 'yaml'}", text), *options)
    file.write_text(file.read_text(), saved if "utf" in saved else None, newline="\r\n" if saved == "crlf" else None)
    assert json.dumps(values_of(site, file.name), sort_keys=True) == json.dumps(plain, sort_keys=True)


def test_loading_needs_no_key_and_using_says_what_is_missing(site, sops, monkeypatch):
    file = sops.encrypt(site.write("values.yaml", {"a": "marker", "b_unencrypted": "plain"}))
    text = file.read_text()
    file.write_text(text.replace("plain", "edited"))
    with pytest.raises(KubestrataError, match="was changed without sops") as caught:
        values_of(site, "values.yaml")
    assert "marker" not in str(caught.value)
    file.write_text(text.replace("lastmodified: ", "lastmodified: soon #"))
    with pytest.raises(KubestrataError, match=r"sops cannot read values\.yaml.*parsing time"):
        values_of(site, "values.yaml")
    file.write_text(text)
    for name, message in (("SOPS_AGE_KEY_FILE", "Give sops its key"), ("PATH", "no sops on PATH")):
        monkeypatch.setenv(name, "/nowhere")
        assert "ENC[" not in str(spec_of(site, release(values_files=["values.yaml"])).declared.releases)
        with pytest.raises(KubestrataError, match=message):
            values_of(site, "values.yaml")


def test_a_manifest_is_decrypted_document_by_document(site, sops):
    bodies = [thing("Secret", name, "a", stringData={"port": port}) for name, port in (("one", 1), ("two", 2))]
    sops.encrypt(site.write("both.yaml", yaml.safe_dump_all(bodies)), ONLY_DATA)
    theirs = sops.encrypt(site.write("theirs.yaml", thing("SopsSecret", "x", "a", "a.net/v1", data="b")), ONLY_DATA)
    spec = spec_of(site, {"manifests": {"all": {"files": ["both.yaml", "theirs.yaml"]}}})
    one, two, other = (fill_secrets(each.body, spec.secrets().require) for each in spec.declared.objects.values())
    assert [one, two] == [each | {"stringData": {"port": str(n)}} for n, each in enumerate(bodies, 1)]
    assert other["data"] == yaml.safe_load(theirs.read_text())["data"]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ({"extends": ["part.yaml"]}, "sops: unknown key"),
        ({"apps": {"manifests": {"a": {"files": ["whole.yaml"]}}}}, "has its name encrypted"),
        ({"apps": {"manifests": {"a": {"kustomize": ["listed"]}}}}, "kustomize cannot read"),
        ({"apps": {"manifests": {"a": {"kustomize": ["generated"]}}}}, "kustomize cannot read"),
        ({"apps": release(chart="./own")}, "Move them to values_files"),
        ({"apps": release(values={"a": "ENC[AES256_GCM,data:AA==,type:str]"})}, "would be used as it is"),
        ({"cluster": {"kubespray": {"group_vars": "group_vars"}}}, "would be used as it is"),
        ({"secrets": {"files": ["own/Chart.yaml"]}}, "sops encrypt"),
    ],
)
def test_an_encrypted_file_is_never_used_as_it_is(site, sops, use, message):
    text = sops.encrypt(site.write("part.yaml", {"vars": {"a": "b"}})).read_text()
    for name in ("own/values.yaml", "group_vars/all.yml", "generated/a.yaml"):
        site.write(name, text)
    site.write("own/Chart.yaml", {"name": "own"})
    sops.encrypt(site.write("whole.yaml", thing("Secret", "a", stringData={"a": "b"})))
    sops.encrypt(site.write("listed/a.yaml", thing("Secret", "a", stringData={"a": "b"})), ONLY_DATA)
    site.write("listed/kustomization.yaml", {"resources": ["a.yaml"]})
    site.write("generated/kustomization.yaml", {"secretGenerator": [{"name": "a", "files": ["a.yaml"]}]})
    with pytest.raises(SpecError, match=message):
        spec_of(site, **use)


def test_the_stack_wins_then_the_variable_then_the_file_or_the_command(site, sops, monkeypatch):
    sops.encrypt(site.write("secrets.yaml", {"a": "file", "b": "file", "db": {"port": 5432}}))
    commands = {"c": "printf '%s\\n' 'two words; $HOME'", "d": ["sh", "-c", "echo ran >> runs; echo once"]}
    secrets = spec_of(site, secrets={"files": ["secrets.yaml"], "commands": commands}).secrets({"a": "stack"})
    assert not (site.root / "runs").exists()
    for key in "AB":
        monkeypatch.setenv(f"KUBESTRATA_SECRET_{key}", "variable")
    found = list(map(secrets.get, ["a", "b", "db_port", "c", "d", "d", "e"]))
    assert found == ["stack", "variable", "5432", "two words; $HOME", "once", "once", None]
    assert (site.root / "runs").read_text() == "ran\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pass show a | head -1", "For a shell"),
        ("echo 'a", "quote that does not end"),
        ("echo ${secret.b}", "cannot hold a secret"),
        ("no-such-program", "cannot be started"),
        ("true", "printed nothing"),
        ("sh -c 'echo marker; exit 3'", "sh exited with 3. Try it by hand, or export KUBESTRATA_SECRET_A."),
    ],
)
def test_a_command_that_gives_no_secret_is_an_error(site, command, message):
    with pytest.raises(KubestrataError, match=message):
        spec_of(site, secrets={"commands": {"a": command}}).secrets().get("a")


def value_of(site, text, **more):
    return spec_of(site, release(values={"a": text}), **more).declared.releases["release/a/a"].values["a"]


@pytest.mark.parametrize(
    "text",
    [
        *("${secrets.token}", "${secret:token}", "${ secret.token }", "${Secret.token}", "${SECRET.TOKEN}"),
        *("${secret.db.password}", "${secret.}", "${secret.token", "${{ secrets.TOKEN }}", "a:${secrets.b}@c"),
    ],
)
def test_a_near_miss_is_refused_unless_it_is_escaped(site, text):
    with pytest.raises(SpecError, match=r"clusters/lab.yaml:\d+: apps.releases.a.values.a: .* is no secret"):
        value_of(site, text)
    assert value_of(site, literal(text)) == text


@pytest.mark.parametrize("text", ["$secret.token", "$(secret.token)", "{secret.token}", "{{ secret.token }}"])
def test_a_near_miss_that_stands_alone_is_refused_unless_it_comes_from_vars(site, text):
    with pytest.raises(SpecError, match="is no secret"):
        value_of(site, text)
    assert value_of(site, "${var.x}", vars={"x": text}) == text


@pytest.mark.parametrize(
    "text", ["${SECRET}", "${SECRET_KEY}", "${secret:-none}", "${secret:0:4}", "{{ $secret.data.a }}", "$secret:key"]
)
def test_the_text_of_other_languages_stays_text(site, text):
    assert value_of(site, text) == text


def test_a_secrets_key_may_be_made_of_variables(site):
    assert value_of(site, "${secret.${cluster.name}_token}") == "${secret.lab_token}"


def test_a_key_cannot_be_a_secret(site):
    with pytest.raises(SpecError, match="a key cannot hold a secret"):
        value_of(site, {"${secret.a}": 1})


@pytest.mark.engine
def test_what_is_decrypted_reaches_the_cluster_and_shows_nowhere(bench, tmp_path):
    def encrypt(password):
        sops.encrypt(bench.site.write("values.yaml", {"password": password, "port": 54321, "tls": True}))

    site, sops = bench.site, Sops(tmp_path)
    site.env |= sops.environment
    encrypt("first-marker")
    sops.encrypt(site.write("secrets.yaml", {"kubeconfig": bench.plane.kubeconfig}))
    (tmp_path / "vault").write_text("command-marker")
    sources = {"files": ["secrets.yaml"], "commands": {"token": ["sh", "-c", "echo >> ../runs; cat ../vault"]}}
    apps = {
        "namespaces": {"sealed": {"secrets": {"login": {"token": "${secret.token}", "more": "${secret.more}"}}}},
        "releases": {"probe": {"chart": "./charts/probe", "namespace": "sealed", "values_files": ["values.yaml"]}},
    }
    site.write(
        "clusters/lab.yaml", {"cluster": {"kubeconfig": "${secret.kubeconfig}"}, "secrets": sources, "apps": apps}
    )
    assert "more        lab-apps     nowhere" in site.run("secret", "list").stdout
    site.run("secret", "set", "more", stdin="stored-marker")
    said = site.run("up", stdin="y\n").output
    assert (tmp_path / "runs").read_text() == "\n"
    assert bench.secret("sealed", "login") == {"token": "command-marker", "more": "stored-marker"}
    assert bench.values("sealed", "probe").items() >= {"password": "first-marker", "port": 54321, "tls": True}.items()
    assert "values.tls: [secret]" in said

    encrypt("second-marker")
    said += site.run("plan", "--full", "--out", "plan").output + bench.pulumi("up", "--yes", "--skip-preview", "--diff")
    assert (bench.values("sealed", "probe")["password"], bench.changes()) == ("second-marker", {})
    for marker in ("first-marker", "second-marker", "command-marker", "54321"):
        assert marker not in said and base64.b64encode(marker.encode()).decode() not in said
        assert marker == "54321" or bench.files_with(marker) == []

    assert [line.split(maxsplit=2) for line in site.run("secret", "list").stdout.splitlines()[1:]] == [
        ["kubeconfig", "lab-cluster", "secrets.yaml"],
        ["more", "lab-apps", "Pulumi.lab-apps.yaml"],
        ["(all)", "lab-apps", "values.yaml"],
        ["token", "lab-apps", "the command sh"],
    ]
    assert "still uses more" in site.run("secret", "rm", "more", code=1).stderr
    assert "has stored no secret token" in site.run("secret", "rm", "token", code=1).stderr
    site.env["KUBESTRATA_SECRET_MORE"] = "stored-marker"
    site.run("secret", "rm", "lab", "more")
    assert ("secure" in (site.root / "Pulumi.lab-apps.yaml").read_text(), bench.changes()) == (False, {})
