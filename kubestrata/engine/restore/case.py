"""Finds out what was lost, and refuses a backup that does not fit. No machine is changed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubestrata.backend import copies, locks
from kubestrata.backend.environment import project_settings
from kubestrata.backend.renaming import renamed
from kubestrata.backend.stored import StateMissing
from kubestrata.backups.archive import Backup
from kubestrata.base.console import say
from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.secrets import Secrets
from kubestrata.base.state import Snapshot
from kubestrata.engine.session import Session
from kubestrata.hosts.surroundings import machine_identity
from kubestrata.lifecycle import rebuild
from kubestrata.lifecycle.declared import declared_state, playbook_files
from kubestrata.lifecycle.restoration import Restoration, Sight, judge
from kubestrata.lifecycle.state import ClusterState, Member, names
from kubestrata.runner import damage, job, keys
from kubestrata.runner.job import Job
from kubestrata.sandbox.plane import ControlPlane
from kubestrata.spec.load import LAYERS, Layer
from kubestrata.updates.cluster import desired_state
from kubestrata.updates.situation import Situation, Unheard


@dataclass(frozen=True)
class Case:
    session: Session
    backup: Backup
    job: Job
    """Of the last update, with the host keys that were found."""
    secrets: Secrets
    before: ClusterState
    """The members that were looked at."""
    sights: dict[str, Sight]
    due: Restoration
    earlier: Restoration | None
    missing: tuple[Layer, ...]
    """The stacks whose state comes from the backup."""

    @property
    def state(self) -> ClusterState:
        return _without_the_gone(self.before, self.due)


def backed_up_state(session: Session, backup: Backup, layer: Layer) -> dict[str, Any] | None:
    original = session.spec.original_name
    text = backup.files.get(f"state/{original}-{layer}.json")
    return renamed(json.loads(text), original, session.spec.name) if text else None


def backed_up_settings(session: Session, backup: Backup, layer: Layer) -> bytes | None:
    return backup.files.get(f"settings/Pulumi.{session.spec.original_name}-{layer}.yaml")


def examine(session: Session, backup: Backup) -> Case:
    spec = session.spec
    _require_named_alike(session, backup)
    was_lost = _recover_a_copy(session)
    saved = {layer: _saved(session, layer) for layer in LAYERS}
    missing = tuple(layer for layer in LAYERS if not saved[layer] and backed_up_state(session, backup, layer))
    cluster = saved["cluster"] or Snapshot.of(backed_up_state(session, backup, "cluster") or {})
    if not cluster:
        raise Refused(f"the state of {spec.name} is lost, and this backup has none. Bring it back, or use another.")
    last, state = Job.from_state(spec.name, cluster), job.applied_state(session.project, cluster)
    earlier = Restoration.read(saved["cluster"])
    found = job.last_outputs(cluster).get("cluster_id")
    if not state.installed or (backup.about and found != backup.about.cluster_id):
        raise Refused(
            f"this is a backup of another cluster than the {spec.name} that the state describes. Use one of that "
            "cluster; or, to give it up for the one in the backup, run `kubestrata destroy --reset-hosts` first."
        )
    secrets = _secrets(session, backup, is_stored="cluster" not in missing)
    playbooks = dict.fromkeys(playbook_files(spec.cluster, spec.nodes), "")
    declared = declared_state(
        spec.cluster, spec.nodes, release=None, playbooks=playbooks, secrets={}, local_machine=None
    )
    _require_this_machine(spec.name, state, declared)
    host_keys = dict(last.host_keys)
    if state.sandbox:
        sights = dict.fromkeys(state.by_name, damage.sandbox_sight(ControlPlane.of(last.cluster_id)))
    else:
        # A node may have joined since the state in the backup was written.
        later = [
            each for each in declared.members if each.roles and each.name not in state.by_name and "cluster" in missing
        ]
        sights = damage.Lookout(spec, state, secrets, host_keys).look([*state.members, *later], declared.by_name)
        state = state.but(members=(*state.members, *(each for each in later if sights[each.name].is_whole)))
    if reasons := list(_foreign(backup, sights)):
        raise Refused(*reasons)
    revision = backup.about.revision if backup.about else None
    due = judge(
        state, sights, declared.by_name, earlier=earlier, revision=revision, is_state_lost=was_lost or bool(missing)
    )
    ctx = Situation(session.project, spec, secrets, cluster, Unheard(), is_preview=True)
    if due.touches_machines and not state.sandbox:
        state = _as_it_runs(ctx, state, sights, due, is_dated="cluster" in missing)
    due = _with_consequences(ctx, backup, state, due)
    host_keys |= {name: sight.host_key for name, sight in sights.items() if sight.host_key}
    return Case(
        session, backup, Job(last.record, host_keys, last.cluster_id), secrets, state, sights, due, earlier, missing
    )


def _require_named_alike(session: Session, backup: Backup) -> None:
    project, name, about = project_settings(session.project)["name"], session.spec.name, backup.about
    if session.spec.cluster.kubeconfig or not session.spec.has_kubernetes:
        raise KubestrataError(f"restore is for clusters that kubestrata installs, and {name} is not one.")
    if about and (about.project, about.cluster) != (str(project), session.spec.original_name):
        raise Refused(
            f"this is a backup of another cluster: {about.cluster} of the project {about.project}, not {name} of "
            f"{project}. Use one of this cluster."
        )


def _recover_a_copy(session: Session) -> bool:
    """This machine's copy of the state is at least as new as a backup's. Returns whether it was needed."""
    try:
        session.stack("cluster").snapshot()
    except StateMissing:
        try:
            for copy, _ in copies.recover(session.project):
                say(f"{copy.stack} is back from this machine's copy.")
        except KubestrataError as error:
            say(f"warning: {error}")
        return True
    return False


def _saved(session: Session, layer: Layer) -> Snapshot:
    stack = session.stack(layer)
    locks.require_free(stack.saved)
    try:
        saved = stack.snapshot(decrypted=layer == "cluster")
    except StateMissing:
        return Snapshot()
    return saved if job.RECORD in saved else Snapshot()


def _secrets(session: Session, backup: Backup, *, is_stored: bool) -> Secrets:
    stack = session.stack("cluster")
    if is_stored:
        return stack.secrets()
    settings = backed_up_settings(session, backup, "cluster")
    return session.spec.secrets(stack.saved.secrets_without_state(settings))


def _require_this_machine(name: str, state: ClusterState, declared: ClusterState) -> None:
    if state.local_machine in (None, machine_identity()):
        return
    for old in (each for each in state.members if each.local):
        if declared.by_name.get(old.name, old).generation == old.generation:
            raise Refused(
                f"{old.name} has connection: local, and {name} was installed from another machine. Run kubestrata "
                f"there; or, to make this machine its successor, raise the node's generation to {old.generation + 1}."
            )


def _foreign(backup: Backup, sights: dict[str, Sight]) -> Iterator[str]:
    known = backup.under("keys")
    for name, sight in sights.items():
        for kind, text in sight.authorities.items():
            if backup.about:
                is_foreign = known.get(kind, b"").strip() != text.encode().strip()
            else:
                is_foreign = kind != keys.ETCD_AUTHORITY and not backup.mentions(text.encode())
            if is_foreign:
                yield f"this is a backup of another cluster than the one on {name}: their CAs differ. Use one of that."
                return


def _as_it_runs(
    ctx: Situation, state: ClusterState, sights: dict[str, Sight], due: Restoration, *, is_dated: bool
) -> ClusterState:
    """kubespray puts its settings on the survivors too, and the file may know those better than a backup does."""
    running = {sights[each.name].version for each in state.members if each.name not in due.lost} - {None}
    if is_dated and running == {ctx.spec.cluster.kubernetes_version}:
        state = rebuild.with_settings(state, desired_state(ctx, ctx.spec.nodes, state))
    if due.rebuilds and running - {state.version} and "upgrade" not in state.unfinished:
        raise Refused(
            f"the machines that are left run Kubernetes {listed(sorted(map(str, running)))}, and a rebuild would put "
            f"{state.version} on them. Make the file and the state agree with them first, or use a later backup."
        )
    return state


def _without_the_gone(state: ClusterState, due: Restoration) -> ClusterState:
    gone = [each for each in state.members if each.name in due.gone]
    marks = {mark for mark in state.unfinished if (*mark.split(":"), "")[1] not in due.gone}
    marks |= {"members"} if any(each.is_control for each in gone) else set()
    return state.but(members=tuple(each for each in state.members if each not in gone), unfinished=tuple(sorted(marks)))


def _with_consequences(ctx: Situation, backup: Backup, before: ClusterState, due: Restoration) -> Restoration:
    """Works out what follows from the restore, and refuses one that could not end well."""
    after = state = _without_the_gone(before, due)
    if due.is_afresh and not backup.about:
        raise Refused(
            "no etcd machine is left, and a bare snapshot lacks the keys that a rebuild needs. Use a backup (.zip)."
        )
    if due.rebuilds and not state.sandbox:
        after = rebuild.rebuild(state, desired_state(ctx, ctx.spec.nodes, state), due).target
    old = backup.about.state if backup.about and due.source == "backup" else before
    reasons = [*rebuild.loses_its_address(before, after), *(rebuild.misfits(old, after) if due.source else ())]
    if reasons:
        raise Refused(*reasons)

    def is_stranger(member: Member) -> bool:
        if due.is_afresh and (member.name in due.lost or member.name not in state.by_name):
            return True
        known = old.by_name.get(member.name)
        return member.name not in (*due.lost, *due.away) and (not known or known.generation != member.generation)

    nodes = [each for each in after.members if each.is_node and not after.sandbox]
    left = {old.node_name(each) for each in (*old.members, *before.members) if each.name not in after.by_name}
    return due.but(
        strangers=tuple(sorted({*due.strangers, *names(filter(is_stranger, nodes))})) if due.source else (),
        owes_a_roll=due.owes_a_roll or (bool(due.source) and not after.sandbox and rebuild.differ_inside(old, after)),
        left_behind=tuple(sorted({*due.left_behind, *left} - {after.node_name(each) for each in nodes})),
    )
