"""What `up` shows and asks."""

from kubestrata.base.channel import Orders
from kubestrata.base.errors import KubestrataError
from kubestrata.base.selection import Selection
from kubestrata.cli.options import ask, result, wants_colour
from kubestrata.engine.applying import apply
from kubestrata.engine.planning import Plan, make_plan
from kubestrata.engine.plans.review import Review
from kubestrata.engine.session import Session
from kubestrata.spec.load import Layer


def apply_file(session: Session, only: Layer | None, selection: Selection, *, yes: bool) -> str:
    def agreed(only: Layer | None) -> Plan:
        plan = make_plan(session, only, selection=selection)
        result(plan.as_text(colour=wants_colour()))
        if plan.changes and not yes and ask("Apply this? [y/N]").lower() not in ("y", "yes"):
            raise KubestrataError("nothing was changed.")
        return plan

    plan = agreed(only) if selection or not yes else None
    orders = Orders(approval=plan.approval if plan else None, selection=selection)
    return _summary(session, apply(session, only, orders, plan, agree=agreed), plan)


def apply_saved(review: Review) -> str:
    saved, plan = review.saved, review.before_any_update()
    result(plan.as_text(colour=wants_colour()))
    orders = Orders(approval=saved.approval, selection=saved.selection)
    return _summary(review.session, apply(review.session, saved.only, orders, plan, review=review), plan)


def _summary(session: Session, count: int, plan: Plan | None) -> str:
    rest = f", and {len(plan.left_out)} left out" if plan and plan.left_out else ""
    return f"{session.spec.name} is up: {count or 'no'} change{'' if count == 1 else 's'}{rest}."
