import json
from pathlib import Path

import click

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.base.selection import Selection
from kubestrata.cli.options import name_argument, only_option, result, selection_options, wants_colour, with_project
from kubestrata.engine.planning import make_plan
from kubestrata.engine.plans.file import require_room
from kubestrata.engine.plans.review import save_plan
from kubestrata.engine.session import Session
from kubestrata.schedule.actions import require_shared_state
from kubestrata.schedule.results import Results, preview
from kubestrata.schedule.summary import FORMATS, render
from kubestrata.spec.load import Layer
from kubestrata.spec.project import Project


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
    only: Layer | None,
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
    if every:
        if name or settings or out or selection:
            raise click.UsageError(
                "NAME, --set, --out, --target and --keep-drift are for one cluster. Leave them out, or --all."
            )
        results = _preview_all(project, only)
        result(render(results, form, full=full, colour=wants_colour()))
        return results.exit_code if detailed_exitcode or results.errors else 0
    if out:
        require_room(out)
    session = Session.open(project, name, settings)
    plan, saved = save_plan(session, only, selection) if out else (make_plan(session, only, selection=selection), None)
    if form == "markdown":
        result(render(Results(plans={session.spec.name: plan}), form))
    else:
        result(
            json.dumps(plan.as_json(), indent=2) if form == "json" else plan.as_text(full=full, colour=wants_colour())
        )
    if out and saved:
        saved.write(out)
        say(
            f"warning: `up` will refuse {out}: --set is for previews."
            if settings
            else f"Next: kubestrata up --plan {out}"
        )
    return 2 if detailed_exitcode and plan.changes else 0


def _preview_all(project: Project, only: Layer | None) -> Results:
    try:
        require_shared_state(project)
        return preview(project, project.cluster_names or [project.choose(None)], only)
    except KubestrataError as error:
        return Results(failures=[(project.root.name, str(error))])
