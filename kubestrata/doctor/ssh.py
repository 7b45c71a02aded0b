"""Logs in to the machines that exist. For VMs yet to be made, checks that the address is free and the key is ours."""

import subprocess
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.doctor.diagnosis import Diagnosis
from kubestrata.hosts.ssh import KEY_VARIABLE, SshAccess, Target, bastion_target, run_ssh, temporary_access
from kubestrata.spec.load import Spec
from kubestrata.spec.nodes import Node

_PROBE = 'command -v python3 >/dev/null && echo python; { [ "$(id -u)" = 0 ] || sudo -n true; } && echo root; true'


def check_ssh(spec: Spec, secrets: Secrets, host_keys: Mapping[str, str], made: Collection[str]) -> Iterator[Diagnosis]:
    """`made` names the nodes whose VM exists. A host key that is not in state is trusted for this check only."""
    nodes = [node for node in spec.nodes if node.connection == "ssh"]
    if not nodes:
        return
    ssh = spec.cluster.ssh

    def check(node: Node) -> Diagnosis | None:
        target = Target(node.name, node.ssh_address or str(node.ip), node.port or ssh.port, node.user or ssh.user)
        return _check_vacant(access, target) if node.vm and node.name not in made else _check_login(access, target)

    try:
        with temporary_access(bastion_target(ssh), host_keys, secrets) as access, ThreadPoolExecutor(16) as pool:
            if any(node.vm and node.name not in made for node in nodes):
                yield _check_key(access, ssh.public_keys)
            # This also records the bastion's key. A forward-only bastion may refuse the command, but not with 255.
            if access.bastion and (done := _ssh(access, access.bastion, "true")).returncode == 255:
                yield Diagnosis("FAIL", "ssh", f"the bastion does not let us in: {_reason(done)} Check ssh.bastion.")
                return
            yield from filter(None, pool.map(check, nodes))
    except KubestrataError as error:
        yield Diagnosis("FAIL", "ssh", str(error))


def _ssh(access: SshAccess, target: Target, command: str, *flags: str) -> subprocess.CompletedProcess[str]:
    return run_ssh([*access.command(target, "-o", "ControlPath=none", *flags, trust_new=True), command])


def _reason(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().rpartition("\n")[2].rstrip(".") + "."


def _check_login(access: SshAccess, target: Target) -> Diagnosis:
    done = _ssh(access, target, _PROBE)
    who = f"{target.name} ({target.user}@{target.address}:{target.port})"
    if "Host key verification failed" in done.stderr:
        return Diagnosis("FAIL", "ssh", f"{who} has another host key than before. If it is new, raise its generation.")
    if done.returncode:
        return Diagnosis("FAIL", "ssh", f"{who}: {_reason(done)} Check its address, ssh.user and your key.")
    if "root" not in done.stdout.split():
        return Diagnosis("FAIL", "ssh", f"{who} cannot become root. Allow sudo without a password.")
    if "python" not in done.stdout.split():
        return Diagnosis("warn", "ssh", f"{who} has no python3, which Ansible needs. Install it.")
    return Diagnosis("ok", "ssh", f"{who} lets us in, as far as root")


def _check_vacant(access: SshAccess, target: Target) -> Diagnosis | None:
    """Fails if a machine answers at a new VM's address. Offers no SSH key, since that machine is someone else's."""
    done = _ssh(access, target, "true", "-o", "PreferredAuthentications=none")
    if "Permission denied" not in done.stderr:
        return None
    return Diagnosis(
        "FAIL", "ssh", f"a machine already answers at {target.address}. Give {target.name} a free address."
    )


def _check_key(access: SshAccess, declared: Collection[str]) -> Diagnosis:
    held = run_ssh(["ssh-add", "-L"]).stdout
    if (access.folder / "key").exists():
        held += run_ssh(["ssh-keygen", "-y", "-P", "", "-f", str(access.folder / "key")]).stdout
    held += "".join(file.read_text(errors="replace", encoding="utf-8") for file in Path.home().glob(".ssh/*.pub"))
    if any(key.split()[1] in held for key in declared):
        return Diagnosis("ok", "ssh", "you hold one of ssh.public_keys")
    text = f"none of ssh.public_keys is yours, so new VMs would lock you out. Add your key, or set {KEY_VARIABLE}."
    return Diagnosis("FAIL", "ssh", text)
