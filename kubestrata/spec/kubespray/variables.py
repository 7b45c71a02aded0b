"""kubespray's variables: which ones the cluster file sets, which are fixed, and what applies the others."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from kubestrata.spec.cluster import Cluster
from kubestrata.spec.kubespray.templates import Unresolved, VariableScope, is_template

Variables = dict[str, Any]

ROLE_GROUPS = {"control-plane": "kube_control_plane", "etcd": "etcd", "worker": "kube_node"}
# In Ansible's order of precedence, lowest first: parents before children, then by name.
GROUPS = ("all", "etcd", "k8s_cluster", "standalone", "kube_control_plane", "kube_node")

# Nothing migrates a running cluster when one of these changes. The values are kubespray's defaults.
FIXED: Variables = {
    "kube_network_plugin": "calico",
    "kube_pods_subnet": "10.233.64.0/18",
    "kube_service_addresses": "10.233.0.0/18",
    "kube_network_node_prefix": 24,
    "kube_pods_subnet_ipv6": "fd85:ee78:d8a6:8607::1:0000/112",
    "kube_service_addresses_ipv6": "fd85:ee78:d8a6:8607::1000/116",
    "kube_network_node_prefix_ipv6": 120,
    "ipv4_stack": True,
    "ipv6_stack": False,
    "enable_dual_stack_networks": False,
    "calico_datastore": "kdd",
    "calico_pool_cidr": None,
    "calico_pool_blocksize": 26,
    "calico_network_backend": "vxlan",
    "calico_ipip_mode": "Never",
    "calico_vxlan_mode": "Always",
    "container_manager": "containerd",
    "containerd_storage_dir": "/var/lib/containerd",
    "etcd_deployment_type": "host",
    "etcd_data_dir": "/var/lib/etcd",
    "kube_config_dir": "/etc/kubernetes",
    "kube_cert_dir": "{{ kube_config_dir }}/ssl",
    "cluster_name": "cluster.local",
    "dns_domain": "{{ cluster_name }}",
    "kube_apiserver_port": 6443,
    "loadbalancer_apiserver": None,
    "apiserver_loadbalancer_domain_name": None,
    "kube_encrypt_secret_data": False,
    "kube_encryption_algorithm": "secretbox",
    "kube_encrypt_token": None,
    "access_ip": None,
    "ip6": None,
    "access_ip6": None,
    "kube_override_hostname": None,
}
API_ADDRESS = ("loadbalancer_apiserver", "apiserver_loadbalancer_domain_name")
PROXIES = frozenset({"http_proxy", "https_proxy"})
ARP_SWITCHES = ("kube_vip_enabled", "kube_vip_controlplane_enabled", "kube_vip_arp_enabled")
PLAIN_HTTP = ("containerd_registries_mirrors", "crio_registries", "docker_insecure_registries")

# These would let a run do what the planner did not plan, or set a node's identity behind its back.
RESERVED = {
    "ip": "Set the node's ip instead.",
    "ansible_host": "Set the node's ssh_address instead.",
    "ansible_connection": "Set the node's connection instead.",
    "ansible_user": "Set ssh.user, or the node's user, instead.",
    "ansible_port": "Set ssh.port, or the node's port, instead.",
    "node_labels": "Set the node's labels instead.",
    "node_taints": "Set the node's taints instead.",
    "serial": "Set upgrade.serial instead.",
    "drain_timeout": "Set upgrade.drain_timeout instead.",
    "node": "Remove the node from the file instead.",
    "reset_nodes": "kubestrata sets it for a node that does not answer. Remove it.",
    "reset_confirmation": "Only `kubestrata destroy --reset-hosts` resets a cluster. Remove it.",
    "upgrade_cluster_setup": "It would upgrade every node at once, without a drain. Remove it.",
}

Effect = Literal["none", "reconfigure", "roll"]
# These variables are read only while a playbook runs, so a new value leaves nothing to apply.
_RUN_TIME = re.compile(
    r"ansible_.*|drain_.*|upgrade_node_.*|download_(retries|run_once|localhost|cache_dir|force_cache|keep_remote_cache)"
    r"|.*_(download_url|checksums)|(etcd|pkg_install|delete_node)_retries|retry_stagger|unsafe_show_logs"
    r"|kubeadm_(init|join)_timeout|kubeadm_ignore_preflight_errors|kubeadm_(token|certificate_key)"
    r"|kube(config|ctl)_localhost\w*|(artifacts|credentials|local_release)_dir|leave_etc_backup_files"
    r"|ignore_assert_errors|(github|dl_k8s_io|storage_googleapis|get_helm)_url"
)
# Add-ons and certificates: cluster.yml applies them without restarting a kubelet or the runtime.
_RECONFIGURE = re.compile(
    r"(argocd|cert_manager|coredns|dns_autoscaler|gateway_api|helm|ingress_nginx|local_path_provisioner"
    r"|local_volume_provisioner|metallb|metrics_server|node_feature_discovery)_.*"
    r"|auto_renew_certificates.*|supplementary_addresses_in_ssl_keys"
)


def effect(name: str) -> Effect:
    """Returns how a changed variable is applied. The default is "roll", since upgrade-cluster.yml applies the most."""
    return "none" if _RUN_TIME.fullmatch(name) else "reconfigure" if _RECONFIGURE.fullmatch(name) else "roll"


def groups_of(roles: Iterable[str]) -> list[str]:
    groups = {"all", *(ROLE_GROUPS[role] for role in roles)}
    if groups & {"kube_control_plane", "kube_node"}:
        groups.add("k8s_cluster")
    if groups == {"all"}:
        groups.add("standalone")
    return [group for group in GROUPS if group in groups]


def effective(
    own: Variables, group_vars: Mapping[str, Variables], roles: Iterable[str], host: Variables, extra: Variables
) -> Variables:
    """The variables that one host ends up with."""
    merged = dict(own)
    for group in groups_of(roles):
        merged |= group_vars.get(group, {})
    return merged | host | extra


def identity(name: str, ip: str | None, ssh_address: str | None, version: str | None) -> Variables:
    found = {"inventory_hostname": name, "ip": ip, "ansible_host": ssh_address or ip, "kube_version": version}
    return {key: value for key, value in found.items() if value}


def filled_in(values: Variables, identity: Variables) -> Variables:
    """Resolves each template that needs nothing but `values`, `identity` and the defaults in FIXED."""
    if not is_template(values):
        return values
    scope = VariableScope({name: value for name, value in FIXED.items() if value is not None} | values | identity)
    return {name: scope.best(value) for name, value in values.items()}


def resolved(value: Any, known: Mapping[str, Any]) -> Any:
    """The value with its templates filled in from `known`, or None if they need anything else."""
    try:
        return VariableScope(known).render(value)
    except Unresolved:
        return None


def declared(cluster: Cluster) -> Variables:
    """The variables that stand for the cluster file's own keys."""
    network = cluster.network
    found: Variables = {
        "kube_network_plugin": network.plugin,
        "kube_pods_subnet": network.pods and str(network.pods),
        "kube_service_addresses": network.services and str(network.services),
    }
    if network.plugin == "cilium":
        found["kube_owner"] = "root"
    if api := cluster.api:
        found["loadbalancer_apiserver"] = {"address": str(api.address), "port": api.port}
        found["apiserver_loadbalancer_domain_name"] = str(api.address)
        found["supplementary_addresses_in_ssl_keys"] = api.name and [api.name]
        if api.provider == "kube-vip":
            found["kube_vip_address"] = str(api.address)
            found |= dict.fromkeys((*ARP_SWITCHES, "kube_proxy_strict_arp"), True)
    if proxy := cluster.proxy:
        found["http_proxy"] = proxy.http
        found["https_proxy"] = proxy.https or proxy.http
        found["additional_no_proxy"] = ",".join(proxy.no_proxy) or None
        # Otherwise every new worker changes no_proxy, and the next full run restarts every runtime.
        found["no_proxy_exclude_workers"] = True
    if registry := cluster.mirrors.registry:
        found |= _registry(registry)
    if files := cluster.mirrors.files:
        for host in ("github.com", "dl.k8s.io", "storage.googleapis.com", "get.helm.sh"):
            found[f"{re.sub(r'[.](com|sh)$', '', host).replace('.', '_')}_url"] = f"{files.rstrip('/')}/{host}"
    return {name: value for name, value in found.items() if value is not None}


def _registry(registry: str) -> Variables:
    """An image's name has no scheme, so each runtime is told separately of a registry without TLS."""
    scheme, _, name = registry.rpartition("://")
    name = name.rstrip("/") if scheme else name
    found: Variables = {f"{source}_image_repo": name for source in ("kube", "gcr", "docker", "quay", "github")}
    if scheme == "http":
        host = name.partition("/")[0]
        mirror = {"host": f"http://{host}", "capabilities": ["pull", "resolve"]}
        found["containerd_registries_mirrors"] = [{"prefix": host, "server": f"http://{host}", "mirrors": [mirror]}]
        found["crio_registries"] = [{"prefix": host, "location": host, "insecure": True, "unqualified": False}]
        found["docker_insecure_registries"] = [host]
    return found


def serves_api_address(name: str) -> bool:
    return name in API_ADDRESS or name.startswith("kube_vip_") or name == "kube_proxy_strict_arp"
