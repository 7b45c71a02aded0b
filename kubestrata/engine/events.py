"""Boils the engine's events down to changes, progress and errors."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from kubestrata.apps.replacement import UNTRIED
from kubestrata.apps.saved import FORGOTTEN
from kubestrata.base.changes import Change, FieldChange
from kubestrata.base.channel import FAILURE_MARK, ProgramReport
from kubestrata.base.console import say
from kubestrata.base.data import Object, leaves
from kubestrata.base.errors import dotted
from kubestrata.base.finding import MASK
from kubestrata.base.masking import Masker
from kubestrata.base.state import SECRET_MARK, WIRE_UNKNOWN, name_of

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
    "`allowNullValues` is deprecated",  # for a release that 0.1.0 saved
    "cannot ignore changes in added or removed",  # for an adopted VM that lacks a setting
)
_BOOKKEEPING = ("stash/record", "stash/repair", "stash/originals", "stash/drift")
_HOOK = re.compile(r'^(before|after) hook "[-\w./]+" failed: ')
_COLOUR = re.compile(r"<\{%[^%]*%\}>|\x1b\[[0-9;]*m")


@dataclass
class Outcome:
    """What one preview, update or destroy of a stack did, or would do."""

    changes: list[Change] = field(default_factory=list)
    report: ProgramReport = field(default_factory=ProgramReport)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    from_python: dict[str, Change] = field(default_factory=dict)
    """Those of the engine's changes that are to the resources of the user's Python, by URN."""
    spared: list[str] = field(default_factory=list)
    """The URNs of the user's Python whose changes the selection leaves out."""
    is_open: bool = False
    """Whether a part could not be previewed, since the cluster is not up."""
    known: set[str] = field(default_factory=set)
    """Addresses that a target may name, beside those of the changes."""

    def info(self, text: str) -> None:
        """With `warn`, it is the log of what runs without the engine."""

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def with_warnings_said(self) -> Self:
        for warning in self.warnings:
            say(f"warning: {warning}")
        return self


def with_values(outcome: Outcome, stack: str) -> Outcome:
    """Lays the program's account of the changes over the engine's."""
    if stack.endswith("-apps"):  # the engine's is left only for the user's Python
        return replace(outcome, changes=[*outcome.report.changes, *outcome.from_python.values()])
    diffs = {each.address: each.diff for each in outcome.report.changes}
    changes = (replace(each, diff=diffs.get(each.address, each.diff)) for each in outcome.changes)
    # The first of the two updates that replace a VM only prepares it.
    replaced = {each.address for each in outcome.report.changes if each.action == "replace"}
    changes = (
        replace(each, action="replace") if each.action == "update" and each.address in replaced else each
        for each in changes
    )
    return replace(outcome, changes=list({(each.address, each.action): each for each in changes}.values()))


def _diff(step: Object, masker: Masker) -> tuple[FieldChange, ...]:
    """The inputs that differ. Those of a VM and of the command are opaque, and the program tells their values."""
    if not step.get("new") or address(step["urn"]).startswith(("vm/", "command/")):
        return ()
    old, new = (_flat((step.get(side) or {}).get("inputs")) for side in ("old", "new"))
    fields = (field for field in new | old if old.get(field) != new.get(field) and UNTRIED not in field)
    return tuple(FieldChange(field, *masker.pair(old.get(field), new.get(field))) for field in fields)


def _flat(inputs: Any) -> dict[str, Any]:
    found = {}
    for path, value in leaves(dict(inputs or {})):
        if path[-1] == SECRET_MARK:
            found[dotted(path[:-1])] = MASK
        elif not str(path[0]).startswith("__") and path[-1] not in ("ciphertext", "plaintext"):
            found[dotted(path)] = "[unknown]" if value == WIRE_UNKNOWN else value
    return found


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
    masker: Masker = field(default_factory=Masker)
    """The engine masks only the secrets of its configuration, and only as they are written."""
    _failing: bool = False
    _has_failed: bool = False
    _running: dict[tuple[str, str], Change] = field(default_factory=dict)

    @cached_property
    def _adopted(self) -> set[str]:
        """The adopted addresses, which the program names before it registers any resource."""
        # The engine itself reports these as created, or as imported and updated.
        return set(self.read_report().adopted)

    def __call__(self, event: Object) -> None:
        if told := event.get("diagnosticEvent"):
            self._diagnostic(_COLOUR.sub("", told["message"]).strip(), told["severity"], told.get("urn"), told)
        elif started := event.get("resourcePreEvent"):
            self._started(started["metadata"])
        elif (ended := event.get("resOutputsEvent")) and self.applying:
            step = ended["metadata"]
            if change := self._running.pop((step["urn"], step["op"]), None):
                self.say(f"  {_DONE[change.action]} {change.address}")

    def _started(self, step: Object) -> None:
        urn, state, action = step["urn"], step.get("new") or step.get("old"), _ACTIONS.get(step["op"])
        if not action or not state or not state.get("custom") or address(urn).startswith((*_BOOKKEEPING, FORGOTTEN)):
            return
        if step["type"].startswith("pulumi:") and step["type"] != "pulumi:index:Stash":
            return
        action = "adopt" if address(urn) in self._adopted else action
        fields = step.get("detailedDiff") or step.get("diffs") or () if action in ("update", "replace") else ()
        names = tuple(sorted(each for each in fields if UNTRIED not in each))
        is_pythons = "/" not in name_of(urn)
        diff = (
            _diff(step, self.masker) if not self.applying and (is_pythons or not self.stack.endswith("-apps")) else ()
        )
        change = Change(self.stack, address(urn), action, names, diff)
        self.outcome.changes.append(change)
        if is_pythons:
            self.outcome.from_python[urn] = change
        self._running[urn, step["op"]] = change
        if self.applying:
            self.status(f"{action} {change.address}")

    def _diagnostic(self, text: str, severity: str, urn: str | None, event: Object) -> None:
        if "refused: " not in text:  # a refusal quotes no value, and its addresses must stay whole
            text = self.masker.message(text) if "kubernetes:" in (urn or "") else self.masker.text(text)
        if text.startswith(_EXPECTED):
            return
        # After an error the engine may interrupt a dynamic provider, which then prints a useless traceback.
        self._has_failed |= severity == "error"
        if self._has_failed and severity == "info#err" and not urn:
            return
        if severity == "error":
            self._error(text, urn)
        elif severity == "warning":
            if "pending operations" in text:
                name = self.stack.rpartition("-")[0]
                text = f"an interrupted run left operations pending. `kubestrata unlock {name}` clears them."
            if text not in self.outcome.warnings:
                self.outcome.warnings.append(text)
                self.say(f"warning: {text}")
        elif text == FAILURE_MARK:
            self._failing = True  # the output that follows is repeated in full as the error
        elif text and severity != "debug" and self.applying and not self._failing:
            (self.status if event.get("ephemeral") else self.say)(text)

    def _error(self, text: str, urn: str | None) -> None:
        if FAILURE_MARK in text:
            text = text.rpartition(FAILURE_MARK)[2].strip()
        elif ours := re.search(r"^kubestrata\.[\w.]+: (.*)", text, re.MULTILINE | re.DOTALL):
            text = ours[1]  # the engine wraps an error of ours from a dynamic provider in its traceback
        elif urn and "pulumi:pulumi:Stack::" not in urn:
            text = _HOOK.sub("", text)
            text = text if text.startswith("refused: ") else f"{address(urn)}: {text}"
        if not _NOISE.fullmatch(text) and not any(text in seen or seen in text for seen in self.outcome.errors):
            self.outcome.errors.append(text)
