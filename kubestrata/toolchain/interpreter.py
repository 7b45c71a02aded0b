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


def launcher() -> Path:
    folder = cache.cache_dir() / "pythons" / hashlib.sha256(sys.executable.encode()).hexdigest()[:16]
    paths = {"python": sys.executable, "folder": str(folder), "packages": sysconfig.get_path("purelib")}
    cache.write(folder / "python", _SCRIPT.format(**{name: shlex.quote(path) for name, path in paths.items()}), 0o755)
    return folder / "python"
