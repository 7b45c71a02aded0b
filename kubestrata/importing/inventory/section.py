"""Turns a kubespray inventory into the `cluster:` section that renders it again."""

import contextlib
import re
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError, dotted
from kubestrata.importing.draft import Draft
from kubestrata.importing.inventory.access import Nodes, literal, take_access
from kubestrata.importing.inventory.layers import GROUPS, MISSING, VariableLayers, joining_order
from kubestrata.importing.inventory.listing import OLD_NAMES, VAULTED, Listing, listing_of
from kubestrata.importing.inventory.secrets import hide_secrets
from kubestrata.importing.inventory.versions import APPS_ONLY, take_versions
from kubestrata.spec.base import nearest
from kubestrata.spec.cluster import Api, Cluster, Network, Upgrade
from kubestrata.spec.kubespray import releases, variables
from kubestrata.spec.kubespray.naming import kubernetes_name

# If there are more group variables than this, they go in a group_vars folder of their own.
_MOST_INLINE = 12
_NETWORK = {"plugin": "kube_network_plugin", "pods": "kube_pods_subnet", "services": "kube_service_addresses"}
_KNOWN_GROUPS = {*GROUPS, *OLD_NAMES, "ungrouped", "calico_rr", "bastion"}
_NEEDS_ITS_PLACE = re.compile(r"\{[{%].*\b(inventory_dir|playbook_dir|groups|group_names|lookup|query)\b", re.DOTALL)
# kubespray's sample has lookups in these. They need no warning, since the key is uploaded anew before each join.
_MADE_ANEW = ("credentials_dir", "kubeadm_certificate_key")


def import_inventory(draft: Draft, path: Path) -> None:
    take_listing(draft, listing_of(path), path)


def take_listing(draft: Draft, listing: Listing, path: Path) -> None:
    _require_group(listing, "kube_control_plane", path)
    if reflectors := listing.groups["calico_rr"].hosts:
        raise KubestrataError(f"kubestrata has no role for the calico_rr hosts {listed(reflectors)}. {APPS_ONLY}")
    draft.left += listing.left
    _count_workers(draft, listing)
    order, reordered = joining_order(listing)
    for group in reordered:
        draft.left.append((f"the order of {group}", "the file has one order for all groups, and the others' differs"))
    _leave_outsiders(draft, listing, set(order))
    layers = VariableLayers.of(listing, order)
    if kinds := set(literal(layers, "etcd_deployment_type").values()) - {"host"}:
        raise KubestrataError(f"etcd_deployment_type is {kinds.pop()}, and kubestrata manages only host. {APPS_ONLY}")
    layers.take("etcd_deployment_type")
    _require_group(listing, "etcd", path)
    nodes: Nodes = {name: {"roles": layers.roles[name]} for name in order}
    version, release, kubespray = take_versions(draft, layers, path)
    sections = {
        "ssh": take_access(draft, listing, layers, nodes),
        "api": _take_api(layers, nodes, release),
        "network": _take_network(layers),
        "upgrade": _take_pace(draft, layers),
    }
    _take_labels(draft, layers, nodes)
    _check_names(draft, layers)
    _pin_what_kubespray_chose(listing, layers, path)
    _leave_what_cannot_move(draft, layers)
    hide_secrets(draft, layers)
    for name, node in nodes.items():
        node |= {"host_vars": layers.hosts[name]} if layers.hosts[name] else {}
    kubespray["group_vars"] = _placed(draft, {group: values for group, values in layers.groups.items() if values})
    cluster = {"adopted": True, "kubernetes_version": version, "kubespray": kubespray}
    cluster |= {key: section for key, section in sections.items() if section} | {"nodes": nodes}
    _check(cluster, path)
    draft.cluster |= cluster


def _require_group(listing: Listing, group: str, path: Path) -> None:
    if not listing.groups[group].hosts:
        others = [name for name, each in listing.groups.items() if each.hosts and name not in _KNOWN_GROUPS]
        meant = nearest(group, others).replace("Did you mean", "Is it misspelt as")
        unread = "".join(f"\n  not read: {what}: {why}" for what, why in listing.left)
        beside = [each.name for each in sorted(path.parent.glob("hosts*")) if each != path and path.is_file()]
        such_as = f", such as {beside[0]} beside it" if beside else ""
        way = f"Name the inventory that installed the cluster{such_as}.{meant}"
        raise KubestrataError(f"{path}: the group {group} is empty. {way}{unread}")


def _leave_outsiders(draft: Draft, listing: Listing, members: set[str]) -> None:
    for host in listing.hosts:
        if host not in members and host != "bastion":
            draft.left.append((f"host {host}", "it is in none of kube_control_plane, etcd and kube_node"))
    for name, group in listing.groups.items():
        if name not in _KNOWN_GROUPS and (group.hosts or group.inline or group.files):
            why = "its variables stay with its nodes" if members.intersection(group.hosts) else "it has no cluster node"
            draft.left.append((f"group {name}", f"kubestrata keeps only kubespray's groups, and {why}"))


def _count_workers(draft: Draft, listing: Listing) -> None:
    """kubespray joins every host of k8s_cluster, also one that is in neither of the two groups that make it up."""
    groups = listing.groups
    joined = {*groups["kube_control_plane"].hosts, *groups["kube_node"].hosts}
    if others := [host for host in groups["k8s_cluster"].hosts if host not in joined]:
        groups["kube_node"].hosts.extend(others)
        draft.notes.append(f"The role worker goes to {listed(others)}, since kubespray joins all of k8s_cluster.")


def _check_names(draft: Draft, layers: VariableLayers) -> None:
    nodes = (name for name, roles in layers.roles.items() if roles != ["etcd"])
    if unknown := [name for name in nodes if not kubernetes_name(name, layers.variables(name))]:
        why = "only the machines can fill in kube_override_hostname. Set it in each node's host_vars"
        draft.left.append((f"what Kubernetes calls {listed(unknown)}", f"{why}, as `kubectl get nodes` shows it"))


def _take_network(layers: VariableLayers) -> dict[str, str]:
    network = {}
    for key, name in _NETWORK.items():
        value = layers.common(name)
        # `network.plugin: cilium` also sets kube_owner, which would change the files' owner if this cluster lacks it.
        brings_more = value == "cilium" and layers.common("kube_owner") is MISSING
        if isinstance(value, str) and Network.accepts({key: value}) and not brings_more:
            network[key] = value
            layers.take(name)
    return network


def _take_api(layers: VariableLayers, nodes: Nodes, release: str) -> dict[str, Any]:
    """Returns the `api` section if it yields exactly these variables. If not, they stay and have the same effect."""
    balancer = layers.common("loadbalancer_apiserver")
    if not isinstance(balancer, dict) or balancer.keys() != {"address", "port"}:
        return {}
    served = layers.common("kube_vip_enabled") is True
    api = {"address": str(balancer["address"])} | ({} if served else {"provider": "external"})
    api |= {"port": balancer["port"]} if balancer["port"] != 6443 else {}
    if not Api.accepts(api) or (served and "port" in api) or any(n.get("ip") == api["address"] for n in nodes.values()):
        return {}
    own = variables.declared(Cluster(api=Api.model_validate(api)))
    # Since kubespray 2.30 this defaults to the address. Earlier releases default to a domain name of their own.
    defaults = {"apiserver_loadbalancer_domain_name": str(IPv4Address(api["address"]))}
    for name, value in own.items():
        is_default = name in defaults and releases.minor(release) >= 30 and not layers.values(name)
        if layers.common(name) != value and not is_default:
            return {}
    layers.take(*own)
    return api


def _take_pace(draft: Draft, layers: VariableLayers) -> dict[str, str]:
    upgrade = {}
    for name in ("serial", "drain_timeout"):
        value = layers.common(name)
        if value is not MISSING and Upgrade.accepts({name: str(value)}):
            upgrade[name] = str(value)
            layers.take(name)
    return upgrade


def _take_labels(draft: Draft, layers: VariableLayers, nodes: Nodes) -> None:
    for variable, key, kind in (("node_labels", "labels", dict), ("node_taints", "taints", list)):
        for name, written in layers.values(variable).items():
            whole = layers.resolved(written, name) if isinstance(written, str) else None
            given = written if whole is None else whole
            if not given or nodes[name]["roles"] == ["etcd"]:
                continue
            if not isinstance(given, kind):
                why = f"it is not a {'mapping' if kind is dict else 'list'} as written. Give the node its {key}"
                draft.left.append((f"{variable} of {name}", why))
                continue
            taken = {}
            for label, value in given.items() if isinstance(given, dict) else enumerate(given):
                text = layers.resolved(str(value), name)
                if text is None or VAULTED in str(text):
                    draft.left.append((f"{variable}[{label}] of {name}", f"its value is not known. Add it to {key}"))
                    continue
                if not isinstance(value, str):
                    why = f"YAML does not read it as text, so kubespray labelled the node with {text}, which is kept"
                    draft.left.append((f"the spelling of the label {label} of {name}", why))
                taken[label] = str(text)
            if taken:
                nodes[name][key] = taken if kind is dict else list(taken.values())
        layers.take(variable)


def _pin_what_kubespray_chose(listing: Listing, layers: VariableLayers, path: Path) -> None:
    """Sets the variables whose default differs in kubestrata, or whose value kubespray kept beside the inventory."""
    named = literal(layers, "etcd_member_name")
    layers.take("etcd_member_name")
    for place, name in enumerate(listing.groups["etcd"].hosts, 1):
        layers.hosts[name] = {"etcd_member_name": named.get(name, f"etcd{place}")} | layers.hosts[name]
    if layers.common("auto_renew_certificates") is MISSING:
        layers.groups["all"].setdefault("auto_renew_certificates", False)
    token = (path if path.is_dir() else path.parent) / "credentials/kube_encrypt_token.creds"
    if any(layers.values("kube_encrypt_secret_data").values()) and not layers.values("kube_encrypt_token"):
        with contextlib.suppress(OSError, ValueError):
            layers.groups["all"]["kube_encrypt_token"] = token.read_text(encoding="utf-8").strip()


def _leave_what_cannot_move(draft: Draft, layers: VariableLayers) -> None:
    present = {name: None for _, layer in layers for name in layer}
    for name in (name for name in present if name in variables.RESERVED):
        layers.take(name)
        draft.left.append((name, f"it cannot be set as a variable. {variables.RESERVED[name].rstrip('.')}"))
    placed = {name for _, layer in layers for name, value in layer.items() if _NEEDS_ITS_PLACE.search(str(value))}
    for name in sorted(placed - set(_MADE_ANEW)):
        why = "the template is kept, but the inventory's folder and its other groups are not. Check that it still works"
        draft.left.append((f"what {name} looks up", why))


def _placed(draft: Draft, groups: dict[str, variables.Variables]) -> str | dict[str, variables.Variables]:
    if sum(map(len, groups.values())) <= _MOST_INLINE:
        return groups
    folder = f"group_vars/{draft.name}"
    for group, values in groups.items():
        draft.files[f"{folder}/{group}.yml"] = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=2**20)
    return folder


def _check(cluster: dict[str, Any], path: Path) -> None:
    try:
        Cluster.model_validate(cluster)
    except ValidationError as error:
        faults = (
            f"\n  {dotted(each['loc']).removesuffix('.[key]')}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()
        )
        raise KubestrataError(
            f"{path} has values that a cluster file cannot hold. Correct them:{''.join(faults)}"
        ) from None
