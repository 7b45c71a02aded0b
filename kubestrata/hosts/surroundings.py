"""Facts from this machine and the project's files that the planner takes as plain values."""

import contextlib
import hashlib
import re
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

# What Ansible finds by name beside a playbook.
_PLAYBOOK_FOLDERS = ("roles", "tasks", "handlers", "vars", "files", "templates")


def _playbook_files(playbook: Path) -> Iterator[tuple[Path, bytes]]:
    beside = sorted(path for folder in _PLAYBOOK_FOLDERS for path in (playbook.parent / folder).rglob("*"))
    for path in (playbook, *beside):
        name = path.relative_to(playbook.parent)
        if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in name.parts):
            yield name, path.read_bytes().replace(b"\r\n", b"\n")


def playbook_digest(playbook: Path) -> str:
    digest = hashlib.sha256()
    for name, content in _playbook_files(playbook):
        digest.update(name.as_posix().encode() + b"\0" + content + b"\0")
    return digest.hexdigest()[:16]


def playbook_words(playbook: Path) -> set[str]:
    return {word.decode() for _, content in _playbook_files(playbook) for word in re.findall(rb"\w+", content)}


def machine_identity() -> str:
    """Returns a digest of the machine id. The host name is only a fallback, since kubespray renames the host."""
    file = Path("/etc/machine-id")
    identity = (file.read_text(encoding="utf-8").strip() if file.is_file() else "") or socket.gethostname()
    return hashlib.sha256(f"kubestrata {identity}".encode()).hexdigest()[:12]


def remove_providers_kubeconfigs(server: str) -> None:
    """The Kubernetes provider copies its kubeconfig into the temporary folder at each start, and leaves it there."""
    for path in Path(tempfile.gettempdir()).glob("kubeconfig*"):
        with contextlib.suppress(OSError):
            if re.fullmatch(r"kubeconfig\d{5,10}", path.name) and f"server: {server}\n".encode() in path.read_bytes():
                path.unlink()
