"""Installed outside the checkout, the demo runs and leaves nothing running."""

import shutil
import subprocess
import sys
import zipfile

import psutil
import pytest
from uv import find_uv_bin

from kubestrata.base.layout import PROGRAM
from tests.support.project import Site

pytestmark = pytest.mark.engine


def run(*argv, **options):
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture
def source(tmp_path):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=PROGRAM).splitlines():
        if (PROGRAM / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROGRAM / name, tmp_path / "source" / name)
    git = ["git", "-C", tmp_path / "source", "-c", "user.name=test", "-c", "user.email=test@example.net"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        run(*git, *command)
    return tmp_path / "source"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs(source, tmp_path, origin):
    uv, venv, package = find_uv_bin(), tmp_path / "venv", f"git+{source.as_uri()}"
    if origin == "wheel":
        run(uv, "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", tmp_path / "dist", source)
        (package,) = (tmp_path / "dist").glob("*.whl")
        assert {name.split("/")[0] for name in zipfile.ZipFile(package).namelist() if "dist-info" not in name} == {
            "kubestrata"
        }
    run(uv, "venv", "--quiet", "--python", sys.executable, venv)
    run(
        uv,
        "pip",
        "install",
        "--quiet",
        "--python",
        venv / "bin/python",
        "--constraint",
        source / "requirements.lock",
        package,
    )
    shutil.rmtree(source)
    # One of the two runs on our own command plugin, whether or not the maker's is installed.
    plugin = {"KUBESTRATA_COMMAND_PLUGIN": "builtin"} if origin == "git" else {}
    env = Site(tmp_path, {"XDG_STATE_HOME": str(tmp_path / "state"), "PYTHONPATH": "", **plugin}).environment
    shown = run(venv / "bin/kubestrata", "demo", "played", cwd=tmp_path, env=env)
    assert "deployment/team-a/hello in release/team-a/hello: spec.replicas is 5, declared 2" in shown
    assert "~ update namespace/team-a" in shown
    assert "~ update file/inventory.ini" in shown
    assert shown.partition("The plan is clean")[2].count("No changes.") == 1
    assert "-sandbox.log" in str(*(tmp_path / "played/.kubestrata/sandbox/logs").iterdir())
    assert [
        each.info for each in psutil.process_iter(["name", "cwd"]) if str(tmp_path) in (each.info["cwd"] or "")
    ] == []
