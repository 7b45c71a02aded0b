import click

from kubestrata.base.console import say
from kubestrata.base.data import listed
from kubestrata.base.state import Snapshot
from kubestrata.cli.options import confirm_by_name, name_argument, result, with_project, yes_option
from kubestrata.engine.apps import destroy_apps
from kubestrata.engine.machines import live_cluster
from kubestrata.engine.session import Session
from kubestrata.hosts.tunnel import close_tunnel
from kubestrata.lifecycle.state import ClusterState, Member, names
from kubestrata.proxmox.survey import require_deletable
from kubestrata.runner import hosts
from kubestrata.runner.job import last_record
from kubestrata.spec.project import Project


@click.command("destroy")
@name_argument
@yes_option
@click.option("--reset-hosts", is_flag=True, help="Also wipe Kubernetes from the machines that are not its VMs.")
@with_project
def command(project: Project, name: str | None, yes: bool, reset_hosts: bool) -> None:
    """Delete the apps, then the cluster."""
    session = Session.open(project, name)
    name = session.spec.name
    saved = session.stack("cluster").snapshot()
    record = last_record(saved)
    state = record.target if record else ClusterState()
    existing = [member for member in state.members if member.roles and not member.vm_id and not state.sandbox]
    vms = list(saved.of_kind("vm"))
    if saved.of_kind("machine") or vms:
        require_deletable(session.spec, session.stack("cluster").secrets(), saved)
    fates = [f"This deletes the apps of {name}."]
    fates += ["The sandbox is stopped and its data deleted."] if state.sandbox else []
    fates += [f"These VMs are deleted, with their disks: {listed(vms, 50)}."] if vms else []
    if existing:
        fate = "is wiped from" if reset_hosts else "keeps running, unmanaged (--reset-hosts wipes it), on"
        fates.append(f"Kubernetes {fate}: {listed(names(existing), 50)}.")
    if yes:
        say("\n".join(fates))
    else:
        confirm_by_name(name, "\n".join(fates))
    survives = not record or (not reset_hosts and any(member.is_control for member in existing))
    destroy_apps(session, cluster_goes_too=not survives)
    if reset_hosts and existing:
        _reset(session, saved, existing)
    session.stack("cluster").destroy()
    close_tunnel(session.spec)
    result(f"{name} is destroyed.")


def _reset(session: Session, saved: Snapshot, members: list[Member]) -> None:
    with live_cluster(session, saved) as live:
        reachable = [member for member in members if hosts.answers_as_ours(live, member)]
        for member in members:
            if member not in reachable:
                say(f"warning: {member.name} is not reset: it does not answer, or this cluster never installed on it.")
        if reachable:
            everyone = [member for member in live.record.target.members if member.roles]
            live.playbooks.reset(everyone, names(reachable))
