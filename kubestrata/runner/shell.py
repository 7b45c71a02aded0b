"""Shell commands as root on the machines, without Ansible."""

import contextlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.base.secrets import Secrets
from kubestrata.hosts import ssh
from kubestrata.lifecycle.state import ClusterState, Member, names
from kubestrata.runner.job import ssh_target
from kubestrata.runner.live import LiveCluster
from kubestrata.spec.kubespray import variables
from kubestrata.spec.kubespray.templates import is_template
from kubestrata.spec.strings import fill_secrets

AT_ONCE = 8  # OpenSSH on a bastion drops logins past ten
_MARK = "\n@kubestrata "
_BEGUN = "@kubestrata"
# sudo may or may not have read the password, so the script's own input begins after a mark.
_OPENING = f'while read -r line && [ "$line" != {_BEGUN} ]; do :; done; echo {_BEGUN} >&2'
_SSH_FAILED = 255
_PLACES = {
    "etcd_config_dir": "/etc/ssl/etcd",
    "etcd_cert_dir": "{{ etcd_config_dir }}/ssl",
    "kubestrata_backup_dir": "/var/backups/kubestrata",
    "kubestrata_claim_file": "/etc/kubestrata-node",
    "kubestrata_root": "",
}
Answer = TypeVar("Answer")


def settings(state: ClusterState, member: Member) -> Callable[..., Any]:
    """Returns a lookup for a host's variables. It gives None for a template that only a run could resolve."""
    own = variables.effective(state.own_vars, state.group_vars, member.roles, member.host_vars, state.extra_vars)
    known = variables.filled_in(variables.FIXED | _PLACES | own, state.identity(member))

    def setting(name: str, default: Any = None) -> Any:
        value = known.get(name, default)
        return None if isinstance(value, str) and is_template(value) else value

    return setting


def on_each(members: Sequence[Member], work: Callable[[Member], Answer]) -> dict[str, Answer]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(names(members), pool.map(work, members), strict=True))


@dataclass(frozen=True)
class RootShell:
    access: ssh.SshAccess
    state: ClusterState
    secrets: Secrets

    @classmethod
    def of(cls, live: LiveCluster) -> Self:
        folder = Path(tempfile.mkdtemp(dir=live.playbooks.folder))
        access = ssh.write_access(folder, live.playbooks.access.bastion, live.job.host_keys, live.secrets)
        return cls(access, live.record.target, live.secrets)

    def place(self, member: Member, name: str, rest: str = "") -> str:
        """The path in the variable `name`, with `rest` after it, quoted."""
        if (path := settings(self.state, member)(name)) is None:
            raise KubestrataError(f"{name} of {member.name} is a template that only Ansible can fill in. Write it out.")
        return shlex.quote(f"{path}{rest}")

    def ask(
        self, members: Sequence[Member], questions: Callable[[Member], Mapping[str, str]]
    ) -> dict[str, dict[str, str]]:
        """Runs each machine's named commands and returns their output. Errors and exit codes are discarded."""

        def one(member: Member) -> dict[str, str]:
            parts = (
                f"echo; echo {shlex.quote(_MARK.lstrip() + name)}; ({command}) </dev/null 2>/dev/null"
                for name, command in questions(member).items()
            )
            answers = self.run(member, "; ".join(["set +e", *parts, "true"])).split(_MARK)[1:]
            return {name: text.strip() for name, _, text in (answer.partition("\n") for answer in answers)}

        return on_each(members, one)

    def run(self, member: Member, script: str, data: bytes = b"") -> str:
        with self.opened(member, script) as (into, output):
            with into:
                into.write(data)
            return output.read().decode(errors="replace")

    @contextlib.contextmanager
    def opened(self, member: Member, script: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yields the input and output of a script, which ends at its first failure. That is raised afterwards."""
        setting, pipe = settings(self.state, member), subprocess.PIPE
        given = setting("ansible_become_password") or setting("ansible_become_pass") or setting("ansible_sudo_pass")
        password = (
            fill_secrets(str(given), self.secrets.require) if given else os.environ.get("ANSIBLE_BECOME_PASS", "")
        )
        programs = shlex.quote(setting("bin_dir") or "/usr/local/bin")
        argv = ["/bin/sh", "-ec", f'{_OPENING}; PATH={programs}:"$PATH":/opt/bin:/usr/sbin:/sbin\n{script}']
        if os.geteuid() if member.local else member.user != "root":
            argv = ["sudo", *(["-S", "-p", ""] if password else ["-n"]), *argv]
        if not member.local:
            argv = [*self.login(member), shlex.join(argv)]
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=errors)
            assert process.stdin and process.stdout
            try:
                with process:
                    process.stdin.write(f"{password}\n{_BEGUN}\n".encode())
                    process.stdin.flush()
                    yield process.stdin, process.stdout
            except Exception as error:  # age wraps a broken pipe, and the script's own failure says more than that
                if not process.returncode or "Broken pipe" not in str(error):
                    raise
            errors.seek(0)
            lines = errors.read().strip().splitlines()
        said = "".join(lines[-1:]).replace(_BEGUN, "").rstrip(".")
        if process.returncode == _SSH_FAILED or (process.returncode and _BEGUN not in lines):
            raise Unreachable(
                f"no command runs as root on {member.name}: {said}. "
                "Check ssh.user, your key, and that the user has sudo."
            )
        if process.returncode:
            raise KubestrataError(f"a command failed on {member.name}: {said or f'exit code {process.returncode}'}.")

    def login(self, member: Member, *flags: str) -> list[str]:
        """The command line of SSH to the machine, as its login user."""
        setting = settings(self.state, member)
        key = setting("ansible_ssh_private_key_file") or setting("ansible_private_key_file")
        own = ["-o", "ControlPath=none", *(["-i", str(Path(key).expanduser())] if key else [])]
        return self.access.command(ssh_target(member), *own, *flags)


def ask(
    live: LiveCluster, members: Sequence[Member], questions: Callable[[Member], Mapping[str, str]]
) -> dict[str, dict[str, str]]:
    return RootShell.of(live).ask(members, questions)
