"""Fetches a stack's state and secrets without Pulumi's SDK, whose import alone would take a third of a drift check."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from kubestrata.backend import copies
from kubestrata.backend.environment import (
    BACKEND,
    PASSPHRASE_FILE,
    backend_folder,
    environment,
    passphrase_file,
    project_settings,
)
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import in_namespace
from kubestrata.base.state import Snapshot
from kubestrata.spec import reader
from kubestrata.spec.project import Project

_AHEAD: dict[Path, Future[str]] = {}


class NoSuchStack(KubestrataError):
    pass


class StateMissing(KubestrataError):
    pass


@dataclass(frozen=True)
class StoredStack:
    project: Project
    name: str
    variables: Mapping[str, str] = field(repr=False)

    @property
    def cluster(self) -> str:
        return self.name.rpartition("-")[0]

    @property
    def settings_file(self) -> Path:
        return self.project.root / f"Pulumi.{self.name}.yaml"

    def snapshot(self, *, decrypted: bool = False) -> Snapshot | None:
        """Returns the stack's saved state, or None if the stack was never made."""
        try:
            if self.is_in_no_file:
                raise NoSuchStack
            deployment = self._from_its_file()
            # An empty state needs no decrypting. But what was read ahead is taken now, before it can go stale.
            if not deployment or (decrypted and (deployment.get("resources") or self.settings_file in _AHEAD)):
                deployment = self.exported(decrypted)
        except NoSuchStack:
            self.require_unknown()
            return None
        return Snapshot.of(deployment)

    def exported(self, decrypted: bool) -> dict[str, Any]:
        ahead = _AHEAD.pop(self.settings_file, None) if decrypted else None
        text = ahead.result() if ahead else self.pulumi("stack", "export", *["--show-secrets"] * decrypted)
        return dict(json.loads(text)["deployment"] or {})

    @property
    def is_in_no_file(self) -> bool:
        """Whether the backend is a folder, which has no state of this name in any layout."""
        folder = backend_folder(self.project, self.variables)
        return folder is not None and not any(folder.glob(f"stacks/**/{self.name}.json*"))

    @property
    def is_in_backend(self) -> bool:
        try:
            return not self.is_in_no_file and self.exported(decrypted=False) is not None
        except NoSuchStack:
            return False

    @property
    def configured(self) -> Collection[str] | None:
        """The keys of the stack's configuration, or None if only Pulumi can tell."""
        if not self.settings_file.exists() or project_settings(self.project).keys() & {"config", "stackConfigDir"}:
            return None
        settings = reader.read(self.project.root, self.settings_file.name).plain()
        return None if "environment" in settings else settings.get("config") or ()

    def _from_its_file(self) -> dict[str, Any] | None:
        """Reads a local, uncompressed state of a known format without starting Pulumi. Returns None otherwise."""
        if not (folder := backend_folder(self.project, self.variables)):
            return None
        file = folder / "stacks" / str(project_settings(self.project)["name"]) / f"{self.name}.json"
        if any(file.with_suffix(f".json.{packed}").exists() for packed in ("gz", "zst")):
            return None
        try:
            saved = json.loads(file.read_bytes())
            return dict(saved["checkpoint"].get("latest") or {"resources": []}) if saved["version"] in (3, 4) else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def require_unknown(self) -> None:
        """Call this when the backend lacks the stack. Raises if its settings file or a copy shows that it was made."""
        is_local = backend_folder(self.project, self.variables) == self.project.private / ".pulumi"
        copy = copies.for_project(self.project).get(self.name) if is_local else None
        if copy and copy.written:
            afresh = "" if self.settings_file.exists() else f" Only if that cluster is gone, delete {copy.folder}."
            way = copies.elsewhere(self.project, copy) or f"{copies.WAY_BACK}{afresh}"
            raise StateMissing(f"the state of {self.name} is missing. {way}")
        if self.project.original_name(self.cluster) != self.cluster and (former := self._former_name()):
            raise StateMissing(f"a rename has not finished. Run `kubestrata rename {former} {self.cluster}` again.")
        if self.settings_file.exists():
            raise StateMissing(
                f"the state of {self.name} is missing: {self.settings_file.name} says that the stack exists, but this "
                "backend does not have it. Copy .kubestrata/ from the machine that ran `up`; name the backend that "
                "holds it, such as that of your `pulumi login`, as backend.url in Pulumi.yaml; or take it from a "
                f"backup with `kubestrata restore {self.cluster} FILE`. Only if the "
                f"cluster was never brought up, delete Pulumi.{self.cluster}-*.yaml to start afresh."
            )

    def _former_name(self) -> str | None:
        """That of a stack of this layer whose cluster has no file."""
        end = f"{self.name.removeprefix(self.cluster)}.yaml"
        names = (each.name[len("Pulumi.") : -len(end)] for each in self.project.root.glob(f"Pulumi.*{end}"))
        return next((name for name in names if name not in self.project.cluster_names), None)

    def secrets(self) -> Mapping[str, str]:
        return _Stored(self)

    def create_again(self, settings: bytes | None) -> None:
        """Makes a stack that the backend has lost, empty. `settings` are used only if their file is lost too."""
        if settings and not self.settings_file.exists():
            self.settings_file.write_bytes(settings)
        with contextlib.suppress(StateMissing):
            if self.snapshot() is not None:
                return
        known = reader.read(self.project.root, self.settings_file.name).plain() if self.settings_file.exists() else {}
        provider = known.get("secretsprovider") if isinstance(known, dict) else None
        self.cli("stack", "init", self.name, "--no-select", *[f"--secrets-provider={provider}"] * bool(provider))

    def secrets_without_state(self, settings: bytes | None) -> Mapping[str, str]:
        """Pulumi decrypts a settings file only for a stack that exists, so one is made in a scratch backend."""
        settings = self.settings_file.read_bytes() if self.settings_file.exists() else settings
        if not settings or b"secure:" not in settings:
            return {}
        with tempfile.TemporaryDirectory() as folder:
            root, name = Path(folder), project_settings(self.project)["name"]
            (root / "Pulumi.yaml").write_text(json.dumps({"name": name, "runtime": "python"}), encoding="utf-8")
            (root / "__main__.py").touch()
            variables = {**self.variables, BACKEND: root.as_uri()}
            if file := variables.get(PASSPHRASE_FILE) or os.environ.get(PASSPHRASE_FILE):
                variables[PASSPHRASE_FILE] = str(self.project.root / file)
            scratch = StoredStack(Project(root), self.name, variables)
            scratch.create_again(settings)
            return dict(_Stored(scratch))

    def pulumi(self, *arguments: str, stdin: str = "") -> str:
        """Runs a command of the Pulumi CLI on this stack."""
        return self.cli(*arguments, "--stack", self.name, stdin=stdin)

    def cli(self, *arguments: str, stdin: str = "") -> str:
        done = subprocess.run(
            [executable(self.variables), *arguments, "--non-interactive"],
            cwd=self.project.root,
            env={**os.environ, **self.variables},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode:
            raise self.failure(done.stderr)
        return done.stdout

    def failure(self, stderr: str) -> KubestrataError:
        return (NoSuchStack if "no stack named" in stderr else KubestrataError)(self._explain(stderr))

    def locked_by(self, holder: str) -> str:
        return (
            f"{self.name} is locked by {holder}. "
            f"If that run is over, `kubestrata unlock {self.cluster}` clears the lock."
        )

    def _explain(self, stderr: str) -> str:
        text = stderr.strip().removeprefix("error: ")
        if "currently locked" in text or "[409] Conflict" in text:
            holder = re.search(r"created by (.*)", text)
            return self.locked_by(holder[1] if holder else "another update")
        if "passphrase" in text.lower():
            if not passphrase_file(self.project).exists() and copies.for_project(self.project):
                return f"the passphrase of {self.name} is missing. {copies.WAY_BACK}"
            return (
                f"the secrets of {self.name} cannot be read: the passphrase is missing or wrong. Put the one that the "
                f"project's stacks were made with in {passphrase_file(self.project)} or PULUMI_CONFIG_PASSPHRASE."
            )
        return f"{self.name}: {text}"


@dataclass
class _Stored(Mapping[str, str]):
    """A stack's secrets, decrypted when the first one is asked for."""

    state: StoredStack

    @cached_property
    def _values(self) -> dict[str, str]:
        if (keys := self.state.configured) is not None and not in_namespace(dict.fromkeys(keys)):
            return {}
        try:
            if self.state.is_in_no_file:
                raise NoSuchStack
            config = json.loads(self.state.pulumi("config", "--json", "--show-secrets"))
        except NoSuchStack:
            self.state.require_unknown()
            return {}
        return in_namespace({key: each.get("value") for key, each in config.items()})

    def __getitem__(self, key: str) -> str:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def read_ahead(project: Project, name: str | None) -> None:
    """Starts to decrypt the cluster stack's state, which takes as long as the imports of a command that needs it."""
    with contextlib.suppress(KubestrataError):  # the command says it, in its turn
        if (project.root / f"Pulumi.{(stack := f'{project.choose(name)}-cluster')}.yaml").exists():
            state = StoredStack(project, stack, environment(project, ()))
            _AHEAD[state.settings_file] = ThreadPoolExecutor(1).submit(
                state.pulumi, "stack", "export", "--show-secrets"
            )


def executable(variables: Mapping[str, str]) -> str:
    return shutil.which("pulumi", path=variables.get("PATH")) or "pulumi"
