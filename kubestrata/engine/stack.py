"""One Pulumi stack of a project."""

import contextlib
import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pulumi import automation

from kubestrata.apps.saved import INTERRUPTED
from kubestrata.backend.environment import ensure_passphrase, project_settings
from kubestrata.backend.stored import StoredStack
from kubestrata.base import guardian
from kubestrata.base.channel import Channel, Orders
from kubestrata.base.console import say, status
from kubestrata.base.errors import KubestrataError
from kubestrata.base.masking import Masker
from kubestrata.base.sdk import QuickStack
from kubestrata.base.secrets import CONFIG_NAMESPACE, Secrets
from kubestrata.base.state import DELETION_HOOK, Snapshot, name_of
from kubestrata.engine.events import Listener, Outcome, with_values
from kubestrata.spec.project import Project

# The engine and the providers are short-lived, so some memory is traded for less work of Go's collector.
_LESS_COLLECTING = {"GOGC": os.environ.get("GOGC", "300")}


@dataclass
class Stack:
    project: Project
    name: str
    workspace: automation.LocalWorkspace
    masker: Masker = field(default_factory=Masker)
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
        """Works from the state alone, without the program. The caller has held this against the gate."""
        if (snapshot := self.saved.snapshot()) is None:
            return Outcome()
        if any(DELETION_HOOK in _deletion_hooks(each.raw) for each in snapshot.resources):
            with self.edited_state() as deployment:
                for resource in (each for each in deployment["resources"] if DELETION_HOOK in _deletion_hooks(each)):
                    hooks = resource["resourceHooks"]
                    if others := [name for name in hooks.pop("BeforeDelete") if name != DELETION_HOOK]:
                        hooks["BeforeDelete"] = others
        return self._run(QuickStack.destroy, Orders(), {"PULUMI_RUN_PROGRAM": "false"}, show_secrets=False)

    @contextlib.contextmanager
    def edited_state(self) -> Iterator[dict[str, Any]]:
        """Yields the state, still encrypted and without pending operations, and saves it if it has changed."""
        state = json.loads(before := self.saved.pulumi("stack", "export"))
        state["deployment"].pop("pending_operations", None)
        state["deployment"]["resources"] = state["deployment"].get("resources") or []
        yield state["deployment"]
        if state != json.loads(before):
            self.saved.pulumi("stack", "import", stdin=json.dumps(state))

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
        with self.edited_state() as deployment:
            is_marked = any(name_of(each["urn"]) == INTERRUPTED for each in deployment["resources"])
            if self.name.endswith("-apps") and not is_marked:
                kind, project = "kubestrata:apps:Interrupted", project_settings(self.project)["name"]
                written = deployment["manifest"]["time"] if deployment["resources"] else ""
                deployment["resources"].append(
                    {
                        "urn": f"urn:pulumi:{self.name}::{project}::{kind}::{INTERRUPTED}",
                        "type": kind,
                        "custom": False,
                        "outputs": {"written": written},
                        "resourceHooks": {"BeforeDelete": [DELETION_HOOK]},
                    }
                )

    def _run(self, verb: Callable[..., object], orders: Orders, variables: Mapping[str, str], **more: Any) -> Outcome:
        outcome, usual, applying = Outcome(), self.workspace.env_vars, verb is not QuickStack.preview
        status(f"{'updating' if applying else 'previewing'} {self.name}")
        with guardian.guarded_folder() as folder, self._explained(outcome), _engine_handles_interrupts():
            channel = Channel(folder, os.getpid(), orders)
            listener = Listener(self.name, say, status, applying, outcome, channel.report, self.masker)
            # However this process ends, the engine ends with it, and the provider's copy of the kubeconfig goes.
            tied = {guardian.RUN_VARIABLE: str(folder)} | (
                {"TMPDIR": str(folder)} if self.name.endswith("-apps") else {}
            )
            run = partial(verb, QuickStack(self.name, self.workspace), on_event=listener, color="never", **more)
            self.workspace.env_vars = {**_LESS_COLLECTING, **usual, **variables, **tied, **channel.variables()}
            try:
                run()
            except automation.StackNotFoundError:
                self._create()
                run()
            finally:
                self.workspace.env_vars = usual
            outcome.report = channel.report()
        return with_values(outcome, self.name)

    @contextlib.contextmanager
    def _explained(self, outcome: Outcome | None = None) -> Iterator[None]:
        try:
            yield
        except automation.CommandError as error:
            said = "\n".join(outcome.errors) if outcome else ""
            raise KubestrataError(
                said or self.masker.message(self.saved.explain(str(error).rpartition("stderr:")[2]))
            ) from None


def _deletion_hooks(resource: Mapping[str, Any]) -> list[str]:
    hooks: list[str] = (resource.get("resourceHooks") or {}).get("BeforeDelete") or []
    return hooks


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
