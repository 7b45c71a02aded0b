import json
from pathlib import Path

import click

from kubestrata.base.finding import as_json
from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.drift import wording
from kubestrata.engine.check import check
from kubestrata.spec.project import Project

_FORMATS = {
    "text": wording.as_text,
    "json": lambda reports: json.dumps(as_json(reports), indent=2),
    "markdown": wording.as_markdown,
}


@click.command("drift")
@name_argument
@click.option("--all", "every", is_flag=True, help="Check every cluster of the project.")
@click.option("--json", "wants_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--format", "style", type=click.Choice(list(_FORMATS)), default="text", help="How to print them.")
@click.option("--kubeconfig", type=Path, metavar="FILE", help="Look with this one, and leave the state encrypted.")
@with_project
def command(
    project: Project, name: str | None, every: bool, wants_json: bool, style: str, kubeconfig: Path | None
) -> int:
    """Report what changed outside since the last up. Exit 0 for nothing, 2 for drift, 1 for an error."""
    if every and (name or kubeconfig):
        raise click.UsageError("--all goes with neither a cluster's name nor --kubeconfig.")
    names = project.cluster_names if every and project.cluster_names else [project.choose(name)]
    reports = [check(project, each, kubeconfig) for each in names]
    result(_FORMATS["json" if wants_json else style](reports))
    codes = {report.exit_code for report in reports}
    return 1 if 1 in codes else max(codes)
