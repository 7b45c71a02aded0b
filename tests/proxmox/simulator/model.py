"""Hosts, storages, guests and tasks, and the handles by which a test disturbs them."""

import contextvars
import itertools
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from tests.proxmox.simulator.access import Access

GIB = 2**30


class Failure(Exception):
    def __init__(self, message, status=500, errors=None):
        super().__init__(message)
        self.status, self.errors = status, errors

    @property
    def quoted(self):
        """As it reads inside another error, or as the outcome of a task."""
        return str(self) if self.status == 500 else f"{self.status} {self}"


def invalid(key, message):
    return Failure("Parameter verification failed.", 400, {key: message})


@dataclass
class Host:
    online: bool = True
    cores: int = 32
    memory: int = 256 * GIB
    bridges: tuple = ("vmbr0", "vmbr1")
    dns: str = "127.0.0.53"
    search: str = "example.net"
    """With `dns`, its resolv.conf. A VM's seed has these unless the VM sets its own."""


@dataclass
class Storage:
    content: str
    kind: str
    shared: bool = False
    size: int = 8192 * GIB
    hosts: tuple = ()
    """Empty for all."""
    copies: int = 99
    """How many clones it takes at once before its lock times out."""
    files: dict = field(default_factory=dict)
    """Sizes by (host, volume); the host is None on shared storage."""
    snippets: dict = field(default_factory=dict)
    """Texts by (host, volume)."""

    def place(self, host):
        return None if self.shared else host


@dataclass
class Guest:
    id: int
    host: str
    config: dict
    birth: int
    """Tells it from an earlier VM of the same id."""
    kind: str = "qemu"
    pool: str | None = None
    running: bool = False
    has_agent: bool = True
    boots: int = 0
    pending: dict = field(default_factory=dict)
    """None stands for a key that goes at the next start."""
    halted: str | None = None
    """What QEMU says of a VM whose process is there and does not run it: paused, io-error and the like."""
    seed: dict = field(default_factory=dict)
    """The files on its cloud-init drive, as written at its last start or when last regenerated."""
    seeded: dict = field(default_factory=dict)
    """Its settings at that time."""

    @property
    def state(self):
        return (self.halted or "running") if self.running else "stopped"

    @property
    def statistics(self):
        """What the status daemon reports of it, every ten seconds."""
        name = self.config.get("name", f"VM {self.id}")
        return {"status": self.state, "name": name, "template": self.config.get("template", 0)}

    @property
    def upcoming(self):
        return {key: value for key, value in (self.config | self.pending).items() if value is not None}


@dataclass
class Task:
    upid: str
    host: str
    kind: str
    subject: str
    user: str
    started: int
    outcome: str | None = None


@dataclass
class Exchange:
    method: str
    route: str
    parameters: dict
    """With those in the path."""
    answered: bool = False
    answer: object = None


@dataclass
class Gate:
    """Holds a task half way."""

    reached: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)


class Simulator:
    def __init__(self, hosts=("pve1", "pve2", "pve3"), version="9.2.11"):
        self.version = version
        self.hosts = {name: Host() for name in hosts}
        self.storages = {
            "local": Storage("iso,import,snippets", "dir"),
            "local-lvm": Storage("images,rootdir", "lvmthin"),
            "ceph": Storage("images", "rbd", shared=True),
            "nas": Storage("images,import", "nfs", shared=True),
        }
        self.guests = {}
        self.pools = set()
        self.mappings = {}
        """The hosts that have each PCI mapping."""
        self.firewall = {}
        self.ha = set()
        """The ids that HA manages."""
        self.backup_jobs = {}
        """The set of ids in each job."""
        self.replication = {}
        """The target host of each replicated VM, by id."""
        self.reported = None
        """The statistics that the cluster's list is stuck at, by id. None while it is up to date."""
        self.reports_due = itertools.repeat(False)
        """For each reading of that list, whether a new report came just before it."""
        self.urls = {}
        """(sha256, bytes) of what the hosts can download."""
        self.access = Access(self.release)
        self.tasks = {}
        self.writes = []
        """(method, path, parameters) of every request that was no GET."""
        self.exchanges = []
        self.unmodelled = []
        self.asked_for_tasks = threading.Event()
        self.clone_seconds = 0
        self.copying = Counter()
        self.most_copying = Counter()
        self.listener = lambda event, guest: None
        """Hears start, stop and delete, inside their tasks."""
        self.lock = threading.RLock()
        self.numbers = itertools.count(1)
        self._faults = []
        self._gates = {}

    @property
    def release(self):
        return tuple(map(int, self.version.split(".")[:2]))

    def add_guest(self, vm_id, host, config, **options):
        self.guests[vm_id] = Guest(vm_id, host, config, next(self.numbers), **options)
        return self.guests[vm_id]

    def add_template(self, vm_id, name, host="pve1", storage="local-lvm", slot="scsi0", size="3584M", **config):
        """As `qm importdisk` of a cloud image leaves it."""
        base = {
            "name": name,
            "template": 1,
            "cores": 1,
            "memory": "2048",
            "scsihw": "virtio-scsi-pci",
            "boot": f"order={slot}",
            slot: f"{storage}:base-{vm_id}-disk-0,size={size}",
            "ide2": f"{storage}:vm-{vm_id}-cloudinit,media=cdrom",
            "net0": "virtio=BC:24:11:00:00:00,bridge=vmbr0",
            "ipconfig0": "ip=dhcp",
            "serial0": "socket",
            "vga": "serial0",
        }
        return self.add_guest(vm_id, host, base | config)

    def add_snippet(self, volume, text="#cloud-config\n"):
        holder = self.storages[volume.partition(":")[0]]
        holder.snippets |= {(holder.place(host), volume): text for host in self.hosts}

    def lag(self):
        """Holds the cluster's list at the names and states of now, as if the next report never came."""
        self.reported = {guest.id: guest.statistics for guest in self.guests.values()}

    def named(self, name):
        (guest,) = (guest for guest in self.guests.values() if guest.config.get("name") == name)
        return guest

    @property
    def births(self):
        """Equal before and after if no VM was made or replaced."""
        return {guest.id: guest.birth for guest in self.guests.values()}

    def fail(self, pattern, message, status=500):
        """The next request that matches `METHOD /path`, or the next task that matches `task KIND`, fails."""
        self._faults.append((re.compile(pattern), Failure(message, status)))

    def trip(self, event):
        for fault in self._faults:
            if fault[0].fullmatch(event):
                self._faults.remove(fault)
                raise fault[1]

    def hold(self, kind, vm_id):
        """The next task of this kind for this VM waits until the gate is opened."""
        return self._gates.setdefault((kind, str(vm_id)), Gate())

    def host(self, name):
        if name not in self.hosts:
            raise Failure(f"hostname lookup '{name}' failed - failed to get address info")
        if not self.hosts[name].online:
            raise Failure("No route to host", 595)
        return self.hosts[name]

    def storages_on(self, host):
        return {name: one for name, one in self.storages.items() if not one.hosts or host in one.hosts}

    def storage(self, name, host, content=None):
        if name not in self.storages_on(host):
            raise Failure(f"storage '{name}' is not available on node '{host}'")
        if content and content not in self.storages[name].content.split(","):
            raise Failure(f"storage '{name}' does not support content-type '{content}'")
        return self.storages[name]

    def start_task(self, host, kind, subject, finish, *, work=None, undo=None, makes=None, user=None):
        """`work` runs beside other requests; `finish`, or `undo` after a failure, runs alone."""
        number, user, now = next(self.numbers), user or self.access.caller, int(time.time())
        upid = f"UPID:{host}:{number:08X}:{number:08X}:{now:08X}:{kind}:{subject}:{user}:"
        task = self.tasks[upid] = Task(upid, host, kind, str(subject), user, now)
        gate = self._gates.pop((kind, makes or subject), None)

        def run():
            try:
                if gate:
                    gate.reached.set()
                    gate.opened.wait(300)
                self.trip(f"task {kind}")
                if work:
                    work()
                with self.lock:
                    finish()
                task.outcome = "OK"
            except Exception as error:
                with self.lock:
                    if undo:
                        undo()
                task.outcome = error.quoted if isinstance(error, Failure) else str(error)

        threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
        return upid
