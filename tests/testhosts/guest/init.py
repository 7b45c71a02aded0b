"""Becomes a test host's PID 1: joins its cgroups, unshares, builds its mounts and starts systemd.

Run as a script, with the standard library only: `init.py STATE_FILE`.
"""

from __future__ import annotations

import ctypes
import json
import os
import socket
import stat
import sys
import uuid
from pathlib import Path
from typing import Any

RDONLY, REMOUNT, BIND, RECURSIVE, SHARED = 1, 32, 4096, 16384, 1 << 20
DETACH = 2
# kubespray and the kubelet insist on writing these. They are machine-wide, so the host gets plain files instead.
MACHINE_WIDE = (
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "fs/inotify/max_user_instances",
)
# kmsg is a second null device: the kubelet opens it.
DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "kmsg": (1, 3),
}
libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = (source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags), options.encode())
    check(libc.mount(*arguments), f"mount {target}")


def read_only(target: str) -> None:
    mount("", target, flags=REMOUNT | BIND | RDONLY)


def cover(target: str, content: str) -> None:
    stand_in = Path("run/covers", target.replace("/", "."))
    stand_in.parent.mkdir(exist_ok=True)
    stand_in.write_text(content)
    mount(str(stand_in), target, flags=BIND)


def mount_proc() -> None:
    mount("proc", "proc", "proc")
    mount("proc/sys", "proc/sys", flags=BIND)
    mount("proc/sys/net", "proc/sys/net", flags=BIND)
    read_only("proc/sys")
    for key in MACHINE_WIDE:
        cover(f"proc/sys/{key}", Path("proc/sys", key).read_text())
    cover("proc/swaps", "Filename\tType\tSize\tUsed\tPriority\n")
    cover("proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")
    if Path("proc/sysrq-trigger").exists():
        cover("proc/sysrq-trigger", "")


def mount_sys() -> None:
    mount("sysfs", "sys", "sysfs", RDONLY)
    mount("tmpfs", "sys/fs/cgroup", "tmpfs", options="mode=755")
    for line in Path("proc/self/cgroup").read_text().splitlines():
        kind = line.split(":")[1]
        folder = f"sys/fs/cgroup/{kind.removeprefix('name=') or 'unified'}"
        Path(folder).mkdir()
        options = f"none,{kind}" if kind.startswith("name=") else kind
        mount("cgroup", folder, "cgroup" if kind else "cgroup2", options=options)
    read_only("sys/fs/cgroup")


def mount_dev() -> None:
    mount("tmpfs", "dev", "tmpfs", options="mode=755")
    for name, numbers in DEVICES.items():
        os.mknod(f"dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
        Path("dev", name).chmod(0o666)
    Path("dev/pts").mkdir()
    Path("dev/shm").mkdir()
    mount("devpts", "dev/pts", "devpts", options="newinstance,ptmxmode=666,mode=620,gid=5")
    Path("dev/ptmx").symlink_to("pts/ptmx")


def share(path: str, writable: bool) -> None:
    target = Path(path.lstrip("/"))
    if not target.resolve().is_relative_to(Path.cwd()):
        return  # A link in a folder shared before; what it points to is shared under its own name.
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        if Path(path).is_dir():
            target.mkdir()
        else:
            target.touch()
    mount(path, str(target), flags=BIND)
    if not writable:
        read_only(str(target))


def boot(state: dict[str, Any]) -> None:
    os.umask(0o022)
    socket.sethostname(state["name"])
    mount(state["root"], state["root"], flags=BIND | RECURSIVE)
    os.chdir(state["root"])
    mount("tmpfs", "run", "tmpfs", options="mode=755")
    mount_proc()
    mount_sys()
    mount_dev()
    for path, writable in sorted(state["mounts"].items()):
        share(path, writable)
    check(libc.pivot_root(b".", b"."), "pivot_root")
    check(libc.umount2(b".", DETACH), "detach the old root")
    os.chdir("/")
    mount("", "/", flags=SHARED | RECURSIVE)
    os.execve(state["confine"][0], [*state["confine"], "/lib/systemd/systemd"], {"container": "kubestrata-test"})


def main(state_file: str, stage: str = "outside") -> None:
    state = json.loads(Path(state_file).read_text())
    if stage == "inside" and os.getpid() == 1:
        boot(state)
    for group in state["cgroups"]:
        Path(group, "cgroup.procs").write_text(str(os.getpid()))
    Path(state_file).with_name("pid").write_text(str(os.getpid()))
    unshare = ["unshare", "--cgroup", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
    os.execvp("nsenter", [*state["network"], *unshare, sys.executable, "-IS", __file__, state_file, "inside"])


if __name__ == "__main__":
    main(*sys.argv[1:])
