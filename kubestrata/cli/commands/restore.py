from pathlib import Path

import click

from kubestrata.cli.options import confirm_by_name, result, with_project, yes_option
from kubestrata.engine.machines import live_cluster
from kubestrata.engine.session import Session
from kubestrata.runner import etcd
from kubestrata.spec.project import Project


@click.command("restore")
@click.argument("words", nargs=-1, required=True, metavar="[NAME] FILE")
@yes_option
@with_project
def command(project: Project, words: tuple[str, ...], yes: bool) -> None:
    """Put every object in the cluster back to an etcd snapshot."""
    if len(words) > 2:
        raise click.UsageError("give a cluster's name and one file.")
    file = Path(words[-1])
    etcd.check_snapshot(file)
    session = Session.open(project, words[0] if len(words) == 2 else None)
    name = session.spec.name
    with live_cluster(session) as live:
        if not yes:
            confirm_by_name(name, f"Whatever changed in {name} since {file} is lost, and its API stops for a moment.")
        etcd.restore(live, file)
    result(f"{name} is restored. Run `kubestrata up {name}` to bring the apps back in line with the file.")
