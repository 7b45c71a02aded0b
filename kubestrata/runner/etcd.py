"""Checks etcd's quorum, and takes and restores snapshots."""

import base64
import datetime
import hashlib
import mmap
from collections.abc import Sequence
from pathlib import Path

from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError
from kubestrata.kube.client import active_entries
from kubestrata.lifecycle.state import Member, names
from kubestrata.runner import nodes, verify
from kubestrata.runner.live import LiveCluster

_DIGEST_BYTES = 32


def require_spare(live: LiveCluster, others: Sequence[Member], member: Member, *, for_good: bool) -> None:
    """Stops unless the healthy members keep a quorum without this one."""
    if not member.is_etcd:
        return
    live.inspect(others)
    healthy = [other for other in others if other.name in live.etcd_views]
    peers = max(map(len, live.etcd_views.values()), default=0)
    unwell = [other.name for other in others if other.is_etcd and other not in healthy]
    if unwell and (not for_good or not healthy or len(healthy) <= (peers - 1) // 2):
        raise KubestrataError(
            f"etcd would lose its quorum without {member.name}, since it is not healthy on {listed(unwell)}. "
            "Bring those back first."
        )


def snapshot(live: LiveCluster, members: Sequence[Member], file: Path | None = None) -> Path:
    """Fetches a snapshot from the first etcd member that gives one. A copy stays there, in case we run in CI."""
    stamp = datetime.datetime.now(datetime.UTC).strftime("%Y%m%dT%H%M%SZ")
    file = file or live.playbooks.project.make_private(live.record.cluster, "backups") / f"{stamp}.db"
    fetched = live.playbooks.folder / "snapshot.db"
    for member in (member for member in members if member.is_etcd):
        played = live.playbooks.ours("snapshot.yml", [member], {"kubestrata_file": str(fetched)})
        if not played.code:
            break
    played.require([member.name])
    check_snapshot(fetched)
    file.touch(mode=0o600, exist_ok=False)
    with fetched.open("rb") as source, file.open("wb") as target:
        target.writelines(iter(lambda: source.read(2**20), b""))
    return file


def check_snapshot(file: Path, authority: bytes = b"") -> None:
    """Checks the SHA-256 that ends every snapshot, and that the cluster's CA certificate, if given, is inside."""
    if file.stat().st_size <= _DIGEST_BYTES:
        raise KubestrataError(f"{file} is not an etcd snapshot. Use a file that `kubestrata backup` wrote.")
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        with memoryview(data) as view:
            intact = hashlib.sha256(view[:-_DIGEST_BYTES]).digest() == data[-_DIGEST_BYTES:]
        if not intact:
            raise KubestrataError(f"{file} is damaged, or is not an etcd snapshot. Use another backup.")
        if authority and data.find(authority) < 0:
            raise KubestrataError(f"{file} is a snapshot of another cluster: it lacks this one's CA certificate.")


def restore(live: LiveCluster, file: Path) -> None:
    members = [member for member in live.record.target.members if member.roles]
    control = [member for member in members if member.is_control]
    live.inspect(control)
    assert live.admin_config
    check_snapshot(file, base64.b64decode(active_entries(live.admin_config)[0]["certificate-authority-data"]).strip())
    live.playbooks.ours("restore.yml", control, {"kubestrata_file": str(file.resolve())}).require(names(control))
    # A kubelet registers only when it starts, and its node may be missing from the snapshot.
    live.playbooks.ours("restart-kubelet.yml", [member for member in members if member.is_node]).require()
    live.inspect(control)
    verify.etcd_has(live, members)
    verify.members_are_well(live, control, members)
    with live.kube(control) as kube:
        for member in (member for member in members if member.is_node):
            nodes.apply_labels(kube, live.node_name(member), member, member)
