"""Holds an update to what was reviewed. The program does this, so it happens under the engine's lock."""

from collections.abc import Iterable

from kubestrata.base.changes import Approval, Change
from kubestrata.base.channel import PlannedStep
from kubestrata.base.data import abridged
from kubestrata.base.errors import Refused

_SHOWN = 20


def require_approved(approval: Approval | None, changes: Iterable[Change], steps: Iterable[PlannedStep] = ()) -> None:
    if approval and (more := list(approval.surplus(changes, (step.key for step in steps)))):
        listed = "".join(f"\n  {line}" for line in abridged(more, _SHOWN))
        raise Refused(
            f"the plan no longer holds:{listed}\nThis stack was not changed. Plan again, and review that plan."
        )
