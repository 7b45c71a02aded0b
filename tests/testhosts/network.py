"""The test bed's addresses and network namespaces. Nothing here has a link to the outside."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil

from tests.testhosts.commands import run, wait_for

GATEWAY = "10.77.0.1"
FILES = f"http://{GATEWAY}:8080"
REGISTRY = f"{GATEWAY}:5000"
SLOTS = range(1, 10)
CLONE_NEWNET = 0x40000000


def host_address(n: int) -> str:
    return f"10.77.0.1{n}"


class Namespace:
    """A named network namespace."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = Path("/run/netns") / name

    def create_control(self) -> None:
        self._create(
            "link add br0 address 02:00:00:77:00:01 type bridge",
            f"addr add {GATEWAY}/24 dev br0",
            "link set br0 up",
        )
        with self.enter():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("0")

    def create_unconfigured(self, control: Namespace, n: int, mac: str) -> None:
        """With a cable to the bridge, and an `eth0` that is down and has no address."""
        self._create()
        control.ip(
            f"link add v{n} type veth peer name eth0 address {mac} netns {self.name}",
            f"link set v{n} master br0 up",
        )

    def create_host(self, control: Namespace, n: int) -> None:
        # One MAC address per slot, so that a new host is not hidden by its neighbours' ARP caches.
        self.create_unconfigured(control, n, f"02:00:00:77:00:1{n}")
        self.ip(f"addr add {host_address(n)}/24 dev eth0", "link set eth0 up", f"route add default via {GATEWAY}")

    def _create(self, *commands: str) -> None:
        run("ip", "netns", "add", self.name)
        self.ip("link set lo up", *commands)

    def ip(self, *commands: str) -> None:
        run("ip", "-n", self.name, "-batch", "-", stdin="\n".join(commands) + "\n")

    def wrap(self) -> list[str]:
        # Not `ip netns exec`: its private mounts would hide the cgroups and the hosts booted from inside.
        return ["nsenter", f"--net={self.path}", "--"]

    @contextlib.contextmanager
    def enter(self) -> Iterator[None]:
        with Path("/proc/thread-self/ns/net").open("rb") as home, self.path.open("rb") as there:
            _setns(there.fileno())
            try:
                yield
            finally:
                _setns(home.fileno())

    def listens(self, address: str, port: int) -> bool:
        with self.enter(), socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((address, port)) == 0

    def delete(self) -> None:
        """End what still runs in the namespace, other than the caller and its parents, and remove it."""
        if not self.path.exists():
            return
        spared = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}

        def emptied() -> bool:
            pids = {int(pid) for pid in run("ip", "netns", "pids", self.name).split()} - spared
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not pids

        wait_for(emptied, f"the processes in {self.name} to end", 30)
        run("ip", "netns", "delete", self.name)


def _setns(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")
