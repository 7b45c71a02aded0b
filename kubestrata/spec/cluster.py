"""The `cluster:` section."""

import re
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, WrapValidator

from kubestrata.spec.base import (
    LABEL_KEY,
    LABEL_VALUE,
    SCALAR,
    DnsName,
    FreeMapping,
    Host,
    Labels,
    Model,
    Seconds,
    Version,
    matching,
)
from kubestrata.spec.vms.keys import Proxmox, Vm

MAX_NODES = 5000

Role = Literal["control-plane", "etcd", "worker"]
Roles = Annotated[
    tuple[Annotated[Role, BeforeValidator(lambda role: re.sub(r"[_ ]", "-", str(role).lower()))], ...],
    AfterValidator(lambda roles: tuple(sorted(set(roles)))),
]
Taint = Annotated[
    str,
    matching(
        rf"{LABEL_KEY}(={LABEL_VALUE})?:(NoSchedule|PreferNoSchedule|NoExecute)",
        "a taint such as gpu=true:NoSchedule",
    ),
]
User = Annotated[str, matching(r"\w[-\w.@]*", "a user name")]
Port = Annotated[int, Field(ge=1, le=65535)]
Url = Annotated[str, matching(r"https?://[^\s'\"{}]+|\$\{secret\.[\w-]+\}", "an http(s) URL, or one secret")]
GroupVars = dict[str, FreeMapping]


def _mapping_or_folder(value: Any, _: Any) -> GroupVars | str:
    return str(value) if isinstance(value, str) else TypeAdapter(GroupVars).validate_python(value)


class Bastion(Model):
    """An SSH host that the nodes and the API server are reached through."""

    host: Host
    """Its name or address."""
    user: User | None = None
    """Defaults to `ssh.user`."""
    port: Port = 22
    """Its SSH port."""
    local_port: Port = 16443
    """The port on 127.0.0.1 at which the tunnel to the API server opens. Give each cluster its own."""


class Ssh(Model):
    """How the nodes are reached. The private key comes from the agent, `KUBESTRATA_SSH_KEY` or the secret `ssh_key`."""

    user: User = "root"
    """The login user. Any other than root needs sudo without a password."""
    port: Port = 22
    """The nodes' SSH port."""
    public_keys: tuple[str, ...] = ()
    """Keys that may log in as that user: each a key, or a file of the project."""
    bastion: Bastion | None = None
    timeout: Seconds = 600
    """How long a node may take to answer."""


class Api(Model):
    """One address for the API server that outlives any control-plane node."""

    address: IPv4Address
    """A free address on the nodes' network for kube-vip, or your balancer's."""
    name: DnsName | None = None
    """A further name for the API server's certificate."""
    provider: Literal["kube-vip", "external"] = "kube-vip"
    """Who serves the address. An external balancer must work before the first `up`."""
    port: Port = 6443
    """The balancer's port. kube-vip serves only 6443."""


class Network(Model):
    """The pod network. It is fixed once the cluster is installed."""

    plugin: Literal["calico", "cilium", "flannel", "kube-ovn", "kube-router", "macvlan", "cni", "none"] | None = None
    """kubespray's default is calico."""
    pods: IPv4Network | None = None
    """kubespray's default is 10.233.64.0/18."""
    services: IPv4Network | None = None
    """kubespray's default is 10.233.0.0/18."""


class Proxy(Model):
    """The HTTP proxy through which the nodes download."""

    http: Url | None = None
    """For http:// downloads."""
    https: Url | None = None
    """For https:// downloads. Defaults to `http`."""
    no_proxy: tuple[Annotated[str, matching(r"[-\w.*:/]+", "a host, domain or range")], ...] = ()
    """Reached directly, besides the cluster's own addresses."""


class Mirrors(Model):
    """Where nodes without internet get kubespray's downloads."""

    registry: Annotated[str, matching(r"[-\w.:/]+", "a registry such as mirror.example.net:5000")] | None = None
    """Holds every image under its upstream path. Begin it with http:// if it has no TLS."""
    files: Url | None = None
    """Holds every file under its upstream host's name, as kubespray's `contrib/offline` lays them out."""


class Kubespray(Model):
    """Which kubespray runs, and its own variables."""

    version: Version | None = None
    """A release, cloned once into the cache."""
    path: str | None = None
    """A checkout of your own, instead of `version`."""
    repository: str = "https://github.com/kubernetes-sigs/kubespray.git"
    """Where `version` is cloned from."""
    group_vars: Annotated[GroupVars | str, WrapValidator(_mapping_or_folder)] = {}
    """Variables by Ansible group, or the path of a `group_vars` folder."""
    extra_vars: FreeMapping = {}
    """Ansible's `-e`, which also outranks kubespray's role variables."""
    applied_by_hand: tuple[str, ...] = ()
    """Variables whose change kubespray would not apply in full, and for which you do the rest yourself."""

    @property
    def groups(self) -> dict[str, dict[str, Any]]:
        """The group variables. A folder's are there once the file is loaded."""
        return self.group_vars if isinstance(self.group_vars, dict) else {}


class Upgrade(Model):
    """The pace of anything that drains nodes."""

    serial: Annotated[str, matching(r"[1-9]\d*|(100|[1-9]\d?)%", "a count or a share such as 20%"), SCALAR] = "1"
    """How many workers are upgraded at once."""
    drain_timeout: Seconds = 360
    """How long one node's drain may take."""
    ready_timeout: Seconds = 300
    """How long the nodes may take to be Ready afterwards."""


class BackupPolicy(Model):
    """Regular backups. `kubestrata check` takes one that is due, and `drift` reports one that is overdue."""

    to: (
        Annotated[
            str,
            matching(r"s3://[a-z0-9][-a-z0-9.]*([/?]\S*)?|(?!\w+:/).+", "a folder, or a URL such as s3://bucket/path"),
        ]
        | None
    ) = None
    """A folder, or a bucket in the form of a Pulumi backend's URL. Defaults to `.kubestrata/<name>/backups`."""
    every: Seconds = 86400
    """How often one is due, such as 6h."""
    keep: int = Field(14, ge=1)
    """How many are kept."""


class Hooks(Model):
    """Your own playbooks for every cluster node. They run when a node joins, and again when they change."""

    before_join: tuple[str, ...] = ()
    """Run before kubespray touches the node."""
    after_join: tuple[str, ...] = ()
    """Run once the node is a member."""


class NodeSettings(Model):
    """What a pool gives each of its nodes."""

    roles: Roles = ()
    """Any of control-plane, etcd and worker. With none, the machine stands beside the cluster."""
    vm: Vm | None = None
    labels: Labels = {}
    """Labels of the Kubernetes node."""
    taints: tuple[Taint, ...] = ()
    """Taints of the Kubernetes node, as key=value:Effect."""
    host_vars: FreeMapping = {}
    """Ansible variables for this machine."""
    playbooks: tuple[str, ...] = ()
    """Your own playbooks for this machine. They run when it is new, and again when they change."""
    generation: int = Field(1, ge=1)
    """Raise it to replace the node: it leaves, gets a new VM if it has one, and joins as a new member."""
    user: User | None = None
    """Overrides `ssh.user`."""
    port: Port | None = None
    """Overrides `ssh.port`."""


class NodeEntry(NodeSettings):
    """A single machine, or an override of a pool's node."""

    ip: IPv4Address | None = None
    """The node's static address in the cluster."""
    ssh_address: Host | None = None
    """Where SSH reaches the machine. Defaults to a static `vm.network.address`, or else to `ip`."""
    connection: Literal["ssh", "local"] = "ssh"
    """`local` is the machine that runs kubestrata."""


class Pool(NodeSettings):
    """Like nodes, numbered. A node's name, address and VM id follow from its number alone."""

    count: int = Field(ge=0, le=MAX_NODES)
    """How many numbers are in use, retired ones included."""
    name: Annotated[str, matching(r"[^{}]*\{index(:0\d)?\}[^{}]*", "a pattern such as worker-{index:02}")] | None = None
    """The pattern of the names. Defaults to `<pool>-{index}`."""
    first_index: int = Field(1, ge=0)
    """The first node's number."""
    first_ip: IPv4Address
    """The first node's address."""
    first_vm_id: int | None = Field(None, ge=100)
    """The first node's VM id."""
    hosts: tuple[str, ...] = ()
    """The Proxmox hosts of this pool. Defaults to `proxmox.hosts`."""
    retired: tuple[str, ...] = ()
    """Nodes that are removed. Their names, addresses and ids are not used again."""


class Cluster(Model):
    """The machines and Kubernetes itself: the stack `<name>-cluster`."""

    kubernetes_version: Version | None = None
    """In full, such as 1.35.4."""
    sandbox: bool = False
    """Run a control plane on loopback instead of kubespray. It has no kubelet."""
    kubeconfig: str | None = None
    """Use a running cluster instead of installing one: a file of the project, or one `${secret.KEY}`."""
    context: str | None = None
    """The context of `kubeconfig`. Defaults to its current one."""
    identity: Annotated[str, matching(r"[-0-9a-f]{36}", "the UID of the namespace kube-system")] | None = None
    """The UID of kube-system in the cluster that is meant. It is the consent to move the apps to that cluster."""
    allow_delete: tuple[Annotated[str, matching(r"vm/[-a-z0-9.]+", "an address such as vm/worker-1")], ...] = ()
    """VMs that may be deleted or replaced although they have data disks."""
    adopted: bool = False
    """kubespray installed these nodes without kubestrata. The first `up` checks them and installs nothing."""
    kubespray: Kubespray = Kubespray()
    ssh: Ssh = Ssh()
    proxmox: Proxmox | None = None
    api: Api | None = None
    network: Network = Network()
    proxy: Proxy | None = None
    mirrors: Mirrors = Mirrors()
    upgrade: Upgrade = Upgrade()
    backup: BackupPolicy | None = None
    hooks: Hooks = Hooks()
    node_pools: dict[DnsName, Pool] = {}
    nodes: dict[DnsName, NodeEntry] = {}
    python: tuple[str, ...] = ()
    """Files of the project whose `build(ctx)` is called inside the cluster stack."""
