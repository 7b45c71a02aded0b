"""Which Python the engine runs a project's program with: the project's own environment, or else this one."""

import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from kubestrata.base.data import dig
from kubestrata.base.errors import KubestrataError
from kubestrata.base.origin import origin_of
from kubestrata.toolchain import interpreter

_LOCKS = ("uv.lock", "poetry.lock")


def prepare(root: Path, settings: Mapping[str, Any]) -> None:
    """`settings` are those of Pulumi.yaml."""
    tool, folder = (dig(settings, "runtime", "options", key) for key in ("toolchain", "virtualenv"))
    if not tool:
        _require_no_foreign_lock(root)
    if (
        not folder
        or tool not in (None, "pip")
        or (venv := (root / str(folder)).resolve()) == Path(sys.prefix).resolve()
    ):
        return
    if not (venv / "pyvenv.cfg").exists():
        interpreter.stand_in_for(venv)
        return
    there = metadata.distributions(name="kubestrata", path=list(map(str, venv.glob("lib*/*/site-packages"))))
    theirs, ours = _edition(next(iter(there), None)), _edition(metadata.distribution("kubestrata"))
    if theirs != ours:
        raise KubestrataError(
            f"Pulumi.yaml runs the program in {folder}, which has {theirs}, and this command is {ours}. Update "
            f"requirements.txt and run `pulumi install`; or delete {folder}, and this installation takes its place."
        )


def _edition(installed: metadata.Distribution | None) -> str:
    if not installed:
        return "no kubestrata"
    commit = dig(origin_of(installed), "vcs_info", "commit_id")
    return f"kubestrata {installed.version}{f' at {commit[:7]}' if commit else ''}"


def _require_no_foreign_lock(root: Path) -> None:
    """Without a toolchain, Pulumi looks upwards for a lock file, and then changes that environment and runs in it."""
    locks = (folder / name for name in _LOCKS for folder in (root, *root.parents))
    if (lock := next(filter(Path.is_file, locks), None)) and b'"kubestrata"' not in lock.read_bytes():
        raise KubestrataError(
            f"Pulumi would change the environment of {lock}, and not find kubestrata there. In Pulumi.yaml, write "
            "`runtime: {name: python, options: {toolchain: pip}}`."
        )
