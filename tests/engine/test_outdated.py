import json
import subprocess
from dataclasses import astuple

import pytest

from kubestrata.engine.outdated import steps
from tests.apps.repositories import Repositories
from tests.runner.recording import write_checkout

PUBLISHED = ["2.27.0", "2.29.0", "2.29.1", "2.30.0", "2.31.0"]


@pytest.mark.parametrize(
    ("release", "version", "installable", "expected"),
    [
        ("2.31.0", "1.35.4", ["1.35.4", "1.34.3"], []),
        ("2.31.0", "1.33.4", ["1.35.4", "1.34.10", "1.34.9"], [("Kubernetes", "1.33.4", "1.34.10", "1.35.4", "")]),
        (
            "2.29.0",
            "1.31.2",
            ["1.33.5", "1.32.1"],
            [
                ("kubespray", "2.29.0", "2.29.1", "2.31.0", "2.30.0 needs Kubernetes 1.32 first"),
                ("Kubernetes", "1.31.2", "1.32.1", "1.35", "needs kubespray 2.31.0"),
            ],
        ),
        (
            "2.29.1",
            "1.33.7",
            ["1.33.7"],
            [
                ("kubespray", "2.29.1", "2.30.0", "2.31.0", ""),
                ("Kubernetes", "1.33.7", None, "1.35", "needs kubespray 2.31.0"),
            ],
        ),
    ],
)
def test_the_next_step_is_one_that_up_allows(release, version, installable, expected):
    assert list(map(astuple, steps(release, PUBLISHED, version, installable))) == expected


def test_the_command_asks_helm_and_git_and_one_failure_hides_no_other_answer(site, tmp_path):
    write_checkout(checkout := tmp_path / "kubespray", tmp_path)
    for tag in ("v2.31.1", "v2.40.0", "v2.32.0-rc1"):
        subprocess.run(["git", "-C", checkout, "tag", tag], check=True)
    with Repositories("reader", "password-marker") as server:
        for version in ("1.2.0", "1.9.0", "1.10.0", "2.0.0", "3.0.0-rc.1"):
            server.publish("probe", "web", version)
        login = {"username": "reader", "password": "${secret.login}"}
        public = {"repository": f"http://{server.host}/public", "chart": "web", "namespace": "a"}
        releases = {
            "old": public | {"version": "1.2.0"},
            "new": public | {"version": "2.0.0"},
            "oci": public
            | login
            | {"repository": f"oci://{server.host}/charts", "plain_http": True, "version": "1.10.0"},
            "gone": public | {"chart": "gone", "version": "1.0.0"},
        }
        cluster = {"kubernetes_version": "1.33.4", "kubespray": {"version": "2.31.0", "repository": str(checkout)}}
        cluster["nodes"] = {"a": {"roles": ["control-plane", "etcd", "worker"], "ip": "192.0.2.1"}}
        site.write("clusters/lab.yaml", {"cluster": cluster, "apps": {"releases": releases}})
        site.env["KUBESTRATA_SECRET_LOGIN"] = "password-marker"
        report = json.loads(site.run("outdated", "--json", code=1).stdout)
        server.shutdown()
    assert [list(each.values())[:4] for each in report["newer"]] == [
        ["kubespray", "2.31.0", "2.31.1", "2.40.0"],
        ["Kubernetes", "1.33.4", "1.34.3", "1.35.4"],
        ["release/a/old", "1.2.0", "1.10.0", "2.0.0"],
        ["release/a/oci", "1.10.0", None, "2.0.0"],
    ]
    assert [each.partition(":")[0] for each in report["errors"]] == ["release/a/gone"]


def test_it_says_when_it_has_not_looked_at_kubernetes(site):
    site.copy_examples("clusters/sandbox.yaml", "charts/hello")
    (note,) = json.loads(site.run("outdated", "--json").stdout)["notes"]
    assert note.startswith("Kubernetes was not looked at")
    assert site.run("outdated").stderr == f"note: {note}\n"
