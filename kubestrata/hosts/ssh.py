"""How SSH reaches a cluster's machines: keys, pinned host keys, the bastion and the tunnel through it."""

import contextlib
import hashlib
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kubestrata import toolchain
from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.base.secrets import SSH_KEY, Secrets
from kubestrata.spec.cluster import Ssh
from kubestrata.spec.load import Spec
from kubestrata.spec.text import read_text

KEY_VARIABLE = "KUBESTRATA_SSH_KEY"
BASTION = "bastion"
_TUNNEL_IDLE = "30m"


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
        deadline = time.monotonic() + timeout
        while True:
            done = _run([*self.command(target, "-o", "ControlPath=none", trust_new=True), "true"])
            for line in (self.folder / "known_hosts").read_text().splitlines():
                name, _, key = line.partition(" ")
                if name == target.name:
                    return key
            if time.monotonic() > deadline:
                raise Unreachable(
                    f"{target.name} did not answer on SSH at {target.address}:{target.port} within {timeout} s: "
                    f"{done.stderr.strip()}. Check its address and that it runs, or raise ssh.timeout."
                )
            time.sleep(2)


def write_access(folder: Path, bastion: Target | None, host_keys: Mapping[str, str], secrets: Secrets) -> SshAccess:
    (folder / "known_hosts").write_text("".join(f"{name} {key}\n" for name, key in host_keys.items()))
    key = os.environ.get(KEY_VARIABLE) or secrets.get(SSH_KEY)
    if key and "PRIVATE KEY" not in key:
        if not os.path.isfile(key):  # noqa: PTH113 - the text may be too long for a path
            raise KubestrataError(f"the SSH key is neither a private key nor the path of one. Check {KEY_VARIABLE}.")
        key = read_text(Path(), key)
    if key:
        (folder / "key").touch(mode=0o600)
        (folder / "key").write_text(key.replace("\r\n", "\n").strip() + "\n")
    return SshAccess(folder, bastion)


@contextlib.contextmanager
def temporary_access(bastion: Target | None, host_keys: Mapping[str, str], secrets: Secrets) -> Iterator[SshAccess]:
    with tempfile.TemporaryDirectory() as folder:
        yield write_access(Path(folder), bastion, host_keys, secrets)


def forward(access: SshAccess, socket: Path, local_port: int, remote: str) -> None:
    """Makes 127.0.0.1:local_port lead to `remote` through the bastion, until it has been idle for a while."""
    assert access.bastion
    if _run(["ssh", "-S", str(socket), "-O", "check", BASTION]).returncode == 0:
        return
    flags = ["-f", "-N", "-M", "-S", str(socket), "-L", f"127.0.0.1:{local_port}:{remote}"]
    flags += ["-o", f"ControlPersist={_TUNNEL_IDLE}", "-o", "ExitOnForwardFailure=yes"]
    socket.unlink(missing_ok=True)
    with tempfile.TemporaryFile("w+") as errors:  # the tunnel would hold a pipe open
        null = subprocess.DEVNULL
        if subprocess.call(access.command(access.bastion, *flags), stdin=null, stdout=null, stderr=errors):
            errors.seek(0)
            raise Unreachable(
                f"no tunnel to the API server opens through {access.bastion.address}: {errors.read().strip()} "
                "Check the bastion and your key; if the port is taken, change ssh.bastion.local_port."
            )


def open_tunnel(spec: Spec, secrets: Secrets, tunnel: Mapping[str, str]) -> None:
    """Opens the way to the server in the exported kubeconfig. `tunnel` is the cluster stack's output of that name."""
    assert spec.cluster.ssh.bastion
    port = spec.cluster.ssh.bastion.local_port
    socket = _tunnel_socket(spec, port)
    leads_to = socket.with_suffix(".to")
    if not leads_to.exists() or leads_to.read_text() != tunnel["remote"]:
        close_tunnel(spec)
    with temporary_access(bastion_target(spec.cluster.ssh), {BASTION: tunnel["host_key"]}, secrets) as access:
        forward(access, socket, port, tunnel["remote"])
    leads_to.write_text(tunnel["remote"])


def close_tunnel(spec: Spec) -> None:
    if bastion := spec.cluster.ssh.bastion:
        close_master(_tunnel_socket(spec, bastion.local_port))


def close_master(socket: Path) -> None:
    if socket.is_socket():
        _run(["ssh", "-S", str(socket), "-O", "exit", BASTION])


def _tunnel_socket(spec: Spec, port: int) -> Path:
    folder = toolchain.cache_dir() / "tunnels"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / hashlib.sha256(f"{spec.name}:{port}".encode()).hexdigest()[:12]


def _run(argv: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        raise KubestrataError("ssh is not on PATH. Install the OpenSSH client.") from None
