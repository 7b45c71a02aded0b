from pathlib import Path

import click

from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.engine.machines import live_cluster
from kubestrata.engine.session import Session
from kubestrata.runner import etcd
from kubestrata.spec.project import Project


@click.command("backup")
@name_argument
@click.option("--out", type=Path, metavar="FILE", help="Instead of a new file in .kubestrata/NAME/backups/.")
@with_project
def command(project: Project, name: str | None, out: Path | None) -> None:
    """Save a verified etcd snapshot on this machine, and print its path."""
    if out and (out.exists() or not out.absolute().parent.is_dir()):
        raise KubestrataError(f"--out {out} must be a new file in a folder that exists.")
    with live_cluster(Session.open(project, name)) as live:
        result(str(etcd.snapshot(live, live.record.target.members, out)))
