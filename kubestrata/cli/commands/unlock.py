import click

from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.engine.session import Session
from kubestrata.spec.load import LAYERS
from kubestrata.spec.project import Project


@click.command("unlock")
@name_argument
@with_project
def command(project: Project, name: str | None) -> None:
    """Clear the lock and pending operations that a killed run left.

    Make sure first that the run is over.
    """
    session = Session.open(project, name)
    for layer in LAYERS:
        session.stack(layer).unlock()
    result(f"{session.spec.name} is unlocked. The next `up` carries on.")
