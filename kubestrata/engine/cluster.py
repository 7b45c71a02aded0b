"""Plans and applies the cluster stack. The engine is started only if it may have something to do."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from kubestrata.apps.identity import require_file_agrees
from kubestrata.backend import locks
from kubestrata.base.changes import Change
from kubestrata.base.channel import Orders
from kubestrata.base.errors import Refused
from kubestrata.engine import own_python
from kubestrata.engine.events import Outcome
from kubestrata.engine.session import Session
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.updates.situation import Situation

KINDS = ("vm/", "command/", "file/", "host-key/", "image/", "pool/", "seed/", "disks/", "sandbox/", "stash/")
"""How the addresses of the cluster stack begin."""


def plan_cluster(session: Session, orders: Orders) -> Outcome:
    look = _Look(session, orders)
    if look.is_settled:
        return look.outcome.with_warnings_said()
    outcome = own_python.preview(session.stack("cluster"), orders)
    look.note(outcome)
    return _narrowed(outcome, orders) if orders.selection.targets else outcome


def up_cluster(session: Session, orders: Orders, spared: Sequence[str], before: Callable[[], object]) -> Outcome:
    """`before` is called if anything may be written. `spared` are the URNs that the plan left out."""
    look, stack = _Look(session, orders), session.stack("cluster")
    if not locks.holder(stack.saved) and look.is_settled:
        return look.outcome.with_warnings_said()
    before()
    try:
        return stack.up(orders, {}, *own_python.excluding(*spared))
    finally:
        session.stack("apps").forget_reads()  # that may have taken an hour


def _narrowed(outcome: Outcome, orders: Orders) -> Outcome:
    """The playbooks' steps follow from all of the stack's changes together, so it is taken whole or not at all."""
    aimed_at = [each for each in outcome.changes if orders.selection.aims_at(each.address)]
    if not aimed_at:
        names = (Change(each.stack, each.address, each.action) for each in outcome.changes)
        left_out = [*outcome.report.left_out, *names]
        return Outcome(report=replace(Outcome().report, left_out=left_out), warnings=outcome.warnings)
    others = (each.address for each in outcome.changes if each not in aimed_at)
    if lacking := [address for address in others if address.startswith(("vm/", "command/"))]:
        raise Refused(
            f"{aimed_at[0].stack} changes as a whole, and that takes more than your targets. "
            f"Undo the other edits, or add `{' '.join(f'--target {address}' for address in lacking)}`."
        )
    return outcome


class _Look:
    """Makes the program's own checks, and compares what that would declare with the state."""

    def __init__(self, session: Session, orders: Orders) -> None:
        self._session, self._orders, self._stack, self.outcome = session, orders, session.stack("cluster"), Outcome()
        self._witness, self._seen = "", session.project.workdir(session.spec.original_name) / "seen"

    @cached_property
    def is_settled(self) -> bool:
        session, spec = self._session, self._session.spec
        saved = self._stack.snapshot(decrypted=True)
        if not saved or saved.is_busy or own_python.takes_the_engine(session, "cluster", saved):
            return False
        ctx = Situation(session.project, spec, self._stack.secrets(), saved, self.outcome, is_preview=True)
        if spec.cluster.kubeconfig:
            published = saved.outputs("kubeconfig").get("input")
            require_file_agrees(spec, ctx.secrets, published, lambda: session.described_cluster)
            return existing_kubeconfig(spec, ctx.secrets) == published == saved.stack_outputs.get("kubeconfig")
        from kubestrata.updates import settled

        is_settled, self._witness = settled.judge(ctx.keeping_drift() if self._orders.selection.keep_drift else ctx)
        return is_settled and (not self._witness or self._witness == self._last_witness)

    @property
    def _last_witness(self) -> str:
        with contextlib.suppress(OSError, ValueError):
            return self._seen.read_text(encoding="utf-8")
        return ""

    def note(self, outcome: Outcome) -> None:
        """Only the provider knows all that it compares of a VM. Where it found nothing, it would again."""
        if self._witness and not outcome.changes and not self._orders.selection:
            self._session.project.make_private(self._session.spec.original_name)
            self._seen.write_text(self._witness, encoding="utf-8")
