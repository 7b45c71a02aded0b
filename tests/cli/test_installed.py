"""Installed outside the checkout, the demo runs, plain `pulumi` works, and so do the library's examples."""

import json
import shutil
import subprocess
import zipfile

import psutil
import pytest

from kubestrata.kube.client import Kube
from tests.apps.bench import claim
from tests.support.plain import Plain, examples
from tests.support.project import Site
from tests.support.wheel import Wheel, run

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Wheel.build(tmp_path_factory.mktemp("built"))


def test_git_installs_the_same_as_the_wheel(built, tmp_path):
    names = zipfile.ZipFile(built.file).namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"kubestrata"}
    assert "kubestrata/py.typed" in names
    assert built.install(f"git+{built.source.as_uri()}", tmp_path / "from-git", "--no-deps") == built.files


def test_the_demo_runs_and_leaves_nothing_running(built, tmp_path):
    venv = built.venv
    # The other tests take the maker's command plugin where it is installed.
    own = {"XDG_STATE_HOME": str(tmp_path / "state"), "PYTHONPATH": "", "KUBESTRATA_COMMAND_PLUGIN": "builtin"}
    env = Site(tmp_path, own).environment
    shown = run(venv / "bin/kubestrata", "demo", "played", cwd=tmp_path, env=env)
    assert "deployment/team-a/hello in release/team-a/hello: spec.replicas is 5, declared 2" in shown
    assert "~ update namespace/team-a" in shown
    assert "~ update file/inventory.ini" in shown
    assert shown.partition("The plan is clean")[2].count("No changes.") == 1
    assert "-sandbox.log" in str(*(tmp_path / "played/.kubestrata/sandbox/logs").iterdir())
    assert [
        each.info for each in psutil.process_iter(["name", "cwd"]) if str(tmp_path) in (each.info["cwd"] or "")
    ] == []


def test_a_new_project_needs_only_pulumi_install_and_a_login(built, tmp_path):
    user = Plain.at(tmp_path / "new")
    run(built.venv / "bin/kubestrata", "init", user.root, "--no-workflow")
    run(built.venv / "bin/kubestrata", "env", cwd=user.root, env=Site(user.root).environment)  # stands in for venv/
    shutil.rmtree(user.root / ".kubestrata")
    user.env |= {"PIP_CONSTRAINT": str(built.constraints), "PIP_NO_COMPILE": "0"}  # to pip, 0 turns compiling off
    user.pulumi("install")
    assert list(user.root.glob("venv/lib/*/site-packages/kubestrata/components"))
    try:
        for layer in ("cluster", "apps"):
            user.pulumi("stack", "init", f"sandbox-{layer}")
            user.apply()
        user.pulumi("refresh", "--yes", "--skip-preview")
        user.is_quiet()
        user.pulumi("destroy", "--yes", "--skip-preview", "--run-program")
        assert user.resources("sandbox-apps") == {}
    finally:
        user.pulumi("destroy", "--yes", "--skip-preview", "-s", "sandbox-cluster")


def test_the_example_of_apps_under_the_automation_api(built, bench, tmp_path):
    user = Plain.program(tmp_path / "theirs", examples()[0], built.venv)
    user.set_secret("kubeconfig", bench.plane.kubeconfig)
    user.set_secret("password", "marker-of-a-secret")
    script = "import pulumi.automation as a, json; s = a.select_stack('dev', work_dir='.'); s.%s"
    show = "up(); print(json.dumps(s.outputs()['addresses'].value))"
    addresses = json.loads(run(built.venv / "bin/python", "-c", script % show, cwd=user.root, env=user.environment))
    assert {"release/team-a/hello", "rolebinding/team-a/readers"} <= set(addresses)
    assert bench.secret("team-a", "db") == {"password": "marker-of-a-secret"}
    user.is_quiet()
    bench.create_by_hand(claim("data", "team-a"))
    argv = [built.venv / "bin/python", "-c", script % "destroy(run_program=True)"]
    refused = subprocess.run(argv, cwd=user.root, env=user.environment, capture_output=True, text=True)
    assert "persistentvolumeclaim/team-a/data" in refused.stderr
    assert "hello" in bench.releases()


def test_the_example_of_a_cluster_and_its_apps(built, tmp_path):
    user = Plain.program(tmp_path / "theirs", examples()[1], built.venv)
    try:
        assert "apps:release/team-a/hello" in user.pulumi("up", "--yes").partition("Updating")[0]
        kubeconfig = user.pulumi("stack", "output", "--json", "--show-secrets")["kubeconfig"]
        with Kube(kubeconfig) as kube:
            assert kube.get("/apis/apps/v1/namespaces/team-a/deployments/hello")["spec"]["replicas"] == 2
        user.is_quiet()
    finally:
        user.pulumi("destroy", "--yes", "--skip-preview", "--run-program")
    assert user.resources() == {}
