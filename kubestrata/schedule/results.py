"""Previews and checks clusters one after another, so that one's error hides no other's result."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kubestrata.base import finding
from kubestrata.base.changes import outermost
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.base.finding import DriftReport
from kubestrata.engine.planning import Plan, layers, make_plan
from kubestrata.engine.session import Session
from kubestrata.spec.load import Layer, load
from kubestrata.spec.project import Project


@dataclass
class Results:
    reports: list[DriftReport] = field(default_factory=list)
    plans: dict[str, Plan] = field(default_factory=dict)
    failures: list[tuple[str, str]] = field(default_factory=list)
    """What failed outside the drift reports: the cluster or the project, and why."""

    @property
    def errors(self) -> list[tuple[str, str]]:
        return [(report.cluster, text) for report in self.reports for text in report.errors] + self.failures

    @property
    def exit_code(self) -> int:
        return 1 if self.errors else 2 if any(self._counts().values()) else 0

    @property
    def headline(self) -> str:
        counted = [f"{count} {noun}{'s' * (count != 1)}" for noun, count in self._counts().items() if count]
        return ", ".join(counted) or "all is as declared"

    @property
    def fingerprint(self) -> str:
        """A digest of what is wrong and where, or "". It omits values and messages, which may vary with time."""
        wrong = {
            *(("error", cluster) for cluster, _ in self.errors),
            *((report.cluster, each.address, each.field or "") for report in self.reports for each in report.findings),
            *(
                (each.stack, each.address, each.action)
                for plan in self.plans.values()
                for each in outermost(plan.changes)
            ),
        }
        return hashlib.sha256(json.dumps(sorted(wrong)).encode()).hexdigest()[:16] if wrong else ""

    def as_json(self) -> dict[str, Any]:
        """Returns one object with the keys of both `plan --json` and `drift --json`."""
        merged = Plan().as_json() | finding.as_json(self.reports)
        for cluster, plan in self.plans.items():
            own = plan.as_json()
            merged["changes"] += own["changes"]
            merged["steps"] += [step | {"cluster": cluster} for step in own["steps"]]
            for key in ("notes", "warnings"):
                merged[key] += [f"{cluster}: {text}" for text in own[key]]
        merged["errors"] += [f"{cluster}: {text}" for cluster, text in self.failures]
        return merged

    def _counts(self) -> dict[str, int]:
        return {
            "error": len(self.errors),
            "drift finding": sum(len(report.findings) for report in self.reports),
            "pending change": sum(len(outermost(plan.changes)) for plan in self.plans.values()),
        }


def preview(project: Project, names: Sequence[str], only: Layer | None = None) -> Results:
    results = Results()
    for name in names:
        try:
            results.plans[name] = make_plan(Session.open(project, name), only)
        except KubestrataError as error:
            results.failures.append((name, str(error)))
    return results


def examine(project: Project, names: Sequence[str], *, with_preview: bool) -> Results:
    from kubestrata.engine.check import check  # a preview needs none of the observer

    results = Results()
    for name in names:
        try:
            _back_up(project, name, results)
            results.reports.append(report := check(project, name))
            # If the drift check failed, a preview would fail the same way or show half of a running update.
            if with_preview and not report.errors:
                results.plans[name] = _preview_without_a_trace(Session.open(project, name))
        except KubestrataError as error:
            results.failures.append((name, str(error)))
        except Exception as error:  # a check that dies in silence looks like one that found nothing
            results.failures.append((name, f"{type(error).__name__} stopped the check. Run `kubestrata drift {name}`."))
    return results


def _back_up(project: Project, name: str, results: Results) -> None:
    """Takes a backup that is due. If that fails, the check goes on."""
    try:
        spec = load(project, name)
    except KubestrataError:
        return  # the check says why
    if spec.cluster.backup:
        from kubestrata.engine.backups import take_if_due

        try:
            if where := take_if_due(Session(project, spec)):
                say(f"{name} is backed up: {where}")
        except KubestrataError as error:
            results.failures.append((name, f"no backup was taken: {error}"))


def _preview_without_a_trace(session: Session) -> Plan:
    """Plans only if the stacks exist, since previewing a missing stack would create it."""
    for layer in layers(session, None):
        if not (stack := session.stack(layer)).exists:
            raise KubestrataError(f"{stack.name} has never been applied. Run `kubestrata up {session.spec.name}`.")
    return make_plan(session, None)
