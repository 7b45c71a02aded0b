"""Previews a cluster's stacks and puts the result in words."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from kubestrata.base.changes import Approval, Change, outermost
from kubestrata.base.channel import Orders, PlannedStep
from kubestrata.changes import text
from kubestrata.engine.apps import plan_apps
from kubestrata.engine.events import Outcome
from kubestrata.engine.session import Session
from kubestrata.spec.load import LAYERS, Layer


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    steps: list[PlannedStep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    python_values: dict[str, str] = field(default_factory=dict, repr=False)
    """Quick digests of inputs that may be secret. Never shown."""
    foreseen: list[Change] = field(default_factory=list, repr=False)
    """The programs' own account of the changes, which they hold against the approval."""
    open_stacks: list[str] = field(default_factory=list)
    is_stopped: bool = False
    """Whether the apps are left out, because the sandbox is not running."""

    def add(self, outcome: Outcome) -> None:
        self.changes += sorted(outcome.changes, key=lambda change: change.address)
        self.foreseen += outcome.report.changes
        self.steps += outcome.report.steps
        self.notes += outcome.report.notes
        self.warnings += outcome.warnings
        self.python_values |= outcome.report.python_values

    @property
    def approval(self) -> Approval:
        return Approval.of([*self.changes, *self.foreseen], (step.key for step in self.steps), self.open_stacks)

    def as_json(self) -> dict[str, Any]:
        parts = {"changes": list(map(asdict, self.changes)), "steps": list(map(asdict, self.steps))}
        return parts | {"notes": self.notes, "warnings": self.warnings}

    def as_text(self, *, full: bool = False, colour: bool = False) -> str:
        lines = []
        for stack in dict.fromkeys(change.stack for change in self.changes):
            own = text.as_lines([change for change in self.changes if change.stack == stack], full=full)
            lines += [f"{stack}:", *(f"  {text.coloured(line) if colour else line}" for line in own)]
        if self.steps:
            lines += ["Steps:", *(f"  {number}. {step.text}" for number, step in enumerate(self.steps, 1))]
        return "\n".join([*lines, *self.notes, f"{self.headline}."])

    @property
    def headline(self) -> str:
        count = len(outermost(self.changes))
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
            plan.open_stacks += [session.spec.stack(layer)] * outcome.is_open
            if outcome.report.stopped and only is None:
                plan.is_stopped = True
                plan.notes.append("The apps can be compared once the cluster runs again.")
                break
    return plan
