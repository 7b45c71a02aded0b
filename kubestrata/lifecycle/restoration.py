"""What a restore has to do, judged from what was seen on the machines, and what the state keeps of it until it ends."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, Self

from kubestrata.base.data import listed
from kubestrata.base.errors import Refused, Unreachable
from kubestrata.base.state import Snapshot, require_known_format
from kubestrata.lifecycle.state import ClusterState, Member, Value, names

FORMAT = 1
NAME, TYPE = "restore", "kubestrata:cluster:Restore"
REBUILD_VARIABLE = "KUBESTRATA_REBUILD_FROM"
"""Names the backup that has the keys, in the one update that a restore runs."""


class Sight(Value):
    """One machine."""

    silence: str = ""
    """Why it could not be asked."""
    is_vanished: bool = False
    """It is known to be no more: Proxmox says so, or the file has given it a successor."""
    is_whole: bool = False
    """Kubernetes is installed on it, whether or not that runs."""
    has_traces: bool = False
    host_key: str | None = None
    """Its SSH host key, if that is not the pinned one."""
    authorities: dict[str, str] = {}
    version: str | None = None
    """Of its kubelet."""
    etcd_id: int | None = None
    revision: int | None = None
    """Of its etcd, which answers also without a quorum."""
    in_quorum: bool = False


class Restoration(Value):
    """What is left to do. While the state has this, only `restore` and `destroy` run."""

    format: int = FORMAT
    lost: tuple[str, ...] = ()
    """The machines that are installed anew."""
    rejoining: tuple[str, ...] = ()
    """Machines that stay, and whose etcd joins the others again with no data."""
    away: tuple[str, ...] = ()
    """Workers that do not answer, and are left alone."""
    gone: tuple[str, ...] = ()
    """Lost machines that the file no longer has."""
    source: Literal["", "backup", "survivor"] = ""
    """Where etcd's data has yet to come from. A survivor's is in `saved`."""
    saved: str = ""
    """The name of the backup that this restore took of what it found."""
    seen: int = 0
    """The latest revision that anyone may have watched."""
    is_afresh: bool = False
    """No etcd machine is left, so an empty cluster with the old keys is installed before the data is put in."""
    strangers: tuple[str, ...] = ()
    """Nodes whose pod network the restored data does not describe. A restart clears it."""
    owes_a_roll: bool = False
    left_behind: tuple[str, ...] = ()
    """The Nodes to delete."""

    @property
    def rebuilds(self) -> bool:
        return bool(self.lost or self.rejoining)

    @property
    def touches_machines(self) -> bool:
        return bool(self.source or self.rebuilds or self.gone)

    @classmethod
    def read(cls, saved: Snapshot) -> Self | None:
        if not (text := next((each.outputs.get("due") for each in saved.resources if each.type == TYPE), None)):
            return None
        found = cls.model_validate_json(text)
        require_known_format("this stack", "restore", found.format, FORMAT)
        return found

    def as_saved(self) -> dict[str, Any]:
        return {"due": self.model_dump_json()}


def require_no_restore(cluster: str, saved: Snapshot) -> None:
    if Restoration.read(saved):
        raise Refused(
            f"a restore of {cluster} has begun. Run `kubestrata restore {cluster} FILE` again; it carries on."
        )


def judge(
    state: ClusterState,
    sights: Mapping[str, Sight],
    declared: Collection[str],
    *,
    earlier: Restoration | None = None,
    revision: int | None = None,
    is_state_lost: bool = False,
) -> Restoration:
    """The least that mends the cluster. `earlier` is a restore that stopped, and `revision` is the backup's."""
    begun = earlier or Restoration()

    def is_lost(member: Member) -> bool:
        sight = sights[member.name]
        is_broken = not sight.silence and not sight.is_whole and (member.is_control or state.is_settled(member))
        return sight.is_vanished or is_broken or member.name in begun.lost

    silent = [member for member in state.members if sights[member.name].silence and not is_lost(member)]
    gone = [each for each in state.members if each.name not in declared and (is_lost(each) or each in silent)]
    members = [member for member in state.members if member not in gone]
    _require_control_answers([member for member in members if member in silent and member.is_control], sights)
    keepers = [member for member in members if member.is_etcd and not is_lost(member)]
    lost = [member for member in members if is_lost(member) or (member.is_control and not keepers)]
    unwell = [member for member in keepers if not sights[member.name].in_quorum]
    source = begun.source
    if unwell == keepers and not source:
        best = survivor(state, sights, begun)
        source = (
            "survivor" if best and revision is not None and (sights[best.name].revision or 0) >= revision else "backup"
        )
    elif not (earlier or lost or gone or unwell or is_state_lost):
        source = "backup"
    return begun.but(
        lost=names(lost),
        rejoining=() if source else names(unwell),
        away=names(member for member in members if member not in lost and not sights[member.name].is_whole),
        gone=names(gone),
        source=source,
        seen=max(begun.seen, *(sight.revision or 0 for sight in sights.values())),
        is_afresh=not keepers,
    )


def survivor(state: ClusterState, sights: Mapping[str, Sight], begun: Restoration) -> Member | None:
    """The etcd member with the latest data. What a stopped restore installed holds none of the cluster's."""
    answering = [each for each in state.members if sights[each.name].revision and each.name not in begun.lost]
    return max(answering, key=lambda member: sights[member.name].revision or 0, default=None)


def _require_control_answers(silent: list[Member], sights: Mapping[str, Sight]) -> None:
    """One that came back later, with its old data, would take itself for a member of the restored etcd."""
    if silent:
        reasons = "".join(f"\n  {sights[member.name].silence}" for member in silent)
        way = "delete its VM in Proxmox" if silent[0].vm_id else "give it a new system at the same address"
        raise Unreachable(
            f"nothing was done, since {listed(names(silent))} may still hold the cluster's data:{reasons}\n"
            f"Start it, if you can. If it is lost, {way}, or take it out of the cluster file. Then run `restore` again."
        )
