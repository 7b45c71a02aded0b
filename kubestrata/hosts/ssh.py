"""How SSH reaches a cluster's machines: keys, pinned host keys and the bastion."""

import contextlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.base.secrets import SSH_KEY, Secrets
from kubestrata.base.waiting import attempts
from kubestrata.spec.cluster import Ssh
from kubestrata.spec.text import read_text

KEY_VARIABLE = "KUBESTRATA_SSH_KEY"
BASTION = "bastion"


@dataclass(frozen=True)
class Target:
    """One SSH server. Its host key is pinned under its name, not its address."""

    name: str
    address: str
    port: int
    user: str


def bastion_target(ssh: Ssh) -> Target | None:
    bastion = ssh.bastion
    return Target(BASTION, bastion.host, bastion.port, bastion.user or ssh.user) if bastion else None


@dataclass(frozen=True)
class SshAccess:
    """A private folder with the known hosts, the private key if one was given, and the control sockets."""

    folder: Path
    bastion: Target | None

    def options(self, *, trust_new: bool = False, direct: bool = False) -> list[str]:
        settings = {
            "UserKnownHostsFile": str(self.folder / "known_hosts"),
            "GlobalKnownHostsFile": os.devnull,
            "StrictHostKeyChecking": "accept-new" if trust_new else "yes",
            "HashKnownHosts": "no",
            "CheckHostIP": "no",
            "UpdateHostKeys": "no",
            "ConnectTimeout": "10",
            "ServerAliveInterval": "15",
            "ServerAliveCountMax": "8",
        }
        if (self.folder / "key").exists():
            settings["IdentityFile"] = str(self.folder / "key")
        if self.bastion and not direct:
            settings["ProxyCommand"] = shlex.join(self.command(self.bastion, "-W", "[%h]:%p"))
        return [part for name, value in settings.items() for part in ("-o", f"{name}={value}")]

    def command(self, target: Target, *flags: str, trust_new: bool = False) -> list[str]:
        options = self.options(trust_new=trust_new, direct=target.name == BASTION)
        own = ["-o", "BatchMode=yes", "-o", f"HostKeyAlias={target.name}", "-p", str(target.port), "-l", target.user]
        return ["ssh", *options, *own, *flags, target.address]

    def scan(self, target: Target, timeout: int) -> str:
        """Waits for the server and returns its host key, which is trusted because this is the first use."""
        for _ in attempts(timeout, 2):
            done = run_ssh([*self.command(target, "-o", "ControlPath=none", trust_new=True), "true"])
            for line in (self.folder / "known_hosts").read_text(encoding="utf-8").splitlines():
                name, _, key = line.partition(" ")
                if name == target.name:
                    return key
        raise Unreachable(
            f"{target.name} did not answer on SSH at {target.address}:{target.port} within {timeout} s: "
            f"{done.stderr.strip()}. Check its address and that it runs, or raise ssh.timeout."
        )


def write_access(folder: Path, bastion: Target | None, host_keys: Mapping[str, str], secrets: Secrets) -> SshAccess:
    (folder / "known_hosts").write_text("".join(f"{name} {key}\n" for name, key in host_keys.items()), encoding="utf-8")
    key = os.environ.get(KEY_VARIABLE) or secrets.get(SSH_KEY)
    if key and "PRIVATE KEY" not in key:
        if not os.path.isfile(key):  # noqa: PTH113 - the text may be too long for a path
            raise KubestrataError(f"the SSH key is neither a private key nor the path of one. Check {KEY_VARIABLE}.")
        key = read_text(Path(), key)
    if key:
        (folder / "key").touch(mode=0o600)
        (folder / "key").write_text(key.replace("\r\n", "\n").strip() + "\n", encoding="utf-8")
    return SshAccess(folder, bastion)


@contextlib.contextmanager
def temporary_access(bastion: Target | None, host_keys: Mapping[str, str], secrets: Secrets) -> Iterator[SshAccess]:
    with tempfile.TemporaryDirectory() as folder:
        yield write_access(Path(folder), bastion, host_keys, secrets)


def run_ssh(argv: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    except FileNotFoundError:
        raise KubestrataError(f"{argv[0]} is not on PATH. Install the OpenSSH client.") from None
