"""Finds or clones a kubespray checkout, and reads its release, supported versions and variable names."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from kubestrata import toolchain
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError, ToolError
from kubestrata.spec import reader

_CHECKSUMS = "roles/kubespray_defaults/vars/main/checksums.yml"
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0"}


@dataclass(frozen=True)
class Checkout:
    root: Path

    @classmethod
    def find(cls, project: Path, path: str | None, release: str | None, repository: str | None) -> Self | None:
        """Returns the user's checkout at `path`, or else the cached clone of the release. None if it is missing."""
        root = (project / path).resolve() if path else _cached(str(release), str(repository))
        return cls(root) if root.is_dir() else None

    @classmethod
    def obtain(cls, project: Path, path: str | None, release: str | None, repository: str | None) -> Self:
        if found := cls.find(project, path, release, repository):
            return found
        if path:
            raise KubestrataError(f"{path} is not there. Put the kubespray checkout back, or change kubespray.path.")
        return cls(_clone(str(release), str(repository)))

    @cached_property
    def release(self) -> str:
        version = re.search(r"^version: *['\"]?(\d+\.\d+\.\d+)", self._text("galaxy.yml"), re.MULTILINE)
        if not version:
            raise KubestrataError(f"{self.root / 'galaxy.yml'} gives no version. Use an unmodified kubespray checkout.")
        return version[1]

    def kubernetes_versions(self, extra_vars: dict[str, Any]) -> list[str]:
        return self.versions("kubelet_checksums", extra_vars)

    def versions(self, name: str, extra_vars: dict[str, Any]) -> list[str]:
        """Returns the versions in a checksum table, newest first. Only an extra variable can override the table."""
        table = extra_vars.get(name)
        if not isinstance(table, dict):
            table = self._checksums.get(name, {})
        by_platform = (table.get("amd64", ()), *table.values())  # kubespray's defaults come from amd64
        return list(dict.fromkeys(str(version) for versions in by_platform for version in versions))

    @cached_property
    def _checksums(self) -> Any:
        return reader.parse(self._text(_CHECKSUMS), _CHECKSUMS).plain()

    @cached_property
    def words(self) -> set[str]:
        """Every word in the checkout's roles and playbooks that could be a variable's name."""
        return {word for text in self._sources() for word in re.findall(r"[A-Za-z_]\w*", text, re.ASCII)}

    def _sources(self) -> Iterator[str]:
        for top in ("roles", "playbooks"):
            for folder, _, files in os.walk(self.root / top):
                for file in files:
                    if file.endswith((".yml", ".yaml", ".j2")):
                        yield Path(folder, file).read_text(errors="replace", encoding="utf-8")

    def _text(self, file: str) -> str:
        try:
            return (self.root / file).read_text(encoding="utf-8")
        except OSError:
            raise KubestrataError(
                f"{self.root} has no {file}. Use a whole checkout of a supported kubespray."
            ) from None


def published_releases(repository: str) -> list[str]:
    argv = ["git", "ls-remote", "--tags", "--refs", "--", repository]
    try:
        done = subprocess.run(argv, capture_output=True, encoding="utf-8", timeout=60, env=os.environ | _UNATTENDED)
    except (OSError, subprocess.TimeoutExpired):
        raise ToolError(f"git gives no answer about {repository}. Check both, or name a mirror.") from None
    if done.returncode:
        raise ToolError(f"kubespray's releases cannot be listed: {done.stderr.strip()}\nCheck kubespray.repository.")
    return re.findall(r"refs/tags/v(\d+\.\d+\.\d+)$", done.stdout, re.MULTILINE)


def _cached(release: str, repository: str) -> Path:
    return toolchain.cache_dir() / "kubespray" / f"v{release}-{hashlib.sha256(repository.encode()).hexdigest()[:8]}"


def _clone(release: str, repository: str) -> Path:
    target = _cached(release, repository)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not shutil.which("git"):
        raise ToolError("git is needed to clone kubespray. Install it, or name a checkout in kubespray.path.")
    with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        if not target.is_dir():
            say(f"Cloning kubespray v{release}")
            argv = ["git", "clone", "--quiet", "--depth=1", f"--branch=v{release}", "--", repository, f"{scratch}/new"]
            done = subprocess.run(argv, capture_output=True, encoding="utf-8", env=os.environ | _UNATTENDED)
            if done.returncode:
                raise ToolError(
                    f"kubespray v{release} could not be cloned: {done.stderr.strip()}\n"
                    "Check the version, name a mirror in kubespray.repository, or a checkout in kubespray.path."
                )
            Path(scratch, "new").rename(target)
    return target
