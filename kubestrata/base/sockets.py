"""Where SSH's control sockets go."""

import hashlib
import os
import stat
from pathlib import Path

from kubestrata.base.errors import KubestrataError

# macOS allows a socket's path 103 bytes. OpenSSH adds 17 while it binds, and our names take up to 13.
_LONGEST_FOLDER = 103 - 17 - 13


def place(wanted: Path) -> Path:
    """Returns `wanted` if sockets fit in it, or else a short folder that stands for it."""
    real = wanted.resolve()  # as Ansible does
    if len(bytes(real)) <= _LONGEST_FOLDER:
        return real
    return Path("/tmp", f"kubestrata-{os.getuid()}-{hashlib.sha256(bytes(real)).hexdigest()[:16]}")


def private_folder(wanted: Path) -> Path:
    """Makes the folder at `place`. Whoever can reach a socket in it can run commands on the nodes."""
    folder = place(wanted)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise KubestrataError(f"{folder} is meant for SSH's sockets, but is not a folder of yours alone. Remove it.")
    return folder
