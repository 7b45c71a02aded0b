"""A process that outlives a run, however it ends, to stop its processes and remove its private folder."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from kubestrata.base import sockets

# The engine's plugins and Ansible's workers leave the process group, so this variable tells the run's processes.
RUN_VARIABLE = "KUBESTRATA_RUN"
_SOCKETS = "cp"


@contextlib.contextmanager
def guarded_folder() -> Iterator[Path]:
    """A private folder. Processes that have its path in `RUN_VARIABLE` end if this one is killed or interrupted."""
    folder = tempfile.mkdtemp(prefix="kubestrata-")
    null = subprocess.DEVNULL
    # A shell waits, and only a run that has not finished takes the start of another Python.
    argv = ["/bin/sh", "-c", 'read -r _ || exec "$@"', "guardian", sys.executable, "-P", "-m", __name__, folder]
    # Runs nest. An outer guardian must not end this one, which alone knows the inner run's processes.
    env = {name: value for name, value in os.environ.items() if name != RUN_VARIABLE}
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=null, stderr=null, env=env, start_new_session=True
    ) as guardian:
        yield Path(folder)
        _remove(folder)
        guardian.communicate(b"finished\n")


def control_sockets(folder: Path) -> Path:
    """The folder for the SSH sockets of the run that has this guarded folder. They are closed when it ends."""
    return sockets.private_folder(folder / _SOCKETS)


def _members(folder: str) -> Iterator[psutil.Process]:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(RUN_VARIABLE) == folder:
                yield process


def _end_members(folder: str) -> None:
    for _ in range(10):  # a process may fork while the others are being ended
        processes = list(_members(folder))
        if not processes:
            break
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=0.2)


def _remove(folder: str) -> None:
    for socket in (place := sockets.place(Path(folder, _SOCKETS))).glob("*"):
        subprocess.run(
            ["ssh", "-S", str(socket), "-O", "exit", "unused"], stdin=subprocess.DEVNULL, capture_output=True
        )
    shutil.rmtree(place, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _end_members(sys.argv[1])
    _remove(sys.argv[1])
