"""The Python that Pulumi's language host is given: this one, behind a script that remembers its list of packages."""

import hashlib
import shlex
import sys
import sysconfig
from pathlib import Path

from kubestrata.toolchain import cache

_SCRIPT = """#!/bin/sh
python={python}
case "$*" in
"-m pip list "*)
  # The language host asks this at each start, and pip takes half a second to answer.
  kept={folder}/packages-$(echo "$* ${{PYTHONPATH-}}" | cksum | tr ' ' -)
  [ "$kept" -nt {packages} ] || {{ "$python" "$@" >"$kept.$$" && mv "$kept.$$" "$kept"; }} 2>/dev/null
  [ "$kept" -nt {packages} ] && exec cat "$kept" ;;
esac
exec "$python" "$@"
"""
# `pulumi install` makes the folder a real environment, and must never install into this one.
_STAND_IN = """#!/bin/sh
case "$*" in "-m pip install "*) {python} -m venv --clear {venv} && exec {venv}/bin/python "$@"; exit ;; esac
[ -x {launcher} ] && exec {launcher} "$@"
exec {python} "$@"
"""


def stand_in_for(venv: Path) -> None:
    """Has this Python serve as a virtual environment that was never made."""
    paths = _quoted(python=sys.executable, venv=venv, launcher=launcher())
    cache.write(venv / "bin/python", _STAND_IN.format(**paths), 0o755)
    cache.write(venv / ".gitignore", "*\n")


def _quoted(**paths: object) -> dict[str, str]:
    return {name: shlex.quote(str(path)) for name, path in paths.items()}


def launcher() -> Path:
    folder = cache.cache_dir() / "pythons" / hashlib.sha256(sys.executable.encode()).hexdigest()[:16]
    paths = _quoted(python=sys.executable, folder=folder, packages=sysconfig.get_path("purelib"))
    cache.write(folder / "python", _SCRIPT.format(**paths), 0o755)
    return folder / "python"
