"""Previews a cluster's stacks and puts the result in words."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from kubestrata.base.changes import Approval, Change, outermost
from kubestrata.base.channel import Orders, PlannedStep
from kubestrata.base.data import abridged
from kubestrata.base.errors import KubestrataError
from kubestrata.base.selection import EVERYTHING, Selection, matches
from kubestrata.changes import text
from kubestrata.engine.apps import plan_apps
from kubestrata.engine.cluster import KINDS, plan_cluster
from kubestrata.engine.events import Outcome, address
from kubestrata.engine.session import Session
from kubestrata.spec.base import nearest
from kubestrata.spec.load import LAYERS, Layer

_LEFT_OUT = 20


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
    left_out: list[Change] = field(default_factory=list)
    """The changes that `--target` or `--keep-drift` does not choose."""
    spared: dict[Layer, list[str]] = field(default_factory=dict, repr=False)
    """For each stack that `up` is to take, the URNs of the user's Python that it leaves alone."""
    open_stacks: list[str] = field(default_factory=list)
    is_stopped: bool = False
    """Whether the apps are left out, because the sandbox is not running."""

    def add(self, outcome: Outcome) -> None:
        self.changes += sorted(outcome.changes, key=lambda change: change.address)
        self.foreseen += outcome.report.changes
        self.steps += outcome.report.steps
        self.left_out += sorted(outcome.report.left_out, key=lambda change: change.address)
        self.notes += outcome.report.notes
        self.warnings += outcome.warnings
        self.python_values |= outcome.report.python_values

    @property
    def approval(self) -> Approval:
        return Approval.of([*self.changes, *self.foreseen], (step.key for step in self.steps), self.open_stacks)

    def as_json(self) -> dict[str, Any]:
        parts = {"changes": list(map(asdict, self.changes)), "steps": list(map(asdict, self.steps))}
        left_out = [{"stack": each.stack, "address": each.address, "action": each.action} for each in self.left_out]
        return parts | {"left_out": left_out, "notes": self.notes, "warnings": self.warnings}

    def as_text(self, *, full: bool = False, colour: bool = False) -> str:
        lines = []
        for stack in dict.fromkeys(change.stack for change in self.changes):
            own = text.as_lines([change for change in self.changes if change.stack == stack], full=full)
            lines += [f"{stack}:", *(f"  {text.coloured(line) if colour else line}" for line in own)]
        if self.steps:
            lines += ["Steps:", *(f"  {number}. {step.text}" for number, step in enumerate(self.steps, 1))]
        if self.left_out:
            names = list(map(text.headline, self.left_out))
            lines += ["Left out:", *(f"  {line}" for line in (names if full else abridged(names, _LEFT_OUT)))]
        return "\n".join([*lines, *self.notes, f"{self.headline}."])

    @property
    def headline(self) -> str:
        count = len(outermost(self.changes))
        return f"{count or 'No'} change{'' if count == 1 else 's'}"


def layers(session: Session, only: Layer | None) -> list[Layer]:
    return [layer for layer in LAYERS if only in (None, layer) and (layer == "cluster" or session.spec.has_kubernetes)]


def make_plan(
    session: Session, only: Layer | None, *, digest_python: bool = False, selection: Selection = EVERYTHING
) -> Plan:
    plan, known = Plan(), set[str]()
    orders = Orders(session.settings, digest_python=digest_python, selection=selection)
    with session.reading_once(), ThreadPoolExecutor() as pool:
        wanted = [layer for layer in layers(session, only) if only or _is_aimed_at(session, layer, selection)]
        plan.notes += [
            f"{session.spec.stack(each)} was not looked at." for each in layers(session, only) if each not in wanted
        ]
        # Look at both stacks at once, unless the first preview must make the stack or both would open the same tunnel.
        at_once = (
            len(wanted) > 1 and session.stack("cluster").settings_file.exists() and not session.spec.cluster.ssh.bastion
        )
        apps = pool.submit(plan_apps, session, orders).result if at_once else partial(plan_apps, session, orders)
        for layer in wanted:
            outcome = plan_cluster(session, orders) if layer == "cluster" else apps()
            plan.add(outcome)
            plan.open_stacks += [session.spec.stack(layer)] * outcome.is_open
            if outcome.changes or not selection.targets:
                plan.spared[layer] = outcome.spared
            if selection.targets:
                known |= {*outcome.known, *(address(each.urn) for each in session.stack(layer).snapshot().resources)}
            if outcome.report.stopped and only is None:
                plan.is_stopped = True
                plan.spared["apps"] = []
                plan.notes.append("The apps can be compared once the cluster runs again.")
                return plan
    _require_known(selection, known | {each.address for each in (*plan.changes, *plan.left_out)}, only)
    return plan


def _is_aimed_at(session: Session, layer: Layer, selection: Selection) -> bool:
    """A stack that no target can mean is not looked at, so that its troubles do not stand in the way."""
    if not selection.targets:
        return True
    if layer == "apps":
        return not all(target.startswith(KINDS) for target in selection.targets)
    saved = session.stack(layer).snapshot().resources
    is_by_kind = any(target.startswith(KINDS) for target in selection.targets)
    return is_by_kind or selection.aims_at(*(address(each.urn) for each in saved if each.raw.get("custom")))


def _require_known(selection: Selection, addresses: set[str], only: Layer | None) -> None:
    for target in selection.targets:
        if not any(matches(target, each) for each in addresses):
            hint = nearest(target, addresses) or " Give an address as `kubestrata plan` shows it."
            where = f"not in the {only} stack" if only else "neither in the file nor in the state"
            raise KubestrataError(f"--target {target} is {where}.{hint}")
