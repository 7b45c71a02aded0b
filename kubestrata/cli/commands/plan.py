import json

import click

from kubestrata.cli.options import name_argument, only_option, result, with_project
from kubestrata.cli.planning import make_plan
from kubestrata.engine.session import Session
from kubestrata.project import Project
from kubestrata.spec.load import Layer


@click.command("plan")
@name_argument
@only_option
@click.option("--detailed-exitcode", is_flag=True, help="Exit 0 for nothing to do, 2 for changes, 1 for an error.")
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Preview as if the file said so.")
@with_project
def command(
    project: Project,
    name: str | None,
    only: Layer | None,
    detailed_exitcode: bool,
    as_json: bool,
    settings: tuple[str, ...],
) -> int:
    """Preview both stacks."""
    plan = make_plan(Session.open(project, name, settings), only)
    result(json.dumps(plan.as_json(), indent=2) if as_json else str(plan))
    return 2 if detailed_exitcode and plan.changes else 0
