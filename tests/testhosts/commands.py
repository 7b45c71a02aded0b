"""Running the programs that the test bed is made of."""

from __future__ import annotations

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


class BedError(RuntimeError):
    """The test bed, or a command on one of its hosts, failed."""


def run(*argv: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None, stdin: str = "") -> str:
    """Return a command's output. `env` is added to this process's environment."""
    words = [str(word) for word in argv]
    done = subprocess.run(
        words, cwd=cwd, env={**os.environ, **(env or {})}, input=stdin, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise BedError(f"{shlex.join(words)} exited {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def wait_for(condition: Callable[[], object], what: str, timeout: float, interval: float = 0.1) -> None:
    """Poll until `condition` is true. A `BedError` from it counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        last = ""
        try:
            if condition():
                return
        except BedError as error:
            last = f": {error}"
        if time.monotonic() > deadline:
            raise BedError(f"waited {timeout:.0f} s for {what}{last}")
        time.sleep(interval)


def spawn(argv: Sequence[str | Path], log: Path) -> None:
    """Start a program that outlives this process. Its namespace or its cgroup is the handle that ends it."""
    with log.open("ab") as output:
        subprocess.run(
            ["setsid", "--fork", *argv], cwd="/", stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=True
        )
