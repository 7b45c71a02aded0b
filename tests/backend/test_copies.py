"""The copy of the state outside the project. tests/backups/test_story.py has it under the real engine."""

import json
import shutil

import pytest

from kubestrata.backend import copies
from kubestrata.base.errors import KubestrataError
from kubestrata.spec.project import Project

STATE = ".kubestrata/.pulumi/stacks/site/lab-cluster.json"
SETTINGS, PASSPHRASE = "Pulumi.lab-cluster.yaml", ".kubestrata/passphrase.txt"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def state(record_id, generation=1):
    record = {"urn": "urn:pulumi:lab-cluster::site::pulumi:index:Stash::record", "id": record_id, "n": generation}
    return json.dumps({"checkpoint": {"latest": {"resources": [record] if record_id else []}}})


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    copies.keep(Project(root))
    return Project(root)


def applied(root, salt="one", **more):
    return write(root, {SETTINGS: f"encryptionsalt: v1:{salt}\n", STATE: state(salt), PASSPHRASE: salt} | more)


def test_a_new_clone_gets_its_own_stack_and_the_latest_backup_once_the_checkout_is_gone(tmp_path):
    backups = [f".kubestrata/lab/backups/lab-2026010{day}T000000Z-aaaaaaaa.zip" for day in (1, 2)]
    old = applied(tmp_path / "old", **{backups[0]: "first"})
    write(old.root, {STATE: state("one", 22), backups[1]: "second"})
    applied(tmp_path / "namesake", "two")
    clone = write(tmp_path / "clone", {SETTINGS: "\N{BYTE ORDER MARK}encryptionsalt: v1:one\r\n"})
    with pytest.raises(KubestrataError, match=f"not lost. The state is in {old.root}"):
        list(copies.recover(clone))
    shutil.rmtree(old.root)
    ((_, files),) = copies.recover(clone)
    assert {str(file): (clone.root / file).read_text() for file in files} == {
        STATE: state("one", 22),
        PASSPHRASE: "one",
        backups[1]: "second",
    }


def test_nothing_that_the_project_has_is_overwritten(tmp_path):
    project = applied(tmp_path / "site")
    (project.root / STATE).write_text(state("one", 22))
    (project.root / PASSPHRASE).unlink()
    assert [str(file) for _, files in copies.recover(project) for file in files] == [PASSPHRASE]
    assert (project.root / STATE).read_text() == state("one", 22)


def test_an_empty_state_or_a_new_passphrase_does_not_wipe_out_the_only_copy(tmp_path, home):
    write(applied(tmp_path / "site").root, {STATE: state(None), PASSPHRASE: "another"})
    assert sorted(file.read_text() for file in home.rglob("*.old")) == ["one", state("one")]


@pytest.mark.parametrize(
    ("last", "left", "is_known"), [("one", {}, True), (None, {}, False), ("one", {f"{STATE}.bak": ""}, False)]
)
def test_with_its_settings_gone_too_a_stack_is_known_unless_it_was_destroyed_or_removed(tmp_path, last, left, is_known):
    root = applied(tmp_path / "site", **{STATE: state(last)}).root
    shutil.rmtree(root)
    assert bool(copies.for_project(write(root, left))) == is_known


def test_a_home_that_cannot_be_written_stops_no_command(tmp_path, home, capsys):
    home.touch()
    applied(tmp_path / "site")
    assert "warning: no copy of the state is kept" in capsys.readouterr().err
