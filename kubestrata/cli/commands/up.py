from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubestrata.backend.stored import read_ahead
from kubestrata.base.selection import Selection
from kubestrata.cli.options import name_argument, only_option, result, selection_options, with_project, yes_option
from kubestrata.spec.project import Project

if TYPE_CHECKING:
    from kubestrata.spec.load import Layer


@click.command("up")
@name_argument
@only_option
@selection_options
@yes_option
@click.option("--plan", "plan_file", type=Path, metavar="FILE", help="Apply a saved plan unasked, and nothing else.")
@with_project
def command(
    project: Project, name: str | None, only: "Layer | None", selection: Selection, yes: bool, plan_file: Path | None
) -> None:
    """Show the plan, ask, and apply it: the cluster, then the apps."""
    if plan_file and selection:
        raise click.UsageError("a saved plan has its own --target and --keep-drift. Give them to `plan --out`.")
    if plan_file:
        from kubestrata.cli.applying import apply_saved
        from kubestrata.engine.plans.file import SavedPlan
        from kubestrata.engine.plans.review import Review

        return result(apply_saved(Review.open(SavedPlan.read(plan_file), project, name, only)))
    # Pulumi's first run, which reads the state or makes the stack, overlaps with the imports.
    read_ahead(project, name)
    from kubestrata.engine.session import Session

    session = Session.open(project, name)
    if only != "apps":
        session.stack("cluster").create_ahead()
    from kubestrata.cli.applying import apply_file

    return result(apply_file(session, only, selection, yes=yes))
