"""One Pulumi stack of a project."""

import contextlib
import json
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pulumi import automation

from kubestrata.base.channel import Channel, Orders
from kubestrata.base.console import say, status
from kubestrata.base.errors import KubestrataError
from kubestrata.base.sdk import QuickStack
from kubestrata.base.secrets import CONFIG_NAMESPACE, Secrets
from kubestrata.base.state import Snapshot
from kubestrata.engine.backend import StoredStack
from kubestrata.engine.environment import ensure_passphrase
from kubestrata.engine.events import Listener, Outcome, with_repairs
from kubestrata.spec.project import Project

# The engine and the providers are short-lived, so some memory is traded for less work of Go's collector.
_LESS_COLLECTING = {"GOGC": os.environ.get("GOGC", "300")}


@dataclass
class Stack:
    project: Project
    name: str
    workspace: automation.LocalWorkspace
    _secrets: Secrets | None = None

    @property
    def saved(self) -> StoredStack:
        return StoredStack(self.project, self.name, self.workspace.env_vars)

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

    def preview(self, orders: Orders, **options: Any) -> Outcome:
        return self._run(QuickStack.preview, orders, {}, refresh=True, **options)

    def up(self, orders: Orders | None = None, variables: Mapping[str, str] | None = None, **options: Any) -> Outcome:
        return self._run(
            QuickStack.up, orders or Orders(), variables or {}, show_secrets=False, refresh=True, **options
        )

    def destroy(self) -> Outcome:
        """Works from the state alone, without the program."""
        variables = {"PULUMI_RUN_PROGRAM": "false"}
        return self._run(QuickStack.destroy, Orders(), variables, show_secrets=False) if self.exists else Outcome()

    def snapshot(self, *, decrypted: bool = False) -> Snapshot:
        """Returns the stack's saved state, which is empty if the stack was never made."""
        return self.saved.snapshot(decrypted=decrypted) or Snapshot()

    def secrets(self) -> Secrets:
        self._secrets = self._secrets or self.saved.secrets()
        return self._secrets

    def set_secret(self, key: str, value: str) -> None:
        if not self.exists:
            self._create()
        # The Automation API would pass the value as a process argument.
        self.saved.pulumi("config", "set", "--secret", f"{CONFIG_NAMESPACE}:{key}", stdin=value)
        self._secrets = None

    def unlock(self) -> None:
        if not self.exists:
            return
        with contextlib.suppress(KubestrataError):  # a cloud backend objects when nothing is running
            self.saved.pulumi("cancel", "--yes")
        state = json.loads(self.saved.pulumi("stack", "export"))
        if state["deployment"].pop("pending_operations", None):
            self.saved.pulumi("stack", "import", stdin=json.dumps(state))

    def _run(self, verb: Callable[..., object], orders: Orders, variables: Mapping[str, str], **more: Any) -> Outcome:
        outcome, usual, applying = Outcome(), self.workspace.env_vars, verb is not QuickStack.preview
        status(f"{'updating' if applying else 'previewing'} {self.name}")
        with tempfile.TemporaryDirectory() as folder, self._explained(outcome), _engine_handles_interrupts():
            channel = Channel(Path(folder), os.getpid(), orders)
            listener = Listener(self.name, say, status, applying, outcome, channel.report)
            run = partial(verb, QuickStack(self.name, self.workspace), on_event=listener, color="never", **more)
            self.workspace.env_vars = {**_LESS_COLLECTING, **usual, **variables, **channel.variables()}
            try:
                run()
            except automation.StackNotFoundError:
                self._create()
                run()
            finally:
                self.workspace.env_vars = usual
            outcome.report = channel.report()
        return with_repairs(outcome, self.name)

    @contextlib.contextmanager
    def _explained(self, outcome: Outcome | None = None) -> Iterator[None]:
        try:
            yield
        except automation.CommandError as error:
            said = "\n".join(outcome.errors) if outcome else ""
            raise KubestrataError(said or self.saved.explain(str(error).rpartition("stderr:")[2])) from None


@contextlib.contextmanager
def _engine_handles_interrupts() -> Iterator[None]:
    """Keeps this process alive on Ctrl-C. The engine gets the signal too, and needs us while it saves its state."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, lambda *_: say("Stopping; the state is being saved."))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
