"""The record that the cluster stack keeps of each update, and what is known after one that did not finish."""

import json
from collections.abc import Collection
from typing import Any, Self

from kubestrata.base.state import require_known_format
from kubestrata.lifecycle.state import ClusterState, Member, Step, Value, etcd_endpoints

FORMAT = 1
SETTINGS = ("version", "release", "own_vars", "group_vars", "extra_vars", "secrets")


class Options(Value):
    """Options for how steps are run. Changing one never causes a step to be planned."""

    kubespray_path: str | None = None
    kubespray_repository: str | None = None
    serial: str = "1"
    drain_timeout: int = 360
    ready_timeout: int = 300
    ssh_timeout: int = 600
    bastion: dict[str, Any] | None = None
    tunnel_port: int | None = None
    proxmox: dict[str, Any] = {}


class ClusterRecord(Value):
    """Saved before the command runs. The update succeeded if the command was saved with the same generation."""

    format: int = FORMAT
    cluster: str
    generation: int
    fingerprint: str
    """A digest of the command's other inputs, so that they never change under steps that have already run."""
    baseline: ClusterState
    target: ClusterState
    steps: tuple[Step, ...] = ()
    resumed: bool = False
    held: tuple[str, ...] = ()
    """Nodes that wait for their turn to be replaced, and may be down."""
    options: Options = Options()
    departing_host_keys: dict[str, str] = {}

    def encode(self) -> str:
        """Returns the record as JSON text, because Pulumi's maps lose the order of keys, which matters to kubespray."""
        return self.model_dump_json()

    @classmethod
    def decode(cls, text: str) -> Self:
        data = json.loads(text)
        require_known_format("this stack", "record", data["format"], FORMAT)
        return cls.model_validate(data)


class Progress(Value):
    """How many of a record's steps were started, and how many ended and were checked."""

    started: int = 0
    done: int = 0


def settle(record: ClusterRecord, progress: Progress | None, vms: Collection[str] = ()) -> ClusterState:
    """The state after an update that did not finish. `vms` names the nodes whose VM exists.

    Each step that was started leaves its marks in `unfinished` and makes the state take over the values that it was
    applying, so the planner repeats it whether or not the file was reverted since. With no word of the progress,
    every step may have been started.
    """
    progress = progress or Progress(started=len(record.steps))
    work = _Settling(record)
    for member in record.target.members:
        if member.name in vms:
            work.member(member.name)
    for index, step in enumerate(record.steps[: progress.started]):
        for mark in step.begins:
            work.begin(mark)
        for mark in step.ends if index < progress.done else ():
            work.end(mark, step)
    return work.state.but(members=tuple(work.members.values()), unfinished=tuple(sorted(work.unfinished)))


class _Settling:
    def __init__(self, record: ClusterRecord) -> None:
        self.target = record.target
        self.wanted = record.target.by_name
        self.state = record.baseline.but(sandbox=self.target.sandbox, local_machine=self.target.local_machine)
        self.members = record.baseline.by_name
        self.unfinished = set(record.baseline.unfinished)

    def member(self, name: str) -> Member:
        """Returns the named member. One that is new to the state is added bare, as nothing was done on it yet."""
        if name not in self.members:
            self.members[name] = self.wanted[name].but(
                roles=(), labels={}, taints=(), keys=(), mounts=[], before={}, after={}
            )
        return self.members[name]

    def take(self, name: str, *fields: str) -> None:
        self.members[name] = self.member(name).but(**{field: getattr(self.wanted[name], field) for field in fields})

    def enter(self, name: str) -> None:
        self.take(name, "roles", "ip", "ssh_address", "port", "user", "local", "host_vars")
        self.members[name] = self.members.pop(name)
        self.widen(name, "labels", "taints")
        self.unfinished.discard(f"leave:{name}")

    def widen(self, name: str, *fields: str) -> None:
        """Merges the old and new entries: either may be on the node, so a later update must be able to remove all."""
        for field in fields:
            old, new = getattr(self.member(name), field), getattr(self.wanted[name], field)
            both = old | new if isinstance(old, dict) else tuple(dict.fromkeys(old + new))
            self.members[name] = self.members[name].but(**{field: both})

    def begin(self, mark: str) -> None:
        self.unfinished.add(mark)
        kind, name, file = (*mark.split(":", 2), "", "")[:3]
        if kind in ("install", "upgrade", "roll", "reconfigure", "address"):
            self.state = self.state.but(**{field: getattr(self.target, field) for field in SETTINGS})
            for each in self.members.keys() & self.wanted.keys():
                self.take(each, "host_vars")
        if kind == "install":
            self.members = {each: member for each, member in self.members.items() if each in self.wanted}
            for member in self.target.members:
                self.enter(member.name)
        elif kind == "join":
            self.enter(name)
        elif kind == "labels":
            self.widen(name, "labels", "taints")
        elif kind == "keys":
            self.widen(name, "keys")
        elif kind in ("mounts", "restart"):
            self.take(name, kind)
        elif kind in ("before", "after"):
            done = getattr(self.member(name), kind) | {file: getattr(self.wanted[name], kind)[file]}
            self.members[name] = self.members[name].but(**{kind: done})

    def end(self, mark: str, step: Step) -> None:
        self.unfinished.discard(mark)
        kind, _, name = mark.partition(":")
        if kind in ("install", "endpoints"):
            hosts = (self.members[host] for host in step.hosts)
            self.state = self.state.but(etcd_endpoints=etcd_endpoints(hosts))
        elif kind == "labels":
            self.take(name, "labels", "taints")
        elif kind == "keys":
            self.take(name, "keys")
        elif kind == "leave":
            # Until the engine has deleted it, the machine is still there, and may be declared again.
            self.members[name] = self.members[name].but(roles=(), labels={}, taints=(), before={}, after={})
            self.unfinished.discard(f"join:{name}")
