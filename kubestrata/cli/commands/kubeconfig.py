import click

from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.engine.session import Session
from kubestrata.project import Project


@click.command("kubeconfig")
@name_argument
@with_project
def command(project: Project, name: str | None) -> None:
    """Print the cluster's kubeconfig."""
    result(Session.open(project, name).kubeconfig().rstrip())
