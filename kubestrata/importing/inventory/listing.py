"""An inventory as Ansible read it, in plain data."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubestrata.base.errors import KubestrataError

OLD_NAMES = {
    "kube-master": "kube_control_plane",
    "kube-node": "kube_node",
    "calico-rr": "calico_rr",
    "k8s-cluster": "k8s_cluster",
}
VAULTED = "\0vaulted"


@dataclass(frozen=True)
class Listed:
    """A host or a group."""

    inline: dict[str, Any]
    """Its variables in the inventory file."""
    files: dict[str, Any]
    """Its variables in `group_vars` or `host_vars`."""
    inside: list[str]
    """The groups that it is in, at any depth."""
    hosts: list[str]


@dataclass(frozen=True)
class Listing:
    hosts: dict[str, Listed]
    groups: dict[str, Listed]
    """In Ansible's order of precedence, lowest first."""
    left: list[tuple[str, str]]

    def group_variables(self, names: Iterable[str]) -> dict[str, Any]:
        wanted = set(names)
        groups = [group for name, group in self.groups.items() if name in wanted]
        layers = [*(group.inline for group in groups), *(group.files for group in groups)]
        return {name: value for layer in layers for name, value in layer.items()}

    def variables(self, host: str) -> dict[str, Any]:
        entry = self.hosts[host]
        return self.group_variables(["all", *entry.inside]) | entry.inline | entry.files


def listing_of(path: Path) -> Listing:
    """Has Ansible read the inventory, in an empty folder with no settings, so no ansible.cfg or plugin interferes."""
    if not path.is_dir() and not path.is_file():
        raise KubestrataError(f"{path} is not there. Name the inventory's file or folder, as after Ansible's -i.")
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "ansible.cfg").touch()
        env = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "_ANSIBLE_"))}
        env |= {"ANSIBLE_CONFIG": f"{empty}/ansible.cfg", "ANSIBLE_HOME": empty}
        argv = [sys.executable, "-P", "-m", "kubestrata.importing.inventory.files", str(path.absolute())]
        done = subprocess.run(argv, cwd=empty, env=env, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise KubestrataError(f"Ansible could not read {path}: {''.join(done.stderr.strip().splitlines()[-1:])}")
    answer = json.loads(done.stdout)
    if "error" in answer:
        raise KubestrataError(answer["error"])
    hosts, groups = ({name: Listed(**entry) for name, entry in answer[key].items()} for key in ("hosts", "groups"))
    return Listing(hosts, groups, [(what, why) for what, why in answer["left"]])
