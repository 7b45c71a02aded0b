"""The keys that make a cluster the same cluster. kubespray issues every other certificate from them."""

import base64
import contextlib
from collections.abc import Mapping, Sequence

from kubestrata.base.errors import Unreachable
from kubestrata.lifecycle.state import Member
from kubestrata.runner.shell import RootShell, on_each, settings

AUTHORITY, ETCD_AUTHORITY, ENCRYPTION = "kubernetes/ca.crt", "etcd/ca.pem", "kubernetes/secrets_encryption.yaml"
_SIGNING = ("kubernetes/ca.key", "kubernetes/front-proxy-ca.key")
_KUBERNETES = (
    AUTHORITY,
    "kubernetes/front-proxy-ca.crt",
    *_SIGNING,
    "kubernetes/sa.key",
    "kubernetes/sa.pub",
    ENCRYPTION,
)
_ETCD = (ETCD_AUTHORITY, "etcd/ca-key.pem")


def path_of(shell: RootShell, member: Member, name: str) -> str:
    kind, _, file = name.partition("/")
    return shell.place(member, "etcd_cert_dir" if kind == "etcd" else "kube_cert_dir", f"/{file}")


def _held_by(member: Member) -> tuple[str, ...]:
    return _KUBERNETES * member.is_control_plane + _ETCD * member.is_etcd


def missing(shell: RootShell, found: Mapping[str, bytes]) -> list[str]:
    setting = settings(shell.state, next(member for member in shell.state.members if member.is_control_plane))
    spared = [ENCRYPTION] * (not setting("kube_encrypt_secret_data")) + [*_SIGNING] * bool(
        setting("kube_external_ca_mode")
    )
    return [name for name in (*_KUBERNETES, *_ETCD) if name not in found and name not in spared]


def read(shell: RootShell, members: Sequence[Member]) -> dict[str, bytes]:
    """Each key from the first machine that gives it."""

    def questions(member: Member) -> dict[str, str]:
        return {name: f"base64 < {path_of(shell, member, name)}" for name in _held_by(member)}

    found: dict[str, bytes] = {}
    for member in (member for member in members if member.is_control):
        with contextlib.suppress(Unreachable):
            answers = shell.ask([member], questions)[member.name]
            found = {name: base64.b64decode(text) for name, text in answers.items() if text} | found
        if not missing(shell, found):
            break
    return found


def place(shell: RootShell, members: Sequence[Member], keys: Mapping[str, bytes]) -> None:
    def put(member: Member) -> None:
        script = ""
        for name in (name for name in _held_by(member) if name in keys):
            file, text = path_of(shell, member, name), base64.b64encode(keys[name]).decode()
            script += f'(umask 022; mkdir -p "$(dirname {file})")\necho {text} | base64 -d > {file}\n'
        shell.run(member, "umask 077; sh -e", script.encode())  # as input, since arguments show in the process list

    on_each([member for member in members if member.is_control], put)
