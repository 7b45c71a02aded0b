"""The tunnel through the bastion to a cluster's API server."""

import hashlib
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kubestrata import toolchain
from kubestrata.base import sockets
from kubestrata.base.errors import Unreachable
from kubestrata.base.secrets import Secrets
from kubestrata.hosts.ssh import BASTION, SshAccess, bastion_target, run_ssh, temporary_access
from kubestrata.spec.load import Spec

_TUNNEL_IDLE = "30m"


def usable_kubeconfig(spec: Spec, secrets: Secrets, outputs: Mapping[str, Any]) -> str | None:
    """Returns the kubeconfig in the cluster stack's outputs, if any, after opening the tunnel that it needs."""
    if (tunnel := outputs.get("tunnel")) and (bastion := spec.cluster.ssh.bastion):
        socket = _socket(spec, bastion.local_port)
        leads_to = socket.with_suffix(".to")
        if not leads_to.exists() or leads_to.read_text(encoding="utf-8") != tunnel["remote"]:
            close_tunnel(spec)
        with temporary_access(bastion_target(spec.cluster.ssh), {BASTION: tunnel["host_key"]}, secrets) as access:
            forward(access, socket, bastion.local_port, tunnel["remote"])
        leads_to.write_text(tunnel["remote"], encoding="utf-8")
    return kubeconfig if isinstance(kubeconfig := outputs.get("kubeconfig"), str) else None


def forward(access: SshAccess, socket: Path, local_port: int, remote: str) -> None:
    """Makes 127.0.0.1:local_port lead to `remote` through the bastion, until it has been idle for a while."""
    assert access.bastion
    if run_ssh(["ssh", "-S", str(socket), "-O", "check", BASTION]).returncode == 0:
        return
    flags = ["-f", "-N", "-M", "-S", str(socket), "-L", f"127.0.0.1:{local_port}:{remote}"]
    flags += ["-o", f"ControlPersist={_TUNNEL_IDLE}", "-o", "ExitOnForwardFailure=yes"]
    socket.unlink(missing_ok=True)
    with tempfile.TemporaryFile("w+") as errors:  # not a pipe, which the background tunnel would hold open
        null = subprocess.DEVNULL
        if subprocess.call(access.command(access.bastion, *flags), stdin=null, stdout=null, stderr=errors):
            errors.seek(0)
            raise Unreachable(
                f"no tunnel to the API server opens through {access.bastion.address}: {errors.read().strip()} "
                "Check the bastion and your key; if the port is taken, change ssh.bastion.local_port."
            )


def close_tunnel(spec: Spec) -> None:
    if (bastion := spec.cluster.ssh.bastion) and (socket := _socket(spec, bastion.local_port)).is_socket():
        run_ssh(["ssh", "-S", str(socket), "-O", "exit", BASTION])


def _socket(spec: Spec, port: int) -> Path:
    folder = sockets.private_folder(toolchain.cache_dir() / "tunnels")
    return folder / hashlib.sha256(f"{spec.original_name}:{port}".encode()).hexdigest()[:12]
