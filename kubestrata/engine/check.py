"""One cluster's drift check: every layer, from the saved state, without running the program."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kubestrata.backend import locks
from kubestrata.backend.environment import environment
from kubestrata.backend.stored import StoredStack
from kubestrata.base.errors import KubestrataError
from kubestrata.base.finding import DriftReport
from kubestrata.base.state import Snapshot
from kubestrata.spec.project import Project


def check(project: Project, name: str, kubeconfig: Path | None = None) -> DriftReport:
    """Returns the drift report, with failed reads as its errors. With `kubeconfig`, the state is not decrypted."""
    report = DriftReport(name)
    try:
        variables = environment(project, ())
        states = [StoredStack(project, f"{name}-{layer}", variables) for layer in ("cluster", "apps")]
        with ThreadPoolExecutor(1) as pool:  # one after the other, since each run of Pulumi takes over 100 MB
            reads = [_Read.start(pool, states[0], decrypted=not kubeconfig), _Read.start(pool, states[1])]
            # These imports and the loading of the spec overlap with Pulumi's reads of the state.
            from kubestrata.engine.layers import Layers
            from kubestrata.spec.load import load

            spec = load(project, name)
        for read in reads:
            read.require_quiet()
        Layers(spec, report, states[0], states[1], kubeconfig).observe(*(read.snapshot.result() for read in reads))
        if report.exit_code:
            found, errors, report.findings, report.errors = report.findings, report.errors, [], []
            layers = {each.layer for each in found}
            reads[0].require_unchanged(closely=bool(errors or layers - {"apps"}))
            reads[1].require_unchanged(closely=bool(errors or "apps" in layers))
            report.findings, report.errors = found, errors
    except KubestrataError as error:
        report.errors.append(str(error))
    return report


@dataclass(frozen=True)
class _Read:
    state: StoredStack
    holder: Future[str | None]
    snapshot: Future[Snapshot | None]

    @classmethod
    def start(cls, pool: ThreadPoolExecutor, state: StoredStack, *, decrypted: bool = False) -> "_Read":
        return cls(state, pool.submit(locks.holder, state), pool.submit(partial(state.snapshot, decrypted=decrypted)))

    def require_quiet(self) -> None:
        if holder := self.holder.result():
            raise self._running(f" ({holder})")
        if (snapshot := self.snapshot.result()) is not None and snapshot.is_busy:
            raise self._running()

    def require_unchanged(self, *, closely: bool) -> None:
        """Raises if an `up` began during the check. `closely` rereads the state to catch one that also ended."""
        if holder := locks.holder(self.state):
            raise self._running(f" ({holder})")
        before, now = self.snapshot.result(), self.state.snapshot() if closely else None
        if now is not None and (before is None or now.written != before.written):
            raise self._running()

    def _running(self, who: str = "") -> KubestrataError:
        return KubestrataError(
            f"an `up` of {self.state.name} is running{who}, so nothing was compared. Check again after it. "
            f"If it was killed, run `kubestrata unlock {self.state.cluster}` and `up`."
        )
