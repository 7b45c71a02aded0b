"""A stack's saved state, read without Pulumi's SDK, whose import alone would take a third of a drift check."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import CONFIG_NAMESPACE, Secrets
from kubestrata.base.state import name_of
from kubestrata.engine.environment import backend_folder, passphrase_file, project_settings
from kubestrata.spec.project import Project

Resource = dict[str, Any]
_SECRET_MARK = "4dabf18193072939515e22adb298388d"


class NoSuchStack(KubestrataError):
    pass


@dataclass(frozen=True)
class Snapshot:
    resources: list[Resource] = field(default_factory=list, repr=False)
    is_busy: bool = False
    """Operations had begun and not ended."""
    written: str = ""

    def outputs(self, name: str) -> dict[str, Any]:
        """A resource's, without the secrets that are still encrypted."""
        return next((opened(each.get("outputs", {})) for each in self.resources if name_of(each["urn"]) == name), {})

    @property
    def stack_outputs(self) -> dict[str, Any]:
        root = (each for each in self.resources if each["type"] == "pulumi:pulumi:Stack")
        return dict(opened(next(root, {}).get("outputs", {})))


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and _SECRET_MARK in value


def holds_a_secret(value: Any) -> bool:
    return _SECRET_MARK in json.dumps(value)


def opened(value: Any) -> Any:
    """An exported value with its secrets in the clear, and None for each that is encrypted."""
    if is_secret(value):
        return opened(json.loads(value.get("plaintext", "null")))
    if isinstance(value, dict):
        return {key: opened(item) for key, item in value.items()}
    return [opened(item) for item in value] if isinstance(value, list) else value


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
        """None if the stack was never made."""
        try:
            deployment = (not decrypted and self._from_its_file()) or self._exported(decrypted)
        except NoSuchStack:
            self.require_unknown()
            return None
        written = deployment.get("manifest", {}).get("time", "")
        return Snapshot(deployment.get("resources") or [], bool(deployment.get("pending_operations")), written)

    def _exported(self, decrypted: bool) -> dict[str, Any]:
        return dict(json.loads(self.pulumi("stack", "export", *["--show-secrets"] * decrypted))["deployment"])

    def _from_its_file(self) -> dict[str, Any] | None:
        """Saves starting Pulumi, for a folder's uncompressed state in the known format. All else is left to Pulumi."""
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
        """For a stack that the backend lacks."""
        if self.settings_file.exists():
            raise KubestrataError(
                f"the state of {self.name} is missing: {self.settings_file.name} says that the stack exists, but this "
                "backend does not have it. Copy .kubestrata/ from the machine that ran `up`, or set the backend that "
                f"holds it. Only if the cluster was never brought up, delete Pulumi.{self.cluster}-*.yaml to start "
                "afresh."
            )

    def secrets(self) -> Secrets:
        return Secrets(self.cluster, _Stored(self))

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
            text=True,
        )
        if done.returncode:
            raise (NoSuchStack if "no stack named" in done.stderr else KubestrataError)(self.explain(done.stderr))
        return done.stdout

    def explain(self, stderr: str) -> str:
        text = stderr.strip().removeprefix("error: ")
        if "currently locked" in text or "[409] Conflict" in text:
            holder = re.search(r"created by (.*)", text)
            return (
                f"{self.name} is locked by {holder[1] if holder else 'another update'}. "
                f"If that run is over, `kubestrata unlock {self.cluster}` clears the lock."
            )
        if "passphrase" in text.lower():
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
        try:
            config = json.loads(self.state.pulumi("config", "--json", "--show-secrets"))
        except NoSuchStack:
            self.state.require_unknown()
            return {}
        prefix = f"{CONFIG_NAMESPACE}:"
        return {key.removeprefix(prefix): each["value"] for key, each in config.items() if key.startswith(prefix)}

    def __getitem__(self, key: str) -> str:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def executable(variables: Mapping[str, str]) -> str:
    return shutil.which("pulumi", path=variables.get("PATH")) or "pulumi"
