"""Shell commands as root on the machines, without Ansible."""

import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kubestrata.base.errors import Unreachable
from kubestrata.base.secrets import Secrets
from kubestrata.hosts import ssh
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.runner.job import ssh_target
from kubestrata.runner.live import LiveCluster
from kubestrata.spec.kubespray import variables
from kubestrata.spec.kubespray.templates import is_template
from kubestrata.spec.strings import fill_secrets

AT_ONCE = 8  # OpenSSH on a bastion drops logins past ten
_MARK = "\n@kubestrata "


def settings(state: ClusterState, member: Member) -> Callable[..., Any]:
    """Returns a lookup for a host's variables. It gives None for a template that only a run could resolve."""
    own = variables.effective(state.own_vars, state.group_vars, member.roles, member.host_vars, state.extra_vars)
    known = variables.filled_in(variables.FIXED | own, state.identity(member))

    def setting(name: str, default: Any = None) -> Any:
        value = known.get(name, default)
        return None if isinstance(value, str) and is_template(value) else value

    return setting


def ask(
    live: LiveCluster, members: Sequence[Member], questions: Callable[[Member], Mapping[str, str]]
) -> dict[str, dict[str, str]]:
    """Runs each machine's named commands as root and returns their output. Errors and exit codes are discarded."""
    folder = live.playbooks.folder / "shell"
    folder.mkdir(exist_ok=True)
    access = ssh.write_access(folder, live.playbooks.access.bastion, live.job.host_keys, live.secrets)
    return ask_through(access, live.record.target, live.secrets, members, questions)


def ask_through(
    access: ssh.SshAccess,
    state: ClusterState,
    secrets: Secrets,
    members: Sequence[Member],
    questions: Callable[[Member], Mapping[str, str]],
) -> dict[str, dict[str, str]]:
    def one(member: Member) -> dict[str, str]:
        parts = (
            f"echo; echo {shlex.quote(_MARK.lstrip() + name)}; ({command}) </dev/null 2>/dev/null"
            for name, command in questions(member).items()
        )
        answers = _as_root(access, state, secrets, member, "; ".join([*parts, "true"])).split(_MARK)[1:]
        return {name: text.strip() for name, _, text in (answer.partition("\n") for answer in answers)}

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip((member.name for member in members), pool.map(one, members), strict=True))


def _as_root(access: ssh.SshAccess, state: ClusterState, secrets: Secrets, member: Member, script: str) -> str:
    setting = settings(state, member)
    given = setting("ansible_become_password") or setting("ansible_become_pass") or setting("ansible_sudo_pass")
    password = fill_secrets(str(given), secrets.require) if given else os.environ.get("ANSIBLE_BECOME_PASS", "")
    argv = ["/bin/sh", "-c", script]
    if os.geteuid() if member.local else member.user != "root":
        argv = ["sudo", *(["-S", "-p", ""] if password else ["-n"]), *argv]
    if not member.local:
        key = setting("ansible_ssh_private_key_file") or setting("ansible_private_key_file")
        flags = ["-o", "ControlPath=none", *(["-i", str(Path(key).expanduser())] if key else [])]
        argv = [*access.command(ssh_target(member), *flags), shlex.join(argv)]
    done = subprocess.run(argv, input=f"{password}\n", capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        said = "".join(done.stderr.strip().splitlines()[-1:]).rstrip(".")
        raise Unreachable(
            f"no command runs as root on {member.name}: {said}. Check ssh.user, your key, and that the user has sudo."
        )
    return done.stdout
