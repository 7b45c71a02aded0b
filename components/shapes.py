"""The cluster file's keys as Python types. `python -m kubestrata.spec.schema` writes this file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from pulumi import Input


@dataclass(kw_only=True)
class SharedKeys:
    vars: Input[Mapping[str, Input[str | float | bool]]] | None = None
    drift: Input[DriftDict] | None = None


@dataclass(kw_only=True)
class MachinesKeys:
    proxmox: Input[ProxmoxDict] | None = None
    ssh: Input[SshDict] | None = None
    node_pools: Input[Mapping[str, Input[PoolDict]]] | None = None
    nodes: Input[Mapping[str, Input[NodeEntryDict]]] | None = None
    allow_delete: Input[Sequence[Input[str]]] | None = None


@dataclass(kw_only=True)
class ClusterKeys:
    kubernetes_version: Input[str] | None = None
    sandbox: Input[bool] | None = None
    adopted: Input[bool] | None = None
    kubespray: Input[KubesprayDict] | None = None
    ssh: Input[SshDict] | None = None
    api: Input[ApiDict] | None = None
    network: Input[NetworkDict] | None = None
    proxy: Input[ProxyDict] | None = None
    mirrors: Input[MirrorsDict] | None = None
    upgrade: Input[UpgradeDict] | None = None
    hooks: Input[HooksDict] | None = None
    node_pools: Input[Mapping[str, Input[PoolDict]]] | None = None
    nodes: Input[Mapping[str, Input[NodeEntryDict]]] | None = None


@dataclass(kw_only=True)
class AppsKeys:
    namespaces: Input[Mapping[str, Input[NamespaceDict]]] | None = None
    cluster_roles: Input[Mapping[str, Input[Sequence[Input[RuleDict]]]]] | None = None
    access: Input[Mapping[str, Input[AccessDict]]] | None = None
    releases: Input[Mapping[str, Input[ReleaseDict]]] | None = None
    manifests: Input[Mapping[str, Input[ManifestDict]]] | None = None
    default_storage_class: Input[str] | None = None
    overprovisioning: Input[OverprovisioningDict] | None = None
    adopted: Input[bool] | None = None
    adopt: Input[Sequence[Input[str]]] | None = None
    allow_delete: Input[Sequence[Input[str]]] | None = None
    forget: Input[Sequence[Input[str]]] | None = None
    protect: Input[Sequence[Input[str]]] | None = None


class DriftDict(TypedDict, total=False):
    ignore: Input[Sequence[Input[IgnoreDict]]]


class ProxmoxDict(TypedDict, total=False):
    template: Input[str | float | bool | Mapping[str, Input[str | float | bool]]]
    image: Input[ImageDict]
    cores: Input[int]
    cpu_type: Input[str]
    memory: Input[str | int]
    machine: Input[str]
    bios: Input[Literal["seabios", "ovmf"]]
    disk: Input[str | int]
    storage: Input[str | float | bool]
    disks: Input[Mapping[str, Input[DataDiskDict]]]
    network: Input[VmNetworkDict]
    nics: Input[Mapping[str, Input[NicDict]]]
    pci: Input[Mapping[str, Input[PciDeviceDict]]]
    tags: Input[Sequence[Input[str | float | bool]]]
    pool: Input[str]
    on_boot: Input[bool]
    vendor_data: Input[str]
    extra: Input[Mapping[str, Any]]
    endpoint: Input[str]
    ca_file: Input[str]
    insecure: Input[bool]
    hosts: Input[Sequence[Input[str | float | bool]]]
    parallel_clones: Input[int]


class SshDict(TypedDict, total=False):
    user: Input[str]
    port: Input[int]
    public_keys: Input[Sequence[Input[str]]]
    bastion: Input[BastionDict]
    timeout: Input[str | int]


class PoolDict(TypedDict, total=False):
    roles: Input[Sequence[Input[Literal["control-plane", "etcd", "worker"]]]]
    vm: Input[VmDict]
    labels: Input[Mapping[str, Input[str | float | bool]]]
    taints: Input[Sequence[Input[str]]]
    host_vars: Input[Mapping[str, Any]]
    playbooks: Input[Sequence[Input[str]]]
    generation: Input[int]
    user: Input[str]
    port: Input[int]
    count: Input[int]
    name: Input[str]
    first_index: Input[int]
    first_ip: Input[str]
    first_vm_id: Input[int]
    hosts: Input[Sequence[Input[str]]]
    retired: Input[Sequence[Input[str]]]


class NodeEntryDict(TypedDict, total=False):
    roles: Input[Sequence[Input[Literal["control-plane", "etcd", "worker"]]]]
    vm: Input[VmDict]
    labels: Input[Mapping[str, Input[str | float | bool]]]
    taints: Input[Sequence[Input[str]]]
    host_vars: Input[Mapping[str, Any]]
    playbooks: Input[Sequence[Input[str]]]
    generation: Input[int]
    user: Input[str]
    port: Input[int]
    ip: Input[str]
    ssh_address: Input[str]
    connection: Input[Literal["ssh", "local"]]


class KubesprayDict(TypedDict, total=False):
    version: Input[str]
    path: Input[str]
    repository: Input[str]
    group_vars: Input[Mapping[str, Input[Mapping[str, Any]]] | str]
    extra_vars: Input[Mapping[str, Any]]
    applied_by_hand: Input[Sequence[Input[str]]]


class ApiDict(TypedDict, total=False):
    address: Input[str]
    name: Input[str]
    provider: Input[Literal["kube-vip", "external"]]
    port: Input[int]


class NetworkDict(TypedDict, total=False):
    plugin: Input[Literal["calico", "cilium", "flannel", "kube-ovn", "kube-router", "macvlan", "cni", "none"]]
    pods: Input[str]
    services: Input[str]


class ProxyDict(TypedDict, total=False):
    http: Input[str]
    https: Input[str]
    no_proxy: Input[Sequence[Input[str]]]


class MirrorsDict(TypedDict, total=False):
    registry: Input[str]
    files: Input[str]


class UpgradeDict(TypedDict, total=False):
    serial: Input[str | float | bool]
    drain_timeout: Input[str | int]
    ready_timeout: Input[str | int]


class HooksDict(TypedDict, total=False):
    before_join: Input[Sequence[Input[str]]]
    after_join: Input[Sequence[Input[str]]]


class NamespaceDict(TypedDict, total=False):
    labels: Input[Mapping[str, Input[str | float | bool]]]
    annotations: Input[Mapping[str, Input[str | float | bool]]]
    pod_security: Input[Literal["privileged", "baseline", "restricted"]]
    quota: Input[Mapping[str, Input[str | float | bool]]]
    limits: Input[LimitsDict]
    default_deny: Input[bool | Literal["ingress", "egress"]]
    secrets: Input[Mapping[str, Input[Mapping[str, Input[str | float | bool]]]]]
    service_accounts: Input[Mapping[str, Input[ServiceAccountDict]]]
    roles: Input[Mapping[str, Input[Sequence[Input[RuleDict]]]]]
    prune: Input[bool]


class RuleDict(TypedDict, total=False):
    verbs: Input[Sequence[Input[str]]]
    resources: Input[Sequence[Input[str]]]
    api_groups: Input[Sequence[Input[str]]]
    resource_names: Input[Sequence[Input[str]]]
    non_resource_urls: Input[Sequence[Input[str]]]


class AccessDict(TypedDict, total=False):
    users: Input[Sequence[Input[str | float | bool]]]
    groups: Input[Sequence[Input[str | float | bool]]]
    service_accounts: Input[Sequence[Input[str]]]
    role: Input[str]
    cluster_role: Input[str]
    namespaces: Input[Sequence[Input[str]]]
    cluster_wide: Input[bool]
    can: Input[Sequence[Input[str]]]
    cannot: Input[Sequence[Input[str]]]


class ReleaseDict(TypedDict, total=False):
    repository: Input[str]
    chart: Input[str]
    version: Input[str | float | bool]
    username: Input[str | float | bool]
    password: Input[str]
    ca_file: Input[str]
    plain_http: Input[bool]
    namespace: Input[str]
    after: Input[Sequence[Input[str]]]
    timeout: Input[str | int]
    wait: Input[bool]
    atomic: Input[bool]
    hooks: Input[bool]
    upgrade_crds: Input[bool]
    install_only: Input[bool]
    enabled: Input[bool]
    catalog: Input[str]
    name: Input[str]
    service_account: Input[IdentityDict]
    values_files: Input[Sequence[Input[str]]]
    values: Input[Mapping[str, Any]]
    set: Input[Mapping[str, Any]]


class ManifestDict(TypedDict, total=False):
    enabled: Input[bool]
    objects: Input[Sequence[Input[Mapping[str, Any]]]]
    files: Input[Sequence[Input[str]]]
    kustomize: Input[Sequence[Input[str]]]
    patches: Input[Sequence[Input[Mapping[str, Any]]]]
    namespace: Input[str]
    after: Input[Sequence[Input[str]]]
    wait: Input[bool]
    wait_for: Input[str]
    timeout: Input[str | int]


class OverprovisioningDict(TypedDict, total=False):
    replicas: Input[int]
    cpu: Input[str | float | bool]
    memory: Input[str | float | bool]
    namespace: Input[str]
    image: Input[str]
    node_selector: Input[Mapping[str, Input[str | float | bool]]]


class IgnoreDict(TypedDict, total=False):
    address: Input[str | float | bool]
    fields: Input[Sequence[Input[str | float | bool]]]


class ImageDict(TypedDict, total=False):
    url: Input[str]
    sha256: Input[str]
    storage: Input[str | float | bool]


class DataDiskDict(TypedDict, total=False):
    size: Input[str | int]
    storage: Input[str | float | bool]
    mount: Input[str]
    filesystem: Input[Literal["ext4", "xfs"]]
    backup: Input[bool]


class VmNetworkDict(TypedDict, total=False):
    bridge: Input[str | float | bool]
    vlan: Input[int]
    mtu: Input[int]
    cidr: Input[str]
    address: Input[str | Literal["dhcp"]]
    gateway: Input[str]
    dns: Input[Sequence[Input[str]]]
    domain: Input[str]


class NicDict(TypedDict, total=False):
    bridge: Input[str | float | bool]
    vlan: Input[int]
    mtu: Input[int]
    address: Input[str | Literal["dhcp"]]
    gateway: Input[str]


class PciDeviceDict(TypedDict, total=False):
    mapping: Input[str | float | bool]
    pcie: Input[bool]
    rombar: Input[bool]


class BastionDict(TypedDict, total=False):
    host: Input[str]
    user: Input[str]
    port: Input[int]
    local_port: Input[int]


class VmDict(TypedDict, total=False):
    template: Input[str | float | bool | Mapping[str, Input[str | float | bool]]]
    image: Input[ImageDict]
    cores: Input[int]
    cpu_type: Input[str]
    memory: Input[str | int]
    machine: Input[str]
    bios: Input[Literal["seabios", "ovmf"]]
    disk: Input[str | int]
    storage: Input[str | float | bool]
    disks: Input[Mapping[str, Input[DataDiskDict]]]
    network: Input[VmNetworkDict]
    nics: Input[Mapping[str, Input[NicDict]]]
    pci: Input[Mapping[str, Input[PciDeviceDict]]]
    tags: Input[Sequence[Input[str | float | bool]]]
    pool: Input[str]
    on_boot: Input[bool]
    vendor_data: Input[str]
    extra: Input[Mapping[str, Any]]
    id: Input[int]
    host: Input[str | float | bool]
    name: Input[str | float | bool]


class LimitsDict(TypedDict, total=False):
    default: Input[Mapping[str, Input[str | float | bool]]]
    default_request: Input[Mapping[str, Input[str | float | bool]]]
    min: Input[Mapping[str, Input[str | float | bool]]]
    max: Input[Mapping[str, Input[str | float | bool]]]


class ServiceAccountDict(TypedDict, total=False):
    labels: Input[Mapping[str, Input[str | float | bool]]]
    annotations: Input[Mapping[str, Input[str | float | bool]]]
    image_pull_secrets: Input[Sequence[Input[str]]]
    token: Input[bool]


class IdentityDict(TypedDict, total=False):
    name: Input[str]
    annotations: Input[Mapping[str, Input[str | float | bool]]]
    labels: Input[Mapping[str, Input[str | float | bool]]]
    values_key: Input[str]
