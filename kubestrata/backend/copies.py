"""A copy, outside the project, of what git ignores and a stack cannot do without: its state and its passphrase.

Each stack of each checkout has a folder, laid out like the project. `python -m` waits for a process, then copies.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import psutil

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.spec.project import Project

WAY_BACK = "This machine has a copy: `kubestrata recover` brings it back."
_ORIGIN = "origin"


def backup_passphrase_file(project: Project) -> Path:
    return project.private / "backup-passphrase.txt"


def _shelf() -> Path:
    return platformdirs.user_state_path("kubestrata") / "copies"


def _salt(root: Path, stack: str) -> bytes | None:
    """What tells this stack from any other of its name, in any clone."""
    with contextlib.suppress(OSError):
        found = re.search(rb"(?:encryptionsalt|encryptedkey): *(\S+)", (root / f"Pulumi.{stack}.yaml").read_bytes())
        return found[1] if found else b""
    return None


def _states(root: Path, stack: str, suffix: str = "") -> list[Path]:
    return [
        file for end in ("", ".gz") for file in root.glob(f".kubestrata/.pulumi/stacks/*/{stack}.json{end}{suffix}")
    ]


def _resources(state: Path) -> list[dict[str, str]]:
    try:
        return list((json.loads(state.read_bytes())["checkpoint"].get("latest") or {}).get("resources") or ())
    except (ValueError, KeyError):
        return [{"urn": "unreadable"}]


def _lineage(state: Path) -> str | None:
    """The id of the stack's record, which a state keeps from its first update to its destroy."""
    return next((each.get("id") for each in _resources(state) if each["urn"].endswith(":Stash::record")), None)


@dataclass(frozen=True)
class Copy:
    folder: Path

    @property
    def stack(self) -> str:
        return self.folder.name.rpartition(".")[0]

    @property
    def origin(self) -> Path:
        return Path(os.fsdecode((self.folder / _ORIGIN).read_bytes()))

    @property
    def written(self) -> float:
        return max((file.stat().st_mtime for file in _states(self.folder, self.stack)), default=0)

    @property
    def has_resources(self) -> bool:
        return any(map(_resources, _states(self.folder, self.stack)))

    def missing_in(self, root: Path) -> list[Path]:
        files = (file.relative_to(self.folder) for file in sorted(self.folder.rglob("*")) if file.is_file())
        return [file for file in files if file.suffix not in ("", ".old", ".part") and not (root / file).exists()]


def keep(project: Project) -> None:
    """Brings the copies up to date. A failure here must not stop the command that asked."""
    try:
        for settings in project.root.glob("Pulumi.*-*.yaml"):
            _keep(project, settings.name.removeprefix("Pulumi.").removesuffix(".yaml"))
    except OSError as error:
        say(f"warning: no copy of the state is kept in {_shelf()}: {error.strerror}. Keep one of {project.private}.")


def _keep(project: Project, stack: str) -> None:
    root = project.root
    states, passphrases = _states(root, stack), list(project.private.glob("*passphrase.txt"))
    if not states and not passphrases:
        return
    digest = hashlib.sha256(os.fsencode(root) + (_salt(root, stack) or b"")).hexdigest()[:16]
    folder = _shelf() / f"{stack}.{digest}"
    if not (folder / _ORIGIN).exists():
        _shelf().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        (folder / _ORIGIN).write_bytes(os.fsencode(root))
    backups = project.workdir(project.original_name(stack.removesuffix("-cluster"))) / "backups"
    latest = sorted(backups.glob("[!.]*Z-????????.zip"))[-1:]
    for file in (root / f"Pulumi.{stack}.yaml", *passphrases, *project.private.glob(".pulumi/meta.yaml"), *latest):
        _update(file, folder / file.relative_to(root))
    for file in states:
        _update(file, folder / file.relative_to(root), is_state=True)
    for file in sorted((folder / backups.relative_to(root)).glob("*.zip"))[:-1]:
        file.unlink()


def _update(file: Path, copy: Path, *, is_state: bool = False) -> None:
    new, old = file.stat(), copy.stat() if copy.exists() else None
    if old and (old.st_size, old.st_mtime_ns) == (new.st_size, new.st_mtime_ns):
        return
    # What takes the place of a lost state or passphrase must not wipe out its only copy.
    is_passphrase = file.name.endswith("passphrase.txt")
    if old and (
        (is_state and _lineage(copy) not in (None, _lineage(file)))
        or (is_passphrase and copy.read_bytes() != file.read_bytes())
    ):
        shutil.copy2(copy, f"{copy}.{int(old.st_mtime)}.old")
    _copy(file, copy)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    Path(shutil.copy2(source, f"{target}.{os.getpid()}.part")).replace(target)


def for_project(project: Project) -> dict[str, Copy]:
    """The newest copy of each stack that this checkout has, or had before its settings file went too."""

    def is_ours(copy: Copy) -> bool:
        if salt := _salt(project.root, copy.stack):
            return salt == _salt(copy.folder, copy.stack)
        was_removed = _states(project.root, copy.stack, ".bak")  # which `pulumi stack rm` leaves
        return copy.origin == project.root and not was_removed and (salt == b"" or copy.has_resources)

    found = filter(is_ours, (Copy(file.parent) for file in _shelf().glob(f"*/{_ORIGIN}")))
    return {copy.stack: copy for copy in sorted(found, key=lambda copy: copy.written)}


def elsewhere(project: Project, copy: Copy) -> str | None:
    """Says so if another checkout still has the state. Two states for one cluster would drift apart."""
    if copy.origin == project.root or not _states(copy.origin, copy.stack):
        return None
    return f"The state is in {copy.origin}: work there, or move its .kubestrata/ here."


def recover(project: Project) -> Iterator[tuple[Copy, list[Path]]]:
    """Puts back the files that the project lacks, and overwrites none."""
    found = [copy for copy in for_project(project).values() if copy.missing_in(project.root)]
    for copy in found:
        if not _states(project.root, copy.stack) and (way := elsewhere(project, copy)):
            raise KubestrataError(f"{copy.stack} is not lost. {way}")
    for copy in found:
        project.make_private()
        missing = copy.missing_in(project.root)
        for file in missing:
            _copy(copy.folder / file, project.root / file)
        yield copy, missing


def discard(project: Project, stacks: Collection[str] | None = None) -> None:
    for file in list(_shelf().glob(f"*/{_ORIGIN}")):
        if (copy := Copy(file.parent)).origin == project.root and (stacks is None or copy.stack in stacks):
            shutil.rmtree(file.parent)


def keep_after(project: Project, engine: psutil.Process | None) -> None:
    """For an update by plain `pulumi`, which writes the state last after the program has ended."""
    if engine and project.private.is_dir():
        argv, null = [sys.executable, "-P", "-m", __name__, str(project.root), str(engine.pid)], subprocess.DEVNULL
        subprocess.Popen(argv, stdin=null, stdout=null, stderr=null, start_new_session=True)


if __name__ == "__main__":
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(int(sys.argv[2])).wait()
    keep(Project(Path(sys.argv[1])))
