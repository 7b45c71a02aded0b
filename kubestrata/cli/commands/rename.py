import click

from kubestrata.cli import completion
from kubestrata.cli.options import result, with_project
from kubestrata.engine.renaming import rename
from kubestrata.spec.project import Project


@click.command("rename")
@click.argument("old", shell_complete=completion.clusters)
@click.argument("new")
@with_project
def command(project: Project, old: str, new: str) -> None:
    """Rename a cluster with its file, state and secrets. Nothing in the cluster changes."""
    file = rename(project, old, new)
    result(f"{old} is now {new}. Commit {file} and the Pulumi.*.yaml files.")
    if (original := Project(project.root).original_name(new)) != new:
        result(f"Its marks, its backups and ${{cluster.name}} keep the name {original}, so leave original_name there.")
