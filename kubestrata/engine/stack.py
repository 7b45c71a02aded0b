"""One Pulumi stack of a project."""

import contextlib
import json
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pulumi import automation

from kubestrata.base.channel import CLI_PID_VARIABLE, REPORT_VARIABLE, SETTINGS_VARIABLE, read_report
from kubestrata.base.console import say, status
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import CONFIG_NAMESPACE, Secrets
from kubestrata.engine.backend import Snapshot, StoredStack
from kubestrata.engine.environment import ensure_passphrase
from kubestrata.engine.events import Listener, Outcome, as_reported
from kubestrata.spec.project import Project

# The engine and the providers are short-lived, so some memory is traded for less work of Go's collector.
_LESS_COLLECTING = {"GOGC": os.environ.get("GOGC", "300")}


class _QuickStack(automation.Stack):
    """The Automation API starts the CLI once before an update and three times after it, for nothing used here."""

    def __init__(self, name: str, workspace: automation.Workspace) -> None:
        self.name, self.workspace = name, workspace

    def outputs(self) -> automation.OutputMap:
        return {}

    def info(self, show_secrets: bool | None = None) -> Any:
        return ()


@dataclass
class Stack:
    project: Project
    name: str
    workspace: automation.LocalWorkspace

    @property
    def saved(self) -> StoredStack:
        return StoredStack(self.project, self.name, self.workspace.env_vars)

    @property
    def cluster(self) -> str:
        return self.saved.cluster

    @property
    def settings_file(self) -> Path:
        return self.saved.settings_file

    @property
    def exists(self) -> bool:
        return self.saved.snapshot() is not None

    def _create(self) -> None:
        self.saved.require_unknown()
        ensure_passphrase(self.project, self.workspace.env_vars)
        with self._explained(), contextlib.suppress(automation.StackAlreadyExistsError):  # the lock decides a race
            self.workspace.create_stack(self.name)

    @property
    def _engine(self) -> automation.Stack:
        return _QuickStack(self.name, self.workspace)

    def preview(
        self, settings: Sequence[str] = (), variables: Mapping[str, str] | None = None, **options: Any
    ) -> Outcome:
        variables = {SETTINGS_VARIABLE: json.dumps(list(settings)), **(variables or {})}
        return self._run(self._engine.preview, variables, applying=False, **{"refresh": True, **options})

    def up(self, variables: Mapping[str, str] | None = None, **options: Any) -> Outcome:
        return self._run(self._engine.up, variables or {}, show_secrets=False, **{"refresh": True, **options})

    def destroy(self, **options: Any) -> Outcome:
        """Works from state alone, unless `run_program` is passed."""
        variables = {"PULUMI_RUN_PROGRAM": "false"}
        return self._run(self._engine.destroy, variables, show_secrets=False, **options) if self.exists else Outcome()

    def outputs(self) -> dict[str, Any]:
        """With secrets in the clear."""
        return (self.saved.snapshot(decrypted=True) or Snapshot()).stack_outputs

    def resources(self) -> list[dict[str, Any]]:
        """The state's resources, with secrets left encrypted."""
        return (self.saved.snapshot() or Snapshot()).resources

    def secrets(self) -> Secrets:
        return self.saved.secrets()

    def set_secret(self, key: str, value: str) -> None:
        if not self.exists:
            self._create()
        # The Automation API would pass the value as a process argument.
        self.pulumi("config", "set", "--secret", f"{CONFIG_NAMESPACE}:{key}", stdin=value)

    def unlock(self) -> None:
        if not self.exists:
            return
        with contextlib.suppress(KubestrataError):  # a cloud backend objects when nothing is running
            self.pulumi("cancel", "--yes")
        state = json.loads(self.pulumi("stack", "export"))
        if state["deployment"].pop("pending_operations", None):
            self.pulumi("stack", "import", stdin=json.dumps(state))

    def pulumi(self, *arguments: str, stdin: str = "") -> str:
        """Runs a command of the Pulumi CLI on this stack."""
        return self.saved.pulumi(*arguments, stdin=stdin)

    def _run(
        self, operation: Callable[..., object], variables: Mapping[str, str], *, applying: bool = True, **options: Any
    ) -> Outcome:
        listener = Listener(self.name, say, status, applying)
        outcome = listener.outcome
        usual = self.workspace.env_vars
        status(f"{'updating' if applying else 'previewing'} {self.name}")
        with tempfile.TemporaryDirectory() as folder, self._explained(outcome), _engine_handles_interrupts():
            report = Path(folder, "report")
            listener.read_report = partial(read_report, report)
            ours = {REPORT_VARIABLE: str(report), CLI_PID_VARIABLE: str(os.getpid())}
            self.workspace.env_vars = {**_LESS_COLLECTING, **usual, **variables, **ours}
            try:
                try:
                    operation(on_event=listener, color="never", **options)
                except automation.StackNotFoundError:
                    self._create()
                    operation(on_event=listener, color="never", **options)
            finally:
                self.workspace.env_vars = usual
            outcome.report = read_report(report)
        return as_reported(outcome, self.name)

    @contextlib.contextmanager
    def _explained(self, outcome: Outcome | None = None) -> Iterator[None]:
        try:
            yield
        except automation.CommandError as error:
            said = "\n".join(outcome.errors) if outcome else ""
            raise KubestrataError(said or self.saved.explain(str(error).rpartition("stderr:")[2])) from None


@contextlib.contextmanager
def _engine_handles_interrupts() -> Iterator[None]:
    """Ctrl-C reaches the engine too, which needs this process to stay while it stops and saves its state."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, lambda *_: say("Stopping; the state is being saved."))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
