"""Saves a plan, and checks what `up` would do against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubestrata import __version__
from kubestrata.base.channel import PlannedStep
from kubestrata.base.data import abridged
from kubestrata.base.errors import Refused
from kubestrata.base.selection import EVERYTHING, Selection
from kubestrata.engine.planning import Plan, layers, make_plan
from kubestrata.engine.plans import basis
from kubestrata.engine.plans.file import SavedPlan
from kubestrata.engine.session import Session
from kubestrata.spec.load import Layer
from kubestrata.spec.project import Project

_SHOWN = 20


def save_plan(session: Session, only: Layer | None, selection: Selection = EVERYTHING) -> tuple[Plan, SavedPlan]:
    wanted = layers(session, only)
    # Digest before the preview, so that a change during the preview fails the check instead of passing unseen.
    states, before = basis.states(session, wanted), basis.sources(session, wanted, ())
    plan = make_plan(session, only, digest_python=True, selection=selection)
    return plan, SavedPlan(
        version=__version__,
        cluster=session.spec.name,
        only=only,
        selection=selection,
        what_if=bool(session.settings),
        approval=plan.approval,
        charts=(charts := [change.address for change in plan.changes if change.address.startswith("release/")]),
        steps=plan.steps,
        notes=plan.notes,
        sources=basis.sources(session, wanted, charts) | before,
        states=states,
        python=basis.python_values(session.spec.name, plan.python_values),
    )


@dataclass(frozen=True)
class Review:
    """Checks an `up` against a saved plan. Anything beyond the plan raises `Refused`; doing less is fine."""

    saved: SavedPlan
    session: Session

    @classmethod
    def open(cls, saved: SavedPlan, project: Project, name: str | None, only: Layer | None) -> "Review":
        if saved.version != __version__:
            raise Refused(f"kubestrata {saved.version} made this plan, and this is {__version__}. Plan again.")
        if name not in (None, saved.cluster) or saved.cluster not in project.cluster_names:
            other = name or f"a cluster of {project.root}"
            raise Refused(f"this plan is for {saved.cluster}, which is not {other}. Plan again for the one you mean.")
        if only not in (None, saved.only):
            made = f"with --only {saved.only}" if saved.only else "for both stacks"
            raise Refused(f"this plan was made {made}. Leave --only out, or plan again with --only {only}.")
        if saved.what_if:
            raise Refused("this plan was made with --set, which is never applied. Edit the file and plan again.")
        return cls(saved, Session.open(project, saved.cluster))

    def before_any_update(self) -> Plan:
        """Plans again, refuses if the saved plan no longer holds, and returns the new plan."""
        saved, session = self.saved, self.session
        states = basis.states(session, layers(session, saved.only))
        self._refuse([*self._edits(), *differences(saved.states, states)])
        plan = make_plan(session, saved.only, digest_python=True, selection=saved.selection)
        python = basis.python_values(saved.cluster, plan.python_values)
        self._refuse([*differences(saved.python, python), *surplus(saved, plan)])
        return plan

    def before_later_update(self, layer: Layer) -> None:
        """Checks the files again, since an update may take long. The next one holds itself to the approval."""
        outcome = "The updates before this one were applied."
        self._refuse(list(self._edits()), outcome)
        if layer == "apps" and self.session.spec.apps.python:  # the program does not know what that changes
            plan = make_plan(self.session, layer, selection=self.saved.selection)
            self._refuse(list(self.saved.approval.surplus(plan.changes)), outcome)

    def _edits(self) -> Iterator[str]:
        saved = self.saved
        session = Session.open(Project(self.session.project.root), saved.cluster)
        return differences(saved.sources, basis.sources(session, layers(session, saved.only), saved.charts))

    def _refuse(self, reasons: Sequence[str], outcome: str = "Nothing was changed.") -> None:
        if reasons:
            listed = "".join(f"\n  {line}" for line in abridged(reasons, _SHOWN))
            raise Refused(f"the saved plan no longer holds:{listed}\n{outcome} Plan again, and review that plan.")


def differences(saved: basis.Basis, now: basis.Basis) -> Iterator[str]:
    for name in {**saved, **now}:
        if saved.get(name) != now.get(name):
            yield f"{name} {'is gone' if name not in now else 'is new' if name not in saved else 'has changed'}"


def surplus(saved: SavedPlan, plan: Plan) -> Iterator[str]:
    yield from saved.approval.surplus(plan.changes)
    yield from (_step(step) for step in plan.steps if step not in saved.steps)
    yield from (f"it did not say: {note}" for note in plan.notes if note not in saved.notes)


def _step(step: PlannedStep) -> str:
    return f"it did not hold the step: {step.text}"
