"""Previews a cluster's stacks and puts the result in words."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from kubestrata.base.channel import Orders, PlannedStep
from kubestrata.engine.apps import plan_apps
from kubestrata.engine.events import Change, Outcome
from kubestrata.engine.session import Session
from kubestrata.spec.load import LAYERS, Layer

_SIGNS = {"create": "+", "update": "~", "delete": "-", "replace": "±", "adopt": "="}


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    steps: list[PlannedStep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    python_values: dict[str, str] = field(default_factory=dict, repr=False)
    """Quick digests of inputs that may be secret. Never shown."""

    def add(self, outcome: Outcome) -> None:
        self.changes += sorted(outcome.changes, key=lambda change: change.address)
        self.steps += outcome.report.steps
        self.notes += outcome.report.notes
        self.warnings += outcome.warnings
        self.python_values |= outcome.report.python_values

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "python_values"}

    def __str__(self) -> str:
        lines = []
        for stack in dict.fromkeys(change.stack for change in self.changes):
            lines.append(f"{stack}:")
            for change in (change for change in self.changes if change.stack == stack):
                fields = f" ({', '.join(change.fields)})" if change.fields else ""
                lines.append(f"  {_SIGNS[change.action]} {change.action} {change.address}{fields}")
        if self.steps:
            lines += ["Steps:", *(f"  {number}. {step.text}" for number, step in enumerate(self.steps, 1))]
        return "\n".join([*lines, *self.notes, f"{self.headline}."])

    @property
    def headline(self) -> str:
        count = len(self.changes)
        return f"{count or 'No'} change{'' if count == 1 else 's'}"


def layers(session: Session, only: Layer | None) -> list[Layer]:
    return [layer for layer in LAYERS if only in (None, layer) and (layer == "cluster" or session.spec.has_kubernetes)]


def make_plan(session: Session, only: Layer | None, *, digest_python: bool = False) -> Plan:
    plan, wanted, orders = Plan(), layers(session, only), Orders(session.settings, digest_python=digest_python)
    # Preview both stacks at once, unless the first preview must make the stack or both would open the same tunnel.
    at_once = (
        len(wanted) > 1 and session.stack("cluster").settings_file.exists() and not session.spec.cluster.ssh.bastion
    )
    with ThreadPoolExecutor() as pool:
        apps = pool.submit(plan_apps, session, orders).result if at_once else partial(plan_apps, session, orders)
        for layer in wanted:
            outcome = session.stack(layer).preview(orders) if layer == "cluster" else apps()
            plan.add(outcome)
            if outcome.report.stopped and only is None:
                plan.notes.append("The apps can be compared once the cluster runs again.")
                break
    return plan
