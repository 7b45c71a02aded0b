"""The cache folder, and changes to it that are safe beside other processes."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kubestrata.base.errors import ToolError

_COMPLETE = ".complete"


def cache_dir() -> Path:
    """Returns the cache folder, chosen by the same rule as in scripts/venv."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("KUBESTRATA_CACHE") or base / "kubestrata").absolute()


def is_complete(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def install(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Fills the folder once, even if several processes ask. It is marked complete last, so a kill leaves no half tool.

    The folder is filled where it stays, because conda packages record their prefix.
    """
    if is_complete(folder):
        return folder
    with locked(folder):
        if not is_complete(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                fill(folder)
                (folder / _COMPLETE).touch()
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    return folder


@contextmanager
def locked(path: Path) -> Iterator[None]:
    from filelock import FileLock

    with _writing(path), FileLock(path.with_name(f".{path.name}.lock")):
        yield


def link(path: Path, target: Path) -> None:
    if not (path.is_symlink() and path.readlink() == target):
        with _replacing(path) as new:
            new.symlink_to(target)


def write(path: Path, text: str, mode: int = 0o644) -> None:
    if path.is_symlink() or not path.is_file() or path.read_text(encoding="locale") != text:
        with _replacing(path) as new:
            new.write_text(text, encoding="locale")
            new.chmod(mode)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    with _writing(path):
        new = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
        new.unlink(missing_ok=True)
        yield new
        new.replace(path)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ToolError(
            f"cannot write {path}: {error}. Make room there, or set KUBESTRATA_CACHE to a folder that you can write to."
        ) from error
