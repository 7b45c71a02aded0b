import datetime

import click

from kubestrata.backend import copies
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import result, with_project
from kubestrata.spec.project import Project


@click.command("recover")
@with_project
def command(project: Project) -> None:
    """Bring back the state and passphrase from this machine's copy, after git clean or in a new clone."""
    if not copies.for_project(project):
        raise KubestrataError(
            "this machine has no copy of this project's state. `kubestrata restore NAME FILE` takes it from a backup."
        )
    recovered = list(copies.recover(project))
    for copy, files in recovered:
        written = f", as written {datetime.datetime.fromtimestamp(copy.written, datetime.UTC):%Y-%m-%d %H:%M} UTC"
        result("\n  ".join([f"{copy.stack} is back{written * bool(copy.written)}:", *map(str, files)]))
    if not recovered:
        result("Nothing is missing.")
