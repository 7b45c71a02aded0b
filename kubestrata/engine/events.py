"""Boils the engine's events down to changes, progress and errors."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from pulumi.automation import events

from kubestrata.apps.replacement import UNTRIED
from kubestrata.base.channel import FAILURE_MARK, ProgramReport
from kubestrata.base.finding import Finding

_ACTIONS = {"create": "create", "update": "update", "delete": "delete", "replace": "replace", "import": "adopt"}
_DONE = {"create": "created", "update": "updated", "delete": "deleted", "replace": "replaced", "adopt": "adopted"}
_NOISE = re.compile(
    r"(update|preview|refresh|destroy) failed|an unhandled error occurred: .* exit code: \d+"
    r"|Resource monitor has terminated, shutting down"
)
# Warnings that we cause: by the older plugin that builds without GitHub, and by not waiting where the file says so.
_EXPECTED = (
    "resource plugin kubernetes is expected to have version",
    "Skipping await logic",
    "cannot ignore changes in added or removed",  # for an adopted VM that lacks a setting
)
_BOOKKEEPING = ("stash/record", "stash/repair")
_COLOUR = re.compile(r"<\{%[^%]*%\}>|\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class Change:
    stack: str
    address: str
    action: str
    fields: tuple[str, ...] = ()


@dataclass
class Outcome:
    """What one preview, update or destroy of a stack did, or would do."""

    changes: list[Change] = field(default_factory=list)
    report: ProgramReport = field(default_factory=ProgramReport)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def with_repairs(outcome: Outcome, stack: str) -> Outcome:
    """Adds a change for each repair. To the engine, all of them together are one resource."""
    changes = list(outcome.changes)
    seen = {each.address for each in changes}
    repairs: dict[str, list[Finding]] = {}
    for finding in outcome.report.repairs:
        repairs.setdefault(finding.address, []).append(finding)
    for name, findings in repairs.items():
        fields = tuple(each.field for each in findings if each.field)
        action = "update" if fields else "create" if findings[0].declared else "delete"
        changes += [] if name in seen else [Change(stack, name, action, fields)]
    return replace(outcome, changes=list(dict.fromkeys(changes)))


def address(urn: str) -> str:
    """Returns a URN's address. Ours are named kind/name already; those of the user's Python get their type in front."""
    _, _, types, name = urn.split("::", 3)
    return name if "/" in name else f"{types.rpartition(':')[2].lower()}/{name}"


@dataclass
class Listener:
    stack: str
    say: Callable[[str], None]
    """Shows a line that stays."""
    status: Callable[[str], None]
    """Shows what is happening now."""
    applying: bool
    outcome: Outcome = field(default_factory=Outcome)
    read_report: Callable[[], ProgramReport] = ProgramReport
    _failing: bool = False
    _has_failed: bool = False
    _running: dict[tuple[str, str], Change] = field(default_factory=dict)

    @cached_property
    def _adopted(self) -> set[str]:
        """The adopted addresses, which the program names before it registers any resource."""
        # The engine itself reports these as created, or as imported and updated.
        return set(self.read_report().adopted)

    def __call__(self, event: events.EngineEvent) -> None:
        if event.diagnostic_event:
            self._diagnostic(event.diagnostic_event)
        elif event.resource_pre_event:
            self._started(event.resource_pre_event.metadata)
        elif event.res_outputs_event and self.applying:
            step = event.res_outputs_event.metadata
            if change := self._running.pop((step.urn, step.op.value), None):
                self.say(f"  {_DONE[change.action]} {change.address}")

    def _started(self, step: events.StepEventMetadata) -> None:
        state = step.new or step.old
        action = _ACTIONS.get(step.op.value)
        bookkeeping = step.type.startswith("pulumi:") and step.type != "pulumi:index:Stash"
        if not action or not state or not state.custom or bookkeeping or address(step.urn) in _BOOKKEEPING:
            return
        action = "adopt" if address(step.urn) in self._adopted else action
        fields = step.detailed_diff or step.diffs or () if action in ("update", "replace") else ()
        change = Change(
            self.stack, address(step.urn), action, tuple(sorted(each for each in fields if UNTRIED not in each))
        )
        self.outcome.changes.append(change)
        self._running[step.urn, step.op.value] = change
        if self.applying:
            self.status(f"{action} {change.address}")

    def _diagnostic(self, event: events.DiagnosticEvent) -> None:
        text = _COLOUR.sub("", event.message).strip()
        if text.startswith(_EXPECTED):
            return
        # After an error the engine may interrupt the program, which then prints a useless traceback.
        self._has_failed |= event.severity == "error"
        if self._has_failed and event.severity == "info#err" and not event.urn:
            return
        if event.severity == "error":
            self._error(text, event.urn)
        elif event.severity == "warning":
            if "pending operations" in text:
                name = self.stack.rpartition("-")[0]
                text = f"an interrupted run left operations pending. `kubestrata unlock {name}` clears them."
            if text not in self.outcome.warnings:
                self.outcome.warnings.append(text)
                self.say(f"warning: {text}")
        elif text == FAILURE_MARK:
            self._failing = True  # the output that follows is repeated in full as the error
        elif text and event.severity != "debug" and self.applying and not self._failing:
            (self.status if event.ephemeral else self.say)(text)

    def _error(self, text: str, urn: str | None) -> None:
        if FAILURE_MARK in text:
            text = text.rpartition(FAILURE_MARK)[2].strip()
        elif ours := re.search(r"^kubestrata\.[\w.]+: (.*)", text, re.MULTILINE | re.DOTALL):
            text = ours[1]  # the engine wraps an error of ours from a dynamic provider in its traceback
        elif urn and "pulumi:pulumi:Stack::" not in urn:
            text = f"{address(urn)}: {text}"
        if not _NOISE.fullmatch(text) and not any(text in seen or seen in text for seen in self.outcome.errors):
            self.outcome.errors.append(text)
