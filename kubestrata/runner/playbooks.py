"""Runs playbooks against a cluster's machines."""

import datetime
import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from kubestrata.ansible import accelerator, process
from kubestrata.ansible.process import Pauses, Played
from kubestrata.base import guardian
from kubestrata.base.data import map_leaves
from kubestrata.base.errors import KeyPath
from kubestrata.base.layout import PACKAGE
from kubestrata.base.secrets import Secrets, variable
from kubestrata.hosts.ssh import BASTION, KEY_VARIABLE, Target, write_access
from kubestrata.kubespray import inventory
from kubestrata.kubespray.checkout import Checkout
from kubestrata.kubespray.venv import ansible_for
from kubestrata.lifecycle.sequence import REMOVE, RESET
from kubestrata.lifecycle.state import Member
from kubestrata.runner.job import Job, ssh_target
from kubestrata.spec.project import Project

_OURS = PACKAGE / "ansible" / "playbooks"
_WIPING_ROLES = PACKAGE / "ansible" / "wiping"
# Any other inherited ANSIBLE_* variable would outrank kubespray's ansible.cfg, or print secrets.
_INHERITED = ("ANSIBLE_BECOME_PASS", "ANSIBLE_VAULT_", "ANSIBLE_FORKS")
_WITHHELD = ("ANSIBLE_", "PULUMI_", "PROXMOX_VE_", "KUBESTRATA_SECRET_", KEY_VARIABLE)


class Playbooks:
    def __init__(
        self, project: Project, job: Job, secrets: Secrets, folder: Path, progress: Callable[[str], None]
    ) -> None:
        self.project, self.record, self.folder, self.progress = project, job.record, folder, progress
        self.members = job.record.baseline.by_name | job.record.target.by_name
        self._secrets = {variable(key): secrets.require(key) for key in job.record.target.secrets}
        bastion = job.record.options.bastion
        known = {self._known_as(name): key for name, key in job.host_keys.items() if name in (*self.members, BASTION)}
        self.access = write_access(folder, Target(**bastion) if bastion else None, known, secrets)
        self.workdir = project.make_private(self.record.cluster)
        # Rebuilt by each run: a replaced machine must not inherit the facts of its namesake.
        shutil.rmtree(self.workdir / "facts", ignore_errors=True)
        self._started = datetime.datetime.now(datetime.UTC).strftime("%Y%m%dT%H%M%SZ")

    def _known_as(self, name: str) -> str:
        if name == BASTION:
            return name
        target = ssh_target(self.members[name])
        return target.address if target.port == 22 else f"[{target.address}]:{target.port}"

    @cached_property
    def checkout(self) -> Path | None:
        options, release = self.record.options, self.record.target.release
        if release is None:
            return None
        return Checkout.obtain(self.project.root, options.kubespray_path, release, options.kubespray_repository).root

    @cached_property
    def _executable(self) -> Path:
        folder = ansible_for(self.checkout) if self.checkout else Path(sys.executable).parent
        return folder / "ansible-playbook"

    def run(
        self,
        source: str,
        playbook: str,
        hosts: Sequence[Member],
        limit: Sequence[str] = (),
        variables: Mapping[str, Any] | None = None,
        pauses: Pauses | None = None,
    ) -> Played:
        """Runs a playbook with `hosts` as the whole inventory. A failure does not raise; see `Played.require`."""
        # The inventory is rewritten for each playbook, so that neither a hand edit nor a stray file has any effect.
        folder = self.folder / "inventory"
        shutil.rmtree(folder, ignore_errors=True)
        files = inventory.render(self.record.target, hosts)
        inventory.write(folder, files | {"step.json": json.dumps(map_leaves(variables or {}, _as_text))})
        argv = [str(self._executable), "-i", str(folder / inventory.HOSTS)]
        for file in (inventory.EXTRA_VARS, "step.json"):
            argv += ["-e", f"@{folder / file}"] if (folder / file).exists() else []
        argv += ["--limit", ",".join(limit)] if limit else []
        env, cwd = self._environment(), self.project.root
        if source == "kubespray":
            assert self.checkout
            argv, cwd = [*argv, "--become", playbook], self.checkout
            env |= {"ANSIBLE_CONFIG": str(cwd / "ansible.cfg"), "ANSIBLE_HOME": str(self.folder / "home")}
            if playbook in (REMOVE, RESET):
                env["ANSIBLE_ROLES_PATH"] = f"{_WIPING_ROLES}:{cwd / 'roles'}"
        else:
            argv.append(str((_OURS if source == "kubestrata" else cwd) / playbook))
        log = self.project.make_private(self.record.cluster, "logs") / f"{self._started}-{Path(playbook).stem}.log"
        played, hidden = Played(playbook, log), self._secrets.values()
        return process.play(argv, played, cwd=cwd, env=env, hidden=hidden, progress=self.progress, pauses=pauses or {})

    def ours(self, playbook: str, hosts: Sequence[Member], variables: Mapping[str, Any] | None = None) -> Played:
        return self.run("kubestrata", playbook, hosts, (), variables)

    def reset(self, hosts: Sequence[Member], wiped: Sequence[str], **variables: Any) -> None:
        """Wipes Kubernetes from the machines named `wiped`."""
        given = {"reset_confirmation": True, "ignore_assert_errors": True} | variables
        self.run("kubespray", RESET, hosts, wiped, given).require(wiped)

    def _environment(self) -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if k.startswith(_INHERITED) or not k.startswith(_WITHHELD)}
        reuse = ["-o", "ControlMaster=auto", "-o", "ControlPersist=30m"]
        return {
            **accelerator.environment(self.workdir),
            **inherited,
            **self._secrets,
            guardian.RUN_VARIABLE: str(self.folder),
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "ANSIBLE_CACHE_PLUGIN_CONNECTION": str(self.workdir / "facts"),
            "ANSIBLE_HOST_KEY_CHECKING": "true",
            "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
            "ANSIBLE_LOCAL_TEMP": str(self.folder / "tmp"),
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_PYTHON_INTERPRETER": "auto_silent",
            "ANSIBLE_SSH_ARGS": shlex.join([*reuse, *self.access.options()]),
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(guardian.control_sockets(self.folder)),
        }


def _as_text(_: KeyPath, value: Any) -> Any:
    """Marks text with a brace as unsafe, so Ansible does not read a path or a key's comment as a template."""
    return {"__ansible_unsafe": value} if isinstance(value, str) and "{" in value else value
