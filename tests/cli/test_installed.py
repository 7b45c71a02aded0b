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


def install(package, source, venv, *flags):
    """Returns the installed files of the package, with their contents."""
    uv = find_uv_bin()
    run(uv, "venv", "--quiet", "--python", sys.executable, venv)
    flags += ("--python", venv / "bin/python", "--constraint", source / "requirements.lock")
    run(uv, "pip", "install", "--quiet", *flags, package)
    (folder,) = venv.glob("lib/*/site-packages/kubestrata")
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_git_installs_the_same_as_the_wheel_and_the_demo_runs(source, tmp_path):
    venv, dist = tmp_path / "venv", tmp_path / "dist"
    run(find_uv_bin(), "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", dist, source)
    (wheel,) = dist.glob("*.whl")
    packed = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}
    assert packed == {"kubestrata"}
    from_git = install(f"git+{source.as_uri()}", source, tmp_path / "from-git", "--no-deps")
    assert install(wheel, source, venv) == from_git
    shutil.rmtree(source)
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
