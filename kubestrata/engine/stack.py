"""One Pulumi stack of a project."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubestrata.apps.saved import INTERRUPTED
from kubestrata.backend.environment import ensure_passphrase, project_settings
from kubestrata.backend.stored import NoSuchStack, StoredStack, executable
from kubestrata.base import guardian
from kubestrata.base.channel import Channel, Orders
from kubestrata.base.console import say, status
from kubestrata.base.data import Object
from kubestrata.base.errors import KubestrataError
from kubestrata.base.masking import Masker
from kubestrata.base.secrets import CONFIG_NAMESPACE, IMPLICIT, Secrets, variable
from kubestrata.base.state import DELETION_HOOK, Snapshot, name_of
from kubestrata.engine.events import Listener, Outcome, with_values
from kubestrata.spec.load import Layer, Spec
from kubestrata.spec.project import Project

_USUAL = {
    "GOGC": "300",  # the engine and the providers are short-lived, so some memory is traded for less collecting
    "PULUMI_ENABLE_STREAMING_JSON_PREVIEW": "true",
}
_FOR_A_PROGRAM = ("--json", "--color=never", "--non-interactive")
_UNASKED = ("--yes", "--skip-preview")


@dataclass
class Stack:
    project: Project
    spec: Spec
    layer: Layer
    variables: Mapping[str, str] = field(repr=False)
    masker: Masker = field(default_factory=Masker)
    _secrets: Secrets | None = None
    _read: dict[bool, Snapshot] | None = None
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def name(self) -> str:
        return self.spec.stack(self.layer)

    @property
    def saved(self) -> StoredStack:
        return StoredStack(self.project, self.name, self.variables)

    @property
    def settings_file(self) -> Path:
        return self.saved.settings_file

    @property
    def exists(self) -> bool:
        return self.saved.snapshot() is not None

    def _create(self) -> None:
        self.saved.require_unknown()
        ensure_passphrase(self.project, self.variables)
        try:
            self.saved.cli("stack", "init", self.name, "--no-select")
        except KubestrataError as error:
            if "already exists" not in str(error):  # the lock decides a race
                raise

    def create_if_new(self) -> None:
        with self._lock:
            if not self.settings_file.exists() and (self.saved.is_in_no_file or not self.exists):
                self._create()

    def create_ahead(self) -> None:
        """In the background. If that fails, the stack's first run tries again and says why."""
        ThreadPoolExecutor(1).submit(self.create_if_new)

    def preview(self, orders: Orders, *flags: str, refresh: bool = True) -> Outcome:
        return self._run(["preview", f"--refresh={str(refresh).lower()}", *flags], orders, {})

    def up(self, orders: Orders | None = None, variables: Mapping[str, str] | None = None, *flags: str) -> Outcome:
        return self._run(["up", *_UNASKED, "--refresh", *flags], orders or Orders(), variables or {})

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
        return self._run(["destroy", *_UNASKED], Orders(), {"PULUMI_RUN_PROGRAM": "false"})

    @contextlib.contextmanager
    def edited_state(self) -> Iterator[dict[str, Any]]:
        """Yields the state, still encrypted and without pending operations, and saves it if it has changed."""
        state = json.loads(before := self.saved.pulumi("stack", "export"))
        state["deployment"].pop("pending_operations", None)
        state["deployment"]["resources"] = state["deployment"].get("resources") or []
        yield state["deployment"]
        if state != json.loads(before):
            self.forget_reads()
            self.saved.pulumi("stack", "import", stdin=json.dumps(state))

    @contextlib.contextmanager
    def reading_once(self) -> Iterator[None]:
        """Meanwhile the state is read again only after a write of ours. Each read may take a run of Pulumi."""
        is_outermost = self._read is None
        self._read = {} if is_outermost else self._read
        try:
            yield
        finally:
            self._read = None if is_outermost else self._read

    def forget_reads(self) -> None:
        self._read = self._read if self._read is None else {}

    def snapshot(self, *, decrypted: bool = False) -> Snapshot:
        """Returns the stack's saved state, which is empty if the stack was never made."""
        with self._lock:
            read = {} if self._read is None else self._read
            if True not in read and decrypted not in read:
                read[decrypted] = self.saved.snapshot(decrypted=decrypted) or Snapshot()
            return read[True in read]

    def secrets(self) -> Secrets:
        self._secrets = self._secrets or self.spec.secrets(self.saved.secrets())
        return self._secrets

    def set_secret(self, key: str, value: str) -> None:
        if not self.exists:
            self._create()
        self.saved.pulumi("config", "set", "--secret", f"{CONFIG_NAMESPACE}:{key}", stdin=value)
        self._secrets = None

    def remove_secret(self, key: str) -> None:
        self.saved.pulumi("config", "rm", f"{CONFIG_NAMESPACE}:{key}")
        self._secrets = None

    @property
    def _fetched(self) -> dict[str, str]:
        """What the file's commands give, as variables. They run here, once, since the program has no terminal."""
        if not (commands := self.spec.sources.commands):
            return {}
        needed = self.spec.secret_keys(self.layer) | set(IMPLICIT if self.layer == "cluster" else ())
        return {variable(key): self.secrets().require(key) for key in needed & commands.keys()}

    def unlock(self) -> None:
        if not self.exists:
            return
        with contextlib.suppress(KubestrataError):  # a cloud backend objects when nothing is running
            self.saved.pulumi("cancel", "--yes")
        with self.edited_state() as deployment:
            is_marked = any(name_of(each["urn"]) == INTERRUPTED for each in deployment["resources"])
            if self.layer == "apps" and not is_marked:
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

    def _run(self, arguments: list[str], orders: Orders, variables: Mapping[str, str]) -> Outcome:
        outcome, applying = Outcome(), arguments[0] != "preview"
        status(f"{'updating' if applying else 'previewing'} {self.name}")
        self.create_if_new()
        variables = {**self._fetched, **variables}
        with guardian.guarded_folder() as folder, _engine_handles_interrupts():
            channel = Channel(folder, os.getpid(), orders)
            listener = Listener(self.name, say, status, applying, outcome, channel.report, self.masker)
            # However this process ends, the engine ends with it, and the provider's copy of the kubeconfig goes.
            tied = {guardian.RUN_VARIABLE: str(folder)} | ({"TMPDIR": str(folder)} if self.layer == "apps" else {})
            complaint = self._engine(arguments, {**variables, **tied, **channel.variables()}, listener)
            if applying:
                self.forget_reads()
            if complaint is not None:
                error = self.saved.failure(complaint)
                if isinstance(error, NoSuchStack):
                    self.saved.require_unknown()
                raise KubestrataError("\n".join(outcome.errors) or self.masker.message(str(error)))
            outcome.report = channel.report()
        return with_values(outcome, self.name)

    def _engine(self, arguments: list[str], more: Mapping[str, str], listen: Callable[[Object], None]) -> str | None:
        """Hands on each of the engine's events. Returns what it has said, if it fails."""
        argv = [executable(self.variables), *arguments, "--stack", self.name, *_FOR_A_PROGRAM]
        env = {**_USUAL, **os.environ, **self.variables, **more}
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as said:
            pipe, null = subprocess.PIPE, subprocess.DEVNULL
            with subprocess.Popen(argv, cwd=self.project.root, env=env, stdin=null, stdout=pipe, stderr=said) as engine:
                for line in engine.stdout or ():
                    if line.startswith(b"{"):
                        listen(json.loads(line))
            said.seek(0)
            return said.read() if engine.returncode else None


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
