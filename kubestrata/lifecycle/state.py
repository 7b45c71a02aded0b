"""A cluster as kubestrata last applied it, or as the file declares it. Part of the record, so its shape is frozen."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from kubestrata.base.data import listed
from kubestrata.spec.kubespray import variables
from kubestrata.spec.kubespray.naming import kubernetes_name
from kubestrata.spec.kubespray.variables import Variables
from kubestrata.spec.strings import fill_secrets


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Member(Value):
    """One machine."""

    name: str
    roles: tuple[str, ...] = ()
    ip: str | None = None
    ssh_address: str | None = None
    port: int = 22
    user: str = "root"
    local: bool = False
    generation: int = 1
    vm_id: int | None = None
    host_vars: Variables = {}
    labels: dict[str, str] = {}
    taints: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    mounts: list[dict[str, Any]] = []
    restart: str = ""
    """A digest of the VM's settings that need a restart."""
    before: dict[str, str] = {}
    """The user's playbooks that run before a join, with their digests."""
    after: dict[str, str] = {}

    @property
    def is_etcd(self) -> bool:
        return "etcd" in self.roles

    @property
    def is_control_plane(self) -> bool:
        return "control-plane" in self.roles

    @property
    def is_control(self) -> bool:
        return self.is_etcd or self.is_control_plane

    @property
    def is_node(self) -> bool:
        """Whether Kubernetes has a Node for it. A host that runs only etcd has none."""
        return self.is_control_plane or "worker" in self.roles

    @property
    def peer_address(self) -> str | None:
        own = variables.filled_in(self.host_vars, variables.identity(self.name, self.ip, self.ssh_address, None))
        return own.get("access_ip") or self.ip


class ClusterState(Value):
    sandbox: bool = False
    version: str | None = None
    """The Kubernetes version, or None while no machine has a role."""
    release: str | None = None
    """The kubespray release."""
    own_vars: Variables = {}
    """The kubespray variables that are derived from keys of the cluster file."""
    group_vars: dict[str, Variables] = {}
    extra_vars: Variables = {}
    secrets: dict[str, str] = {}
    """A digest of each secret that the variables refer to."""
    members: tuple[Member, ...] = ()
    """The machines in the order in which they joined, because kubespray treats the first of a group specially."""
    etcd_endpoints: tuple[str, ...] = ()
    """The etcd addresses that the API servers were last given."""
    local_machine: str | None = None
    """Which machine `connection: local` meant."""
    rolled: bool = Field(False, exclude_if=lambda rolled: not rolled)
    """Whether kubespray is known to have written every node's files from this state's variables.

    False is not written: a record without this field must encode to the same text, or the command would run.
    """
    unfinished: tuple[str, ...] = ()
    """Marks of work that was begun and is not known to have ended; see `record.settle`."""

    @property
    def by_name(self) -> dict[str, Member]:
        return {member.name: member for member in self.members}

    @property
    def installed(self) -> bool:
        return self.version is not None and "install" not in self.unfinished

    def is_settled(self, member: Member) -> bool:
        """Returns whether the machine is a full member, and not halfway through joining or leaving."""
        halfway = f"join:{member.name}" in self.unfinished or f"leave:{member.name}" in self.unfinished
        return self.installed and bool(member.roles) and not halfway

    def variables(self, member: Member) -> Variables:
        """What Ansible would give this host, with digests in the place of secrets.

        Templates are resolved where the file alone decides them. The others keep their text.
        """
        merged = variables.effective(self.own_vars, self.group_vars, member.roles, member.host_vars, self.extra_vars)
        if self.secrets:
            merged = fill_secrets(merged, lambda key: f"<secret {self.secrets.get(key)}>")
        return variables.filled_in(merged, self.identity(member))

    def identity(self, member: Member) -> Variables:
        """The variables that the inventory derives from the cluster file's keys, and that a template may name."""
        return variables.identity(member.name, member.ip, member.ssh_address, self.version)

    def node_name(self, member: Member) -> str:
        """The name of the machine's Node. Use it for whatever is sent to Kubernetes or read from it."""
        return kubernetes_name(member.name, self.variables(member)) or member.name

    @property
    def stable_address(self) -> tuple[str, int] | None:
        """The API address that does not belong to one node, if there is one."""
        first = next((member for member in self.members if member.is_control_plane), None)
        balancer = self.variables(first).get("loadbalancer_apiserver") if first else None
        if not isinstance(balancer, dict) or "address" not in balancer:
            return None
        return str(balancer["address"]), int(balancer.get("port", 6443))


def names(members: Iterable[Member]) -> tuple[str, ...]:
    return tuple(member.name for member in members)


def etcd_endpoints(members: Iterable[Member]) -> tuple[str, ...]:
    return tuple(sorted(member.peer_address or member.name for member in members if member.is_etcd))


class Step(Value):
    """One thing that an update does. The same list is shown by a preview and run by the command."""

    source: Literal["kubespray", "kubestrata", "project"]
    playbook: str
    reason: str
    hosts: tuple[str, ...]
    """The inventory of this step, in order."""
    limit: tuple[str, ...] = ()
    """The hosts that the step is limited to. If empty, it runs on all of `hosts`."""
    vars: Variables = {}
    begins: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()

    @property
    def touched(self) -> tuple[str, ...]:
        return self.limit or self.hosts

    def __str__(self) -> str:
        return f"{self.playbook}{f' on {listed(self.limit)}' if self.limit else ''}: {self.reason}"
