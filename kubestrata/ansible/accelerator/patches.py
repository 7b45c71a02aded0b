"""Applies the patches that fit the running Ansible, and reports which did."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from ansible.release import __version__

from . import REPORT_VARIABLE, compiled, imports, payload, preload, scheduling, skipping
from .journal import Journal

# Each patch was read against the source of these releases. On any other, nothing is patched.
PATCHES: dict[str, tuple[Callable[[Journal], None], tuple[str, ...]]] = {
    "payload": (payload.install, ("2.17", "2.18")),
    "compiled": (compiled.install, ("2.17", "2.18", "2.19")),
    "preload": (preload.install, ("2.17", "2.18", "2.19")),
    "scheduling": (scheduling.install, ("2.17", "2.18", "2.19")),
    "imports": (imports.install, ("2.17", "2.18")),
    "skipping": (skipping.install, ("2.17", "2.18")),
}


def install() -> None:
    release = ".".join(__version__.split(".")[:2])
    journal = Journal()
    active = []
    for name, (patch, releases) in PATCHES.items():
        if release in releases:
            # A patch looks up all that it needs before it replaces anything.
            with contextlib.suppress(ImportError, AttributeError):
                patch(journal)
                active.append(name)
    if active:
        journal.replay_before_workers()
    if REPORT_VARIABLE in os.environ:
        atexit.register(_report, Path(os.environ[REPORT_VARIABLE]), active, journal)


def _report(path: Path, active: list[str], journal: Journal) -> None:
    if not journal.in_worker:
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(json.dumps({"ansible": __version__, "active": active, "learned": journal.learned}))
