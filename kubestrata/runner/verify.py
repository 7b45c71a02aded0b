"""Checks on the live cluster that a step did its work."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

from kubestrata.base.errors import ApiError
from kubestrata.base.finding import Finding
from kubestrata.drift.nodes import NETWORK_ADVICE, NODES, awaits_network, judge_nodes
from kubestrata.kube.client import Kube
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.runner import nodes, shell
from kubestrata.runner.live import LiveCluster


def members_are_well(live: LiveCluster, hosts: Sequence[Member], members: Sequence[Member]) -> None:
    """Waits until `members` are Ready at the declared version, then lifts our cordons. Uses the API of `hosts`.

    A network that is the user's to install needs the kubeconfig first, so until it is there, no node has to be Ready.
    """
    state, may_wait = live.record.target, has_own_network(live.record.target)

    def problems() -> list[str]:
        with live.kube(hosts) as kube:
            listed = kube.items(NODES)
            findings = judge_nodes(listed, members, state)
            is_excused = may_wait and awaits_network(listed)
            if "upgrade" in state.unfinished:  # a restore leaves that to the next `up`
                found = list(
                    unwell((each for each in findings if each.field != "version"), needs_network=not is_excused)
                )
            else:
                found = [*unwell(findings, needs_network=not is_excused), *old_images(kube, members, state)]
            if not found:
                nodes.release_cordons(kube, [live.node_name(member) for member in members])
            return found

    live.wait("the cluster is not as declared", problems)


def has_own_network(state: ClusterState) -> bool:
    """Whether kubespray leaves the pod network to the user."""
    first = next(member for member in state.members if member.is_control_plane)
    return shell.settings(state, first)("kube_network_plugin") in ("cni", "none")


def not_serving(live: LiveCluster, address: str) -> list[str]:
    with Kube(live.reach(address), timeout=5) as kube:
        return [] if kube.is_ready() else [f"the API server is not ready at {address}"]


def unwell(findings: Iterable[Finding], *, needs_network: bool = True) -> Iterable[str]:
    """For each declared node, the first of these that applies: it is missing, not Ready, or at another version."""
    said: dict[str, str] = {}
    for each in (each for each in findings if needs_network or each.advice != NETWORK_ADVICE):
        version = f"runs kubelet v{each.live}, not v{each.declared}"
        status = "is not Ready: it has no pod network" if each.advice == NETWORK_ADVICE else "is not Ready"
        words = {None: "is not a node of the cluster", "status": status, "version": version}
        if each.declared and each.field in words:
            said.setdefault(each.name, f"{each.name} {words[each.field]}")
    return said.values()


def old_images(kube: Kube, members: Sequence[Member], state: ClusterState) -> Iterator[str]:
    """Yields control-plane pods at another version. The kubelet upgrades first, so its version is not enough."""
    planes, version = {state.node_name(member) for member in members if member.is_control_plane}, state.version
    for pod in kube.items("/api/v1/namespaces/kube-system/pods", labelSelector="tier=control-plane,component!=etcd"):
        image = pod["spec"]["containers"][0]["image"]
        if pod["spec"].get("nodeName") in planes and not image.partition("@")[0].endswith(f":v{version}"):
            yield f"{pod['metadata']['name']} runs {image}, not v{version}"


def etcd_has(live: LiveCluster, members: Sequence[Member]) -> None:
    """Waits until each etcd host in `members` is healthy and lists exactly those hosts. Call `inspect` first."""
    fresh = [True]

    def problems() -> list[str]:
        if not fresh:
            live.inspect(members)
        fresh.clear()
        return list(_etcd_problems(live, [member for member in members if member.is_etcd]))

    live.wait("etcd is not as declared", problems)


def _etcd_problems(live: LiveCluster, members: Sequence[Member]) -> Iterator[str]:
    declared = {member.peer_address for member in members}
    for member in members:
        if member.name not in live.etcd_views:
            yield f"etcd on {member.name} does not answer, or has no quorum"
            continue
        listed = {urlsplit(url).hostname for url in live.etcd_views[member.name]}
        if len(listed) != len(declared) or not declared - {None} <= listed:
            yield f"etcd on {member.name} has the members {', '.join(sorted(map(str, listed)))}"


def has_left(live: LiveCluster, staying: Sequence[Member], member: Member) -> None:
    """Waits until the node is gone and nothing routes to its pods, which would stay endpoints for a minute."""
    name = live.node_name(member)

    def problems() -> list[str]:
        with live.kube(staying) as kube:
            if kube.get(f"{NODES}/{name}"):
                return [f"{member.name} is still a node of the cluster"]
            for pod in nodes.pods_on(kube, name):
                path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
                with contextlib.suppress(ApiError):  # gone already; if not, it is still an endpoint below
                    kube.request("DELETE", path, gracePeriodSeconds="0")
            return [
                f"a pod of {member.name} is still in {each['metadata']['namespace']}/{each['metadata']['name']}"
                for each in kube.items("/apis/discovery.k8s.io/v1/endpointslices")
                if any(endpoint.get("nodeName") == name for endpoint in each.get("endpoints") or ())
            ]

    def still_in_etcd() -> list[str]:
        live.inspect(staying)
        peers = {urlsplit(url).hostname for view in live.etcd_views.values() for url in view}
        return [f"{member.name} is still a member of etcd"] if not peers or member.peer_address in peers else []

    live.wait(f"{member.name} has not left", problems)
    if member.is_etcd:
        live.wait(f"{member.name} has not left", still_in_etcd)
