"""Which of this machine's folders a host sees, when kubestrata itself runs inside it."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from tests.testhosts.material import tool_cache


def for_kubestrata() -> list[Path]:
    paths = [*_python(), Path(__file__).parents[2], tool_cache(), Path.home() / ".pulumi"]
    paths += [Path(os.environ[name]) for name in ("KUBESPRAY_DIR", "PULUMI_HOME") if os.environ.get(name)]
    return [path for path in paths if path.exists()]


def _python() -> list[Path]:
    base = Path(sys.base_prefix)
    environment = [Path(sys.prefix)] if sys.prefix != sys.base_prefix else []
    if base == Path("/usr"):
        return environment  # The hosts have Debian's Python too.
    if base == Path("/usr/local"):  # kubespray installs there, so share only Python's own parts.
        stdlib = Path(sysconfig.get_path("stdlib"))
        return [*environment, stdlib, *base.glob("bin/python*"), *base.glob("lib/libpython*")]
    return [*environment, base]


def table(read_only: Sequence[Path], writable: Sequence[Path]) -> dict[str, bool]:
    """Path to whether it is writable, under the name given and under its real name."""
    return {
        str(name): may_write
        for paths, may_write in ((read_only, False), (writable, True))
        for path in paths
        for name in (path.absolute(), path.resolve(strict=True))
    }
