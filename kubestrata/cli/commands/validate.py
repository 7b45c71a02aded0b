import click

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.spec.load import Spec, load
from kubestrata.spec.project import Project


@click.command("validate")
@name_argument
@with_project
def command(project: Project, name: str | None) -> int:
    """Check a cluster's files, or every cluster's, offline."""
    failed = False
    for each in project.cluster_names if name is None and project.cluster_names else [project.choose(name)]:
        try:
            spec = load(project, each)
            for warning in spec.warnings:
                say(f"warning: {warning}")
            if not spec.cluster.sandbox and any(node.roles for node in spec.nodes):
                _review(spec)
            result(f"{each} is valid.")
        except KubestrataError as error:
            say(str(error))
            failed = True
    return int(failed)


def _review(spec: Spec) -> None:
    from kubestrata.kubespray import review  # slow to import, and only for clusters that run kubespray

    if checkout := review.checkout_of(spec, offline=True):
        review.check_versions(spec, checkout)
        for warning in review.unknown_variables(spec, checkout):
            say(f"warning: {warning}")
