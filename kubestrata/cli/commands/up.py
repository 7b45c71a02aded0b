from dataclasses import replace
from pathlib import Path

import click

from kubestrata.base.changes import outermost
from kubestrata.base.channel import Orders
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import ask, name_argument, only_option, result, wants_colour, with_project, yes_option
from kubestrata.engine.apps import require_passable, up_apps
from kubestrata.engine.planning import Plan, layers, make_plan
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
    approval = None
    if review:
        only, approval = review.saved.only, review.saved.approval
        result(review.before_any_update().as_text(colour=wants_colour()))
    elif not yes:
        plan = _agreed(session, only)
        approval = plan.approval
    elif only is None and session.spec.has_kubernetes:
        require_passable(session)
    count, is_first = 0, True
    for layer in layers(session, only):
        if layer == "apps" and not review and not yes and plan.is_stopped:
            approval = _agreed(session, layer).approval
        again = True
        while again:  # replacing a node takes two updates: it leaves, then it joins
            if review and not is_first:
                review.before_later_update(layer)
            say(f"{session.spec.stack(layer)}:")
            outcome = (
                session.stack(layer).up(Orders(approval=approval)) if layer == "cluster" else up_apps(session, approval)
            )
            count += len(outermost(outcome.changes))
            again, is_first = outcome.report.again, False
            if again and approval:  # only the first of them can be previewed, but the plan has the steps of all
                approval = replace(approval, open_stacks=[*approval.open_stacks, session.spec.stack(layer)])
    result(f"{session.spec.name} is up: {count or 'no'} change{'' if count == 1 else 's'}.")


def _agreed(session: Session, only: Layer | None) -> Plan:
    plan = make_plan(session, only)
    result(plan.as_text(colour=wants_colour()))
    if plan.changes and ask("Apply this? [y/N]").lower() not in ("y", "yes"):
        raise KubestrataError("nothing was changed.")
    return plan
