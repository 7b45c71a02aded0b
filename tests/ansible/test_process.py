"""Pauses, with real Ansible on this machine's Python."""

import os
import sys
import time
from pathlib import Path

import pytest
import yaml

from kubestrata.ansible import accelerator
from kubestrata.ansible.process import Played, play
from kubestrata.base.errors import KubestrataError


def run(folder, pause):
    def note(name):
        return {"name": name, "raw": f"echo {name} {{{{ inventory_hostname }}}} >> {folder}/notes"}

    tasks = [note("drain"), note("then uncordon it") | {"when": "inventory_hostname == 'a'"}]
    (folder / "play.yml").write_text(
        yaml.safe_dump([{"hosts": "all", "serial": 1, "gather_facts": False, "connection": "local", "tasks": tasks}])
    )
    argv = [str(Path(sys.executable).with_name("ansible-playbook")), "-i", "a,b", "play.yml"]
    env = os.environ | accelerator.environment(folder) | {"LC_ALL": "C.UTF-8", "ANSIBLE_HOME": str(folder / "home")}
    played = Played("play.yml", folder / "log")
    return play(argv, played, cwd=folder, env=env, hidden=(), progress=str, pauses={"uncordon": pause})


def test_a_task_starts_only_after_its_pause_which_a_skipped_task_has_too(tmp_path):
    def pause(host):
        time.sleep(1)  # long enough for a task that did not wait
        with (tmp_path / "notes").open("a") as notes:
            notes.write(f"paused {host}\n")

    run(tmp_path, pause).require(["a", "b"])
    notes = (tmp_path / "notes").read_text().splitlines()
    assert notes == ["drain a", "paused a", "then uncordon it a", "drain b", "paused b"]


def test_an_error_in_a_pause_ends_the_playbook(tmp_path):
    def pause(host):
        raise KubestrataError(f"{host} has not come back")

    with pytest.raises(KubestrataError, match="a has not come back"):
        run(tmp_path, pause)
    assert (tmp_path / "notes").read_text() == "drain a\n"
