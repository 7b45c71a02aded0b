"""Finds tools on the user's PATH. An executable's version is cached until the file changes."""

import hashlib
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from kubestrata.toolchain import cache

ToolVersion = tuple[int, ...]


def parse(text: str) -> ToolVersion:
    """The first version in the text; empty, and so older than any, if there is none."""
    match = re.search(r"\d+\.\d+(\.\d+)?", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def links_dir() -> Path:
    """Returns the folder that holds a link to each chosen tool. kubestrata adds this folder to PATH."""
    return cache.cache_dir() / "bin"


def candidates(name: str) -> Iterator[Path]:
    for folder in map(Path, os.get_exec_path()):
        path = folder / name
        if folder.is_absolute() and folder != links_dir() and os.access(path, os.X_OK) and path.is_file():
            yield path


def find(name: str, version_args: Sequence[str], good: Callable[[ToolVersion], bool]) -> Path | None:
    return next((path for path in candidates(name) if good(version_of(path, version_args))), None)


def version_of(path: Path, version_args: Sequence[str]) -> ToolVersion:
    status = path.stat()
    key = hashlib.sha256(os.fsencode(f"{path} {status.st_mtime_ns} {status.st_size}")).hexdigest()[:32]
    note = cache.cache_dir() / "versions" / key
    if note.exists():
        return parse(note.read_text(encoding="utf-8"))
    # Without these variables, some tools contact the current cluster, check for an update, or fetch another Go.
    offline = {"KUBECONFIG": os.devnull, "PULUMI_SKIP_UPDATE_CHECK": "true", "GOTOOLCHAIN": "local"}
    try:
        answer = subprocess.run(
            [path, *version_args], env=os.environ | offline, input=b"", capture_output=True, timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ()
    version = parse(answer.stdout.decode(errors="replace"))
    cache.write(note, ".".join(map(str, version)))
    return version


def publish(executable: Path) -> Path:
    """Links the executable into `links_dir`, so that its name finds it on the engine's PATH."""
    real = executable.resolve()
    # A version manager's shim stays unresolved: it links to a program that picks the tool by the name it is called by.
    cache.link(links_dir() / executable.name, real if real.name == executable.name else executable)
    return executable
