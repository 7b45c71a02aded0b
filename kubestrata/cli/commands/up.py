from pathlib import Path

import click

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import ask, name_argument, only_option, result, with_project, yes_option
from kubestrata.engine.apps import up_apps
from kubestrata.engine.planning import layers, make_plan
from kubestrata.engine.plans.file import SavedPlan
from kubestrata.engine.plans.review import Review
from kubestrata.engine.session import Session
from kubestrata.spec.load import Layer
from kubestrata.spec.project import Project


@click.command("up")
@name_argument
@only_option
@yes_option
@click.option("--plan", "plan_file", type=Path, metavar="FILE", help="Apply a saved plan unasked, and nothing else.")
@with_project
def command(project: Project, name: str | None, only: Layer | None, yes: bool, plan_file: Path | None) -> None:
    """Show the plan, ask, and apply it: the cluster, then the apps."""
    review = Review.open(SavedPlan.read(plan_file), project, name, only) if plan_file else None
    session = review.session if review else Session.open(project, name)
    if review:
        only = review.saved.only
        result(str(review.before_any_update()))
    elif not yes:
        plan = make_plan(session, only)
        result(str(plan))
        if plan.changes and ask("Apply this? [y/N]").lower() not in ("y", "yes"):
            raise KubestrataError("nothing was changed.")
    count = 0
    for layer in layers(session, only):
        again = True
        while again:  # replacing a node takes two updates: it leaves, then it joins
            if review and count:
                review.before_later_update(layer)
            say(f"{session.spec.stack(layer)}:")
            outcome = session.stack(layer).up() if layer == "cluster" else up_apps(session)
            count += len(outcome.changes)
            again = outcome.report.again
    result(f"{session.spec.name} is up: {count or 'no'} change{'' if count == 1 else 's'}.")
