"""Carries out an `up`: the cluster stack, then the apps."""

from collections.abc import Callable
from dataclasses import replace

from kubestrata.base.changes import outermost
from kubestrata.base.channel import Orders
from kubestrata.base.console import say
from kubestrata.engine.apps import require_passable, up_apps
from kubestrata.engine.cluster import up_cluster
from kubestrata.engine.events import Outcome
from kubestrata.engine.planning import Plan, layers
from kubestrata.engine.plans.review import Review
from kubestrata.engine.session import Session
from kubestrata.spec.load import Layer


def apply(
    session: Session,
    only: Layer | None,
    orders: Orders,
    plan: Plan | None = None,
    *,
    review: Review | None = None,
    agree: Callable[[Layer], Plan] | None = None,
) -> int:
    """Returns the number of changes. `agree` asks about the apps of a sandbox that the `plan` found stopped."""
    wanted = [layer for layer in layers(session, only) if not plan or layer in plan.spared]
    count, is_first = 0, True
    with session.reading_once():

        def before_the_cluster() -> None:
            if "apps" not in wanted or not is_first:
                return
            if not plan:
                require_passable(session)
            session.stack("cluster").create_if_new()
            session.stack("apps").create_ahead()

        def update(layer: Layer) -> Outcome:
            spared = plan.spared.get(layer, []) if plan else []
            if layer == "cluster":
                return up_cluster(session, orders, spared, before_the_cluster)
            return up_apps(session, orders, spared)

        for layer in wanted:
            if layer == "apps" and agree and plan and plan.is_stopped:
                orders = replace(orders, approval=(plan := agree(layer)).approval)
            again = True
            while again:  # replacing a node takes two updates: it leaves, then it joins
                if review and not is_first:
                    review.before_later_update(layer)
                say(f"{session.spec.stack(layer)}:")
                outcome = update(layer)
                if not outcome.changes:
                    say("  no changes")
                count += len(outermost(outcome.changes))
                again, is_first = outcome.report.again, False
                if again and (approval := orders.approval):  # only the first can be previewed
                    open_stacks = [*approval.open_stacks, session.spec.stack(layer)]
                    orders = replace(orders, approval=replace(approval, open_stacks=open_stacks))
    return count
