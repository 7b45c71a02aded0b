import click

from kubestrata.cli.options import confirm_by_name, name_argument, result, with_project, yes_option
from kubestrata.engine.apps import destroy_apps
from kubestrata.engine.session import Session
from kubestrata.project import Project


@click.command("destroy")
@name_argument
@yes_option
@click.option("--reset-hosts", is_flag=True, help="Also wipe Kubernetes from the machines that are no VMs of ours.")
@with_project
def command(project: Project, name: str | None, yes: bool, reset_hosts: bool) -> None:
    """Delete the apps, then the cluster."""
    session = Session.open(project, name)
    if not yes:
        confirm_by_name(session.spec.name, "This deletes the apps and the cluster.")
    destroy_apps(session, cluster_goes_too=session.spec.cluster.sandbox)
    session.stack("cluster").destroy()
    result(f"{session.spec.name} is destroyed.")
