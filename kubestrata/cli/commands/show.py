import click
import yaml

from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.spec.load import FORMAT, load
from kubestrata.spec.project import Project


@click.command("show")
@name_argument
@with_project
def command(project: Project, name: str | None) -> None:
    """Print the merged file, with pools expanded and secrets masked."""
    spec = load(project, project.choose(name))
    cluster = spec.cluster.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"node_pools", "nodes"})
    if spec.nodes:
        cluster["nodes"] = {
            node.name: node.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"name"})
            for node in spec.nodes
        }
    apps = spec.apps.model_dump(mode="json", by_alias=True, exclude_unset=True)
    document = {"format": FORMAT, "name": spec.name}
    document |= {"original_name": spec.original_name} if spec.original_name != spec.name else {}
    document |= {"cluster": cluster} | ({"apps": apps} if apps else {})
    result(yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120).rstrip())
