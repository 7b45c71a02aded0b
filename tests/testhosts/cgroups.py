"""A host's control groups: children of the caller's own, so that the caller's limits cover the host."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from tests.testhosts.commands import BedError, wait_for

MOUNT = Path("/sys/fs/cgroup")


def plan(name: str) -> list[Path]:
    """One folder per hierarchy."""
    if not (MOUNT / "unified").is_dir():
        raise BedError("the test hosts need a machine with cgroup v1 in the hybrid layout")
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return [MOUNT / (kind.removeprefix("name=") or "unified") / path.lstrip("/") / name for _, kind, path in lines]


def create(groups: Sequence[Path]) -> None:
    for group in groups:
        group.mkdir()
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if (group / setting).exists():
                (group / setting).write_text((group.parent / setting).read_text())
        if (group / "devices.deny").exists():
            (group / "devices.deny").write_text("b *:* rw")


def destroy(groups: Sequence[Path]) -> None:
    """Kill every member and remove the groups."""

    def gone() -> bool:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                with contextlib.suppress(OSError):
                    for pid in map(int, Path(folder, "cgroup.procs").read_text().split()):
                        if pid > 0:
                            os.kill(pid, signal.SIGKILL)
                    Path(folder).rmdir()
        return not any(group.exists() for group in groups)

    wait_for(gone, f"the cgroups {[str(group) for group in groups]} to empty", 60)
