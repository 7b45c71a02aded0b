from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubestrata.backend.stored import read_ahead
from kubestrata.base.selection import Selection
from kubestrata.cli.options import FORMATS, name_argument, only_option, selection_options, with_project
from kubestrata.spec.project import Project

if TYPE_CHECKING:
    from kubestrata.spec.load import Layer


@click.command("plan")
@name_argument
@only_option
@selection_options
@click.option("--all", "every", is_flag=True, help="Every cluster of the project.")
@click.option("--detailed-exitcode", is_flag=True, help="Exit 0 for nothing to do, 2 for changes, 1 for an error.")
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON.")
@click.option("--format", "form", type=click.Choice(FORMATS), help="How to print it.")
@click.option("--full", is_flag=True, help="Fold nothing in the text.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Preview as if the file said so.")
@click.option("--out", type=Path, metavar="FILE", help="Save the plan, for `up --plan`.")
@with_project
def command(
    project: Project,
    name: str | None,
    only: "Layer | None",
    selection: Selection,
    detailed_exitcode: bool,
    as_json: bool,
    settings: tuple[str, ...],
    every: bool = False,
    full: bool = False,
    form: str | None = None,
    out: Path | None = None,
) -> int:
    """Preview both stacks."""
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"give either --json or --format {form}.")
    form = "json" if as_json else form or "text"
    if every and (name or settings or out or selection):
        raise click.UsageError("NAME, --set, --out, --target and --keep-drift are for one cluster. Leave --all out.")
    if not every:
        read_ahead(project, name)
    from kubestrata.cli.planning import plan_all, plan_one
    from kubestrata.engine.session import Session

    if every:
        code = plan_all(project, only, form, full=full)
    else:
        code = plan_one(Session.open(project, name, settings), only, selection, form, out, full=full)
    return code if detailed_exitcode or code == 1 else 0
