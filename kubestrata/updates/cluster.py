"""Compares what the stack saved with the file, and either produces the record of this update or refuses it."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kubestrata.backups.shelf import Shelf
from kubestrata.base.channel import PlannedStep, ProgramReport, cli_orders, tell_cli, to_cli
from kubestrata.base.errors import KubestrataError
from kubestrata.changes import text
from kubestrata.drift.nodes import observe_certificates, observe_nodes
from kubestrata.drift.wording import describe
from kubestrata.hosts import surroundings
from kubestrata.hosts.ssh import BASTION
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.kube import certificates
from kubestrata.kube.budgets import blocking_budgets
from kubestrata.kube.client import Kube
from kubestrata.kubespray import inventory, review
from kubestrata.lifecycle import adoption, resolvers
from kubestrata.lifecycle.declared import declared_options, declared_state, playbook_files
from kubestrata.lifecycle.planner import Update, consequences, plan
from kubestrata.lifecycle.rebuild import rebuild
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.lifecycle.restoration import Restoration
from kubestrata.lifecycle.sequence import REMOVE, RESTART, UPGRADE, Conditions
from kubestrata.lifecycle.state import ClusterState
from kubestrata.runner import job
from kubestrata.runner.adoption import rehearse
from kubestrata.sandbox.plane import ControlPlane
from kubestrata.spec.drift import not_ignored
from kubestrata.spec.nodes import Node
from kubestrata.updates import command, first_roll, variables
from kubestrata.updates.approval import require_approved
from kubestrata.updates.situation import Situation
from kubestrata.updates.values import command_change


@dataclass(frozen=True)
class Decision:
    record: ClusterRecord
    files: dict[str, str]
    is_new: bool
    held: tuple[str, ...] = ()
    """The nodes whose VMs stay as they are, whatever the file says."""
    restoration: Restoration | None = None


def decide(ctx: Situation, nodes: Sequence[Node]) -> Decision:
    saved = ctx.saved
    last, environment = job.last_record(saved), job.last_variables(saved)
    finished, current, outputs = job.is_finished(saved), job.applied_state(ctx.project, saved), job.last_outputs(saved)
    kubeconfig = outputs.get("kubeconfig")
    conditions = Conditions(
        resumed=last is not None and not finished,
        sandbox_stopped=bool(environment)
        and current.sandbox
        and not ControlPlane.of(environment[job.CLUSTER_ID_VARIABLE]).is_running,
        kubeconfig_expiring=bool(kubeconfig and certificates.needs_renewal(kubeconfig)),
    )
    desired, restoration = desired_state(ctx, nodes, current), Restoration.read(saved)
    for warning in resolvers.loop_warnings(desired):
        ctx.log.warn(warning)
    if adopting := adoption.adopts(last, current, desired, adopted=ctx.spec.cluster.adopted, finished=finished):
        update = adoption.adoption(current, desired)
    elif restoration:
        update = rebuild(current, desired, restoration)
    else:
        current = with_node_drift(ctx, current, desired, outputs) if finished and kubeconfig else current
        effects, notes = variables.judge(ctx.spec, current, desired)
        updates = plan(current, desired, replace(conditions, effects=effects))
        notes = consequences(current, desired, len(updates), resumed=conditions.resumed) + notes
        notes += first_roll.notes(ctx, current, updates[0].steps)
        _announce(ctx, current, desired, updates, conditions, notes)
        update = updates[0]
        if kubeconfig:
            _warn_of_budgets(ctx, current, updates, outputs)
    files = inventory.render(update.target, update.target.members)
    leaving, pinned = current.by_name.keys() - update.target.by_name.keys(), job.pinned_host_keys(saved)
    record = ClusterRecord(
        cluster=ctx.spec.original_name,
        generation=last.generation + 1 if last else 1,
        fingerprint=command.fingerprint(ctx, files),
        baseline=current,
        target=update.target,
        steps=update.steps,
        resumed=conditions.resumed,
        held=update.held,
        options=declared_options(ctx.spec.cluster),
        departing_host_keys={name: pinned[name] for name in current.by_name if name in leaving and name in pinned},
    )
    if adopting:
        _begin_adoption(ctx, record, files)
    if last and finished and not record.steps and _goal(record) == _goal(last):
        return Decision(last, files, is_new=False)
    if restoration:
        untouched = tuple(name for name in current.by_name if name not in restoration.lost)
        return Decision(record, files, is_new=True, held=untouched, restoration=restoration)
    return Decision(record, files, is_new=True, held=record.held)


def _begin_adoption(ctx: Situation, record: ClusterRecord, files: dict[str, str]) -> None:
    """Announces an adoption. An update first compares the machines with the file; a preview contacts none."""
    if not ctx.is_preview:
        rehearse(ctx.project, record, ctx.secrets, retry=job.RECORD in ctx.saved)
    keys = map(job.host_key_address, (BASTION, *record.target.by_name))
    addresses = [job.COMMAND, *(f"file/{name}" for name in files), *keys]
    notes = adoption.notes(record.target)
    ctx.log.info("\n".join([f"This update adopts {record.cluster}.", *notes]))
    tell_cli(ProgramReport(notes=notes, adopted=[each for each in addresses if each not in ctx.saved]))


def _goal(record: ClusterRecord) -> object:
    return record.target, record.options, record.fingerprint


def desired_state(ctx: Situation, nodes: Sequence[Node], current: ClusterState) -> ClusterState:
    spec, cluster = ctx.spec, ctx.spec.cluster
    release = None
    if checkout := review.checkout_of(spec):
        review.check_versions(spec, checkout)
        for warning in review.unknown_variables(spec, checkout):
            ctx.log.warn(warning)
        release = cluster.kubespray.version or checkout.release
    is_local = not cluster.sandbox and any(node.connection == "local" for node in nodes)
    declared = declared_state(
        cluster,
        nodes,
        release=release,
        playbooks={file: surroundings.playbook_digest(spec.root / file) for file in playbook_files(cluster, nodes)},
        secrets={key: ctx.secrets.digest(key) for key in spec.secret_keys("cluster")},
        local_machine=surroundings.machine_identity() if is_local else None,
    )
    return resolvers.without_loop(current, declared, adopted=cluster.adopted)


def _announce(
    ctx: Situation,
    current: ClusterState,
    desired: ClusterState,
    updates: list[Update],
    conditions: Conditions,
    notes: list[str],
) -> None:
    steps = []
    for number, update in enumerate(updates, 1):
        suffix = f" (update {number})" if len(updates) > 1 else ""
        steps += [PlannedStep(s.playbook, s.limit, s.reason, f"{s}{suffix}", update=number) for s in update.steps]
    changes = list(command_change(ctx.spec.stack("cluster"), current, desired))
    require_approved(cli_orders(is_preview=ctx.is_preview).approval, changes, steps)
    lines = [f"step {number}: {step.text}" for number, step in enumerate(steps, 1)] + notes
    lines += [] if to_cli() else text.as_lines(changes)  # to the engine, the command's inputs are opaque
    if lines:
        ctx.log.info("\n".join(lines))
    tell_cli(ProgramReport(steps, notes, changes=changes, again=updates[0].again, stopped=conditions.sandbox_stopped))


def _warn_of_budgets(ctx: Situation, current: ClusterState, updates: list[Update], outputs: Mapping[str, Any]) -> None:
    steps = (step for update in updates for step in update.steps if step.playbook in (UPGRADE, REMOVE, RESTART))
    touched = {name for step in steps for name in step.touched}
    if not (drained := [current.node_name(member) for member in current.members if member.name in touched]):
        return
    with (
        contextlib.suppress(KubestrataError),  # the steps themselves say what does not answer
        Kube(str(usable_kubeconfig(ctx.spec, ctx.secrets, outputs)), timeout=10) as kube,
    ):
        for budget in blocking_budgets(kube, drained):
            ctx.log.warn(f"{budget}. Unless its owner lifts it after the cordon, the update stops at that drain.")


def _warn_of_drift(ctx: Situation, warning: str) -> None:
    ctx.log.warn(warning)
    ctx.lasting_drift.append(warning)


def note_overdue_backups(ctx: Situation) -> None:
    if (
        ctx.spec.cluster.backup
        and ctx.secrets.has_cli
        and (cluster_id := job.last_outputs(ctx.saved).get("cluster_id"))
    ):
        try:
            for each in not_ignored(Shelf.of(ctx.spec).findings(cluster_id), ctx.spec.drift.ignore):
                _warn_of_drift(ctx, f"drift: {describe(each)}")
        except KubestrataError as error:
            _warn_of_drift(ctx, f"the backups were not looked at: {error}")


def with_node_drift(
    ctx: Situation, current: ClusterState, desired: ClusterState, outputs: Mapping[str, Any]
) -> ClusterState:
    """Warns of drift, and has the planner set labels and taints again. `outputs` are the last finished update's."""
    if not current.installed or current.sandbox:
        return current
    try:
        kubeconfig = str(usable_kubeconfig(ctx.spec, ctx.secrets, outputs))
        with Kube(kubeconfig, timeout=10) as kube:
            found = [*observe_nodes(kube, current), *observe_certificates(kubeconfig, renewable=True)]
    except KubestrataError as error:
        # Only warn, since this very update may be what brings the cluster back.
        _warn_of_drift(ctx, f"the nodes were not looked at for drift: {error}")
        return current
    marks = set()
    for each in not_ignored(found, ctx.spec.drift.ignore):
        was, wanted = current.by_name.get(each.name), desired.by_name.get(each.name)
        if each.kind == "Node" and was and (not wanted or wanted.generation != was.generation):
            continue  # it is about to leave
        if not each.repairable:
            _warn_of_drift(ctx, f"drift: {describe(each)}")
        elif each.kind == "Node":
            ctx.log.info(f"repair {describe(each)}")
            marks.add(f"labels:{each.name}")
    return current.but(unfinished=tuple(sorted({*current.unfinished, *marks}))) if marks else current
