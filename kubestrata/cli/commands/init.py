from pathlib import Path

import click

from kubestrata.cli.options import result
from kubestrata.errors import KubestrataError
from kubestrata.scaffold import STARTERS, write_project


@click.command("init")
@click.argument("directory", type=Path, metavar="DIR")
@click.option("--starter", type=click.Choice(list(STARTERS)), default="sandbox", help="The first cluster file.")
@click.option("--backend", metavar="URL", help="Where Pulumi keeps the state, such as s3://bucket/path.")
def command(directory: Path, starter: str, backend: str | None) -> None:
    """Write a new project, or add what an existing one lacks."""
    if backend and "://" not in backend:
        raise KubestrataError(f"--backend {backend} is not a URL. Use one such as s3://bucket or file:///srv/state.")
    if backend and (directory / "Pulumi.yaml").exists():
        raise KubestrataError(
            f"{directory} has a Pulumi.yaml already. Move the state first, then set backend.url there."
        )
    for name in write_project(directory, starter=starter, backend=backend):
        result(f"wrote {directory / name}")
    result(f"Next: kubestrata -C {directory} plan")
