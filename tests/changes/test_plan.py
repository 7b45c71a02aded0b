"""What a plan shows."""

import json
import os
import pty
import subprocess

import pytest

from tests.apps.bench import Bench, deployment, thing

pytestmark = pytest.mark.engine

CHART = """
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  greeting: {{ .Values.greeting }}
  hash: {{ sha1sum .Values.password | quote }}
  kept: {{ dig "data" "kept" (randAlpha 12) (lookup "v1" "ConfigMap" .Release.Namespace "settings") }}
  app.ini: |
    greeting = {{ .Values.greeting }}
    database = postgres://app:{{ .Values.password }}@db
    session = {{ randAlphaNum 20 }}
    unchanged = yes
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {ca: {{ randAlphaNum 20 }}, fixed: same}
"""


def declare(bench, greeting="hello", *objects):
    values = {"greeting": greeting, "password": "${secret.password}"}
    release = {"chart": bench.chart("web", CHART), "namespace": "shown", "values": values}
    objects = [
        thing("ConfigMap", "conf", "shown", data={"greeting": greeting, "url": "db://${secret.password}@db"}),
        *objects,
    ]
    bench.declare(
        {
            "namespaces": {"shown": {}},
            "releases": {"web": release},
            "manifests": {"all": {"objects": objects, "wait": False}},
        }
    )


@pytest.fixture(scope="module")
def bench(tmp_path_factory, control_plane):
    bench = Bench.create(tmp_path_factory.mktemp("plan"), control_plane)
    bench.site.env["KUBESTRATA_SECRET_PASSWORD"] = "old-marker"
    declare(bench)
    bench.site.up()
    return bench


def test_values_are_shown_and_only_the_secret_ones_masked(bench, monkeypatch):
    monkeypatch.setitem(bench.site.env, "KUBESTRATA_SECRET_PASSWORD", "new-marker")
    declare(bench, "goodbye", thing("ConfigMap", "new", "shown", data={"a": "b"}))
    lines = "greeting = {}\ndatabase = postgres://app:[secret]@db\n{}\nunchanged = yes\n"
    assert {address: (each["action"], each["release"], each["diff"]) for address, each in bench.plan().items()} == {
        "configmap/shown/new": ("create", None, {"data.a": (None, "b")}),
        "configmap/shown/conf": (
            "update",
            None,
            {"data.greeting": ("hello", "goodbye"), "data.url": ("db://[secret]@db",) * 2},
        ),
        "release/shown/web": (
            "update",
            None,
            {"revision": (1, 2), "values.greeting": ("hello", "goodbye"), "values.password": ("[secret]",) * 2},
        ),
        "configmap/shown/settings": (
            "update",
            "release/shown/web",
            {
                "data.greeting": ("hello", "goodbye"),
                "data.hash": ("[secret]", "[secret]"),
                "data.app.ini": (lines.format("hello", "[secret]"), lines.format("goodbye", "[generated anew]")),
            },
        ),
        "secret/shown/keys": ("update", "release/shown/web", {"data.ca": ("[secret]", "[generated anew]")}),
    }
    text, markdown = (bench.site.run("plan", "--only", "apps", "--format", form) for form in ("text", "markdown"))
    assert "  ~ update release/shown/web\n      ? Unknown: its chart looks at the cluster, which gains" in text.stdout
    assert "      ~ update secret/shown/keys\n          ~ data.ca: [secret] → [generated anew]\n" in text.stdout
    assert "generates 2 values anew, as on each upgrade: " in text.stderr
    assert "<details><summary><code>~ update release/shown/web</code></summary>" in markdown.stdout
    assert "marker" not in text.output + markdown.output + bench.pulumi("preview", "--diff")


def test_drift_hides_what_came_of_the_secret_and_no_more(bench):
    declare(bench)
    before = {key: bench.get("configmap/shown/settings")["data"][key] for key in ("greeting", "hash")}
    bench.kubectl(
        "patch", "configmap", "-n", "shown", "settings", "-p", json.dumps({"data": dict.fromkeys(before, "x")})
    )
    assert bench.plan()["configmap/shown/settings"]["diff"] == {
        "data.greeting": ("x", "hello"),
        "data.hash": ("[secret]", "[secret]"),
    }
    bench.kubectl("patch", "configmap", "-n", "shown", "settings", "-p", json.dumps({"data": before}))


def test_what_the_server_rejects_fails_the_plan_with_the_file(bench):
    misspelt, wrong = deployment("web", "shown", 1), deployment("web", "not-yet", -1)
    misspelt["spec"]["replica"] = 2
    bench.site.write("objects.yaml", f"# first\n{json.dumps(misspelt)}\n")
    bench.declare(
        {
            "namespaces": {"shown": {}, "not-yet": {}},
            "manifests": {"all": {"objects": [wrong], "files": ["objects.yaml"]}},
        }
    )
    said = bench.refusal()
    assert "objects.yaml:2: deployment/shown/web: " in said
    assert ".spec.replica: field not declared in schema" in said
    assert (
        'apps.manifests.all.objects[0]: deployment/not-yet/web: Deployment.apps "web" is invalid: spec.replicas' in said
    )


def test_long_output_folds_and_a_terminal_gets_colour(bench):
    fence = "``` </details> \x1b[31m"
    declare(
        bench,
        "hello",
        *(thing("ConfigMap", f"long-{n}", "shown", data={"text": f"{fence}\n" * 300}) for n in range(40)),
    )
    folded, full, markdown = (
        bench.site.run("plan", "--only", "apps", *more).stdout for more in ((), ["--full"], ["--format=markdown"])
    )
    assert (folded.count("which `plan --full` shows"), full.count("</details>"), "\x1b" in full) == (40, 12_000, False)
    assert len(markdown) < 65_536
    assert markdown.count("````diff") == markdown.count("\n````\n") > 0

    declare(bench, "coloured")
    ours, theirs = pty.openpty()
    subprocess.run(
        bench.site.argv("plan", "--only", "apps"),
        cwd=bench.site.root,
        env=bench.site.environment,
        stdout=theirs,
        check=True,
    )
    assert b"\x1b[33m~ update configmap/shown/conf" in os.read(ours, 65536)
