"""Renders the Ansible inventory. No file holds a secret: each is looked up in the runner's environment."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import yaml

from kubestrata.base.layout import TEMPLATES
from kubestrata.base.secrets import variable
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.spec.kubespray.variables import ROLE_GROUPS
from kubestrata.spec.strings import fill_secrets

HOSTS = "inventory.ini"
EXTRA_VARS = "extra_vars.json"


def _with_lookups(values: Mapping[str, Any]) -> Any:
    return fill_secrets(values, lambda key: f"{{{{ lookup('ansible.builtin.env', '{variable(key)}') }}}}")


def _variables(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(_with_lookups(values), sort_keys=False, allow_unicode=True, width=2**20) if values else ""


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), undefined=jinja2.StrictUndefined, trim_blocks=True, auto_reload=False
    )
    templates.filters["variables"] = _variables
    return templates


def render(state: ClusterState, members: Sequence[Member]) -> dict[str, str]:
    """Returns the text of each inventory file, keyed by its path in the inventory folder."""

    def text(template: str, **values: Any) -> str:
        return _templates().get_template(f"{template}.j2").render(state=state, **values).rstrip() + "\n"

    groups = {group: [member.name for member in members if role in member.roles] for role, group in ROLE_GROUPS.items()}
    groups["standalone"] = [member.name for member in members if not member.roles]
    files = {HOSTS: text(HOSTS, members=members, groups=groups)}
    files |= {f"host_vars/{member.name}.yml": text("host_vars.yml", member=member) for member in members}
    if state.version:
        # In `all`, because a host that runs only etcd picks its etcd version by kube_version.
        files |= {f"group_vars/all/{name}": text(name) for name in ("cluster.yml", "version.yml")}
    files |= {f"group_vars/{group}/user.yml": text("user.yml", values=own) for group, own in state.group_vars.items()}
    if state.extra_vars:
        files[EXTRA_VARS] = json.dumps(_with_lookups(state.extra_vars), indent=2, ensure_ascii=False) + "\n"
    return files


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
