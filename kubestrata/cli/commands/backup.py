from pathlib import Path

import click

from kubestrata.backups.shelf import Shelf
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.engine import backups
from kubestrata.engine.session import Session
from kubestrata.spec.project import Project


@click.command("backup")
@name_argument
@click.option("--out", type=Path, metavar="FILE", help="Instead of a new file where cluster.backup.to says.")
@click.option("--list", "wants_list", is_flag=True, help="Take none, and list the stored ones, the newest first.")
@with_project
def command(project: Project, name: str | None, out: Path | None, wants_list: bool) -> None:
    """Save etcd, the cluster's keys and both stacks' state in one encrypted file, and print where it is."""
    if out and wants_list:
        raise click.UsageError("--list takes no backup, so it goes without --out.")
    if out and (out.exists() or not out.absolute().parent.is_dir()):
        raise KubestrataError(f"--out {out} must be a new file in a folder that exists.")
    session = Session.open(project, name)
    if not wants_list:
        return result(backups.take(session, out))
    shelf = Shelf.of(session.spec)
    if not (entries := shelf.entries()):
        say(f"{shelf.store.where()} has no backup of {shelf.cluster}.")
    for entry in entries:
        result(shelf.store.where(entry.name))
    return None
