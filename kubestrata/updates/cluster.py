"""Compares what the stack saved with the file, and comes to the record of this update or a refusal."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

import kubestrata.base.channel as report
from components.kubespray import fingerprint
from components.node_drift import with_node_drift
from kubestrata.hosts import surroundings
from kubestrata.hosts.ssh import BASTION
from kubestrata.kube import certificates
from kubestrata.kubespray import inventory, review
from kubestrata.lifecycle import adoption
from kubestrata.lifecycle.declared import declared_options, declared_state, playbook_files
from kubestrata.lifecycle.planner import Update, plan
from kubestrata.lifecycle.record import ClusterRecord, settle
from kubestrata.lifecycle.sequence import Conditions
from kubestrata.lifecycle.state import ClusterState
from kubestrata.lifecycle.wording import consequences
from kubestrata.runner import job
from kubestrata.runner.adoption import rehearse
from kubestrata.runner.progress import ProgressFile
from kubestrata.sandbox.plane import ControlPlane
from kubestrata.spec.nodes import Node
from stacks.context import Context
from stacks.saved import Saved


@dataclass(frozen=True)
class Decision:
    record: ClusterRecord
    files: dict[str, str]
    is_new: bool


def last_record(saved: Saved) -> ClusterRecord | None:
    return ClusterRecord.decode(saved[job.RECORD].outputs["input"]) if job.RECORD in saved else None


def decide(ctx: Context, nodes: Sequence[Node], saved: Saved) -> Decision:
    last = last_record(saved)
    ran = saved[job.COMMAND].outputs if job.COMMAND in saved else {}
    environment = ran.get("environment") or {}
    finished = last is not None and environment.get(job.GENERATION_VARIABLE) == str(last.generation)
    current = ClusterState()
    if last:
        vms = [name.removeprefix("vm/") for name in saved if name.startswith("vm/")]
        current = last.target if finished else settle(last, ProgressFile(ctx.project, last).read(), vms)
    outputs = json.loads(ran.get("stdout") or "{}")
    kubeconfig = outputs.get("kubeconfig")
    conditions = Conditions(
        resumed=last is not None and not finished,
        sandbox_stopped=bool(ran)
        and current.sandbox
        and not ControlPlane.of(environment[job.CLUSTER_ID_VARIABLE]).is_running,
        kubeconfig_expiring=bool(kubeconfig) and certificates.needs_renewal(kubeconfig),
    )
    desired = _desired(ctx, nodes)
    if adopting := adoption.adopts(last, current, desired, adopted=ctx.spec.cluster.adopted, finished=finished):
        update = adoption.adoption(current, desired)
    else:
        current = with_node_drift(ctx, current, desired, outputs) if finished and kubeconfig else current
        updates = plan(current, desired, conditions)
        _announce(current, desired, updates, conditions)
        update = updates[0]
    files = inventory.render(update.target, update.target.members)
    leaving = (member.name for member in current.members if member.name not in update.target.by_name)
    pinned = {name: saved.get(job.host_key_address(name)) for name in leaving}
    record = ClusterRecord(
        cluster=ctx.spec.name,
        generation=last.generation + 1 if last else 1,
        fingerprint=fingerprint(ctx, files),
        baseline=current,
        target=update.target,
        steps=update.steps,
        resumed=conditions.resumed,
        held=update.held,
        options=declared_options(ctx.spec.cluster),
        departing_host_keys={name: key.outputs["key"] for name, key in pinned.items() if key},
    )
    if adopting:
        _begin_adoption(ctx, record, files, saved)
    if last and finished and not record.steps and _goal(record) == _goal(last):
        return Decision(last, files, is_new=False)
    return Decision(record, files, is_new=True)


def _begin_adoption(ctx: Context, record: ClusterRecord, files: dict[str, str], saved: Saved) -> None:
    """A preview reaches no machine. An update compares before it registers anything."""
    if not pulumi.runtime.is_dry_run():
        rehearse(ctx.project, record, ctx.secrets, retry=job.RECORD in saved)
    keys = map(job.host_key_address, (BASTION, *record.target.by_name))
    addresses = [job.COMMAND, *(f"file/{name}" for name in files), *keys]
    notes = adoption.notes(record.target)
    pulumi.log.info("\n".join([f"This update adopts {record.cluster}.", *notes]))
    report.tell_cli(steps=[], notes=notes, again=False, adopted=[each for each in addresses if each not in saved])


def _goal(record: ClusterRecord) -> object:
    return record.target, record.options, record.fingerprint


def _desired(ctx: Context, nodes: Sequence[Node]) -> ClusterState:
    spec, cluster = ctx.spec, ctx.spec.cluster
    release = None
    if checkout := review.checkout_of(spec):
        review.check_versions(spec, checkout)
        for warning in review.unknown_variables(spec, checkout):
            pulumi.log.warn(warning)
        release = cluster.kubespray.version or checkout.release
    is_local = not cluster.sandbox and any(node.connection == "local" for node in nodes)
    return declared_state(
        cluster,
        nodes,
        release=release,
        playbooks={file: surroundings.playbook_digest(spec.root / file) for file in playbook_files(cluster, nodes)},
        secrets={key: ctx.secrets.digest(key) for key in spec.secret_keys("cluster")},
        local_machine=surroundings.machine_identity() if is_local else None,
    )


def _announce(current: ClusterState, desired: ClusterState, updates: list[Update], conditions: Conditions) -> None:
    steps = [
        {
            "playbook": step.playbook,
            "limit": list(step.limit),
            "reason": step.reason,
            "update": number,
            "text": f"{step} (update {number})" if len(updates) > 1 else str(step),
        }
        for number, update in enumerate(updates, 1)
        for step in update.steps
    ]
    notes = consequences(current, desired, len(updates), resumed=conditions.resumed)
    lines = [f"step {number}: {step['text']}" for number, step in enumerate(steps, 1)] + notes
    if lines:
        pulumi.log.info("\n".join(lines))
    report.tell_cli(steps=steps, notes=notes, again=updates[0].again, stopped=conditions.sandbox_stopped)
