"""One test host: systemd as PID 1 in namespaces of its own. Its state is on disk, so any process can drive it."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from tests.testhosts import cgroups
from tests.testhosts.cloud import Machine
from tests.testhosts.commands import BedError, run, spawn, wait_for
from tests.testhosts.disk import Disk
from tests.testhosts.material import Material
from tests.testhosts.network import Namespace, host_address

INIT = Path(__file__).with_name("guest") / "init.py"
DROPPED = "-sys_module,-sys_time,-sys_rawio,-sys_boot,-syslog,-mac_admin,-mac_override,-wake_alarm,-audit_control"
CONFINE = ["/usr/bin/setpriv", "--bounding-set", DROPPED]
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "USER": "root",
    "LC_ALL": "C.UTF-8",
}


class Host:
    def __init__(self, workdir: Path, control: Namespace, n: int) -> None:
        self.n = n
        self.address = host_address(n)
        self._control = control
        self._namespace = Namespace(f"{control.name}-{n}")
        self._disk = Disk(workdir / f"host{n}")
        self._state_file = self._disk.folder / "state.json"
        self._pid_file = self._disk.folder / "pid"
        self._log = workdir / f"host{n}.log"
        self._lock = FileLock(workdir / f"host{n}.lock")
        self.root = self._disk.root

    @property
    def name(self) -> str:
        return (self.root / "etc/hostname").read_text().strip()

    @property
    def exists(self) -> bool:
        return self._disk.folder.exists()

    @property
    def running(self) -> bool:
        return self._init_pid() is not None

    @property
    def wants_to_restart(self) -> bool:
        """Whether its system has ended by itself, as on `systemctl reboot`."""
        with self._lock:
            return self._pid_file.exists() and not self.running

    def create(self, material: Material, name: str, user: str, keys: Sequence[str], mounts: Mapping[str, bool]) -> None:
        """Make the disk and boot it. `mounts` maps each shared path to whether it is writable."""
        with self._new_disk(material, mounts):
            self._disk.personalise(self.n, name)
            self._disk.add_login(user, keys)
            if mounts:
                self._disk.keep_tmp()
            self.start()

    def create_blank(self, material: Material, machine: Machine) -> None:
        """Make a disk with no name, login or address, and boot it with a seed."""
        with self._new_disk(material, {}):
            self.start(machine)

    @contextlib.contextmanager
    def _new_disk(self, material: Material, mounts: Mapping[str, bool]) -> Iterator[None]:
        with self._lock:
            if self.exists:
                raise BedError(f"{self.address} is taken by {self.name}; wipe that host first")
            self._disk.folder.mkdir()
            try:
                self._save(root=str(self.root), mounts=mounts, cgroups=[])
                self._disk.create(material)
                yield
            except BaseException:
                self.wipe()
                raise

    def start(self, machine: Machine | None = None) -> None:
        """Boot from the disk as it is, and wait for SSH. Does nothing to a running host.

        `machine` replaces the seed and the network card of a host that runs cloud-init.
        """
        with self._lock:
            if not self.exists:
                raise BedError(f"{self.address} has no disk; boot a new host there")
            if self.running:
                return
            self.kill()
            if machine:
                self._disk.insert(machine.seed)
                self._save(mac=machine.mac)
            groups = cgroups.plan(self._namespace.name)
            self._save(name=self.name, cgroups=[str(group) for group in groups])
            self._save(network=self._namespace.wrap(), confine=CONFINE)
            cgroups.create(groups)
            if mac := self._state().get("mac"):
                self._namespace.create_unconfigured(self._control, self.n, mac)
            else:
                self._namespace.create_host(self._control, self.n)
            spawn([sys.executable, "-IS", INIT, self._state_file], self._log)
            wait_for(lambda: self._control.listens(self.address, 22), f"SSH on {self.name} (see {self._log})", 120)
            wait_for(lambda: self.run("systemctl is-active systemd-user-sessions"), "logins", 120)

    def kill(self) -> None:
        """Cut the power. The disk stays."""
        with self._lock:
            # The cable first, so that peers see silence, as from a dead machine, and not closed connections.
            with contextlib.suppress(BedError):
                self._control.ip(f"link delete v{self.n}")
            cgroups.destroy([Path(group) for group in self._state().get("cgroups", [])])
            self._pid_file.unlink(missing_ok=True)
            self._namespace.delete()

    def wipe(self) -> None:
        """Cut the power and delete the disk."""
        with self._lock:
            self.kill()
            self._disk.destroy()

    def wrap(
        self, argv: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path = Path("/")
    ) -> list[str]:
        """The command line that runs `argv` inside the host, as root. Of the environment only `env` goes along."""
        pid = self._init_pid()
        if pid is None:
            raise BedError(f"{self.address} is not running")
        enter = ["nsenter", f"--target={pid}", "--mount", "--uts", "--ipc", "--net", "--pid", "--"]
        variables = [f"{key}={value}" for key, value in {**ENVIRONMENT, **(env or {})}.items()]
        return [*enter, *CONFINE, "/usr/bin/env", "-i", f"--chdir={cwd}", *variables, *map(str, argv)]

    def run(self, command: str, stdin: str = "") -> str:
        """Run a shell command as root, without SSH, and return its output. Raises `BedError` if it fails."""
        return run(*self.wrap(["bash", "-c", command]), stdin=stdin)

    def _init_pid(self) -> int | None:
        with contextlib.suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            keeper = psutil.Process(int(self._pid_file.read_text()))
            if str(self._state_file) in keeper.cmdline():
                # Only once it is systemd does the child have the host's root.
                return next((child.pid for child in keeper.children() if child.name() == "systemd"), None)
        return None

    def _state(self) -> dict[str, Any]:
        return dict(json.loads(self._state_file.read_text())) if self._state_file.exists() else {}

    def _save(self, **changes: object) -> None:
        draft = self._state_file.with_suffix(".new")
        draft.write_text(json.dumps({**self._state(), **changes}))
        draft.replace(self._state_file)
