"""An update of the apps on a cluster that has no pod network yet, so that the apps have to bring it."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import TopologicalSorter

from kubestrata.base.data import Object, dig, listed
from kubestrata.base.errors import ApiError, KubestrataError
from kubestrata.base.waiting import attempts
from kubestrata.drift.nodes import NODES, awaits_network, is_ready
from kubestrata.spec.declare.kinds import NEED_PODS
from kubestrata.updates.apps import AppsUpdate

_DAEMON_SETS = "/apis/apps/v1/daemonsets"
_KUBESPRAYS = ("kube-proxy", "nodelocaldns", "nodelocaldns-second")


class PodNetwork:
    def __init__(self, update: AppsUpdate) -> None:
        self._update, self._declared, self._kube = update, update.survey.declared, update.survey.live.kube
        try:
            self._is_missing = awaits_network(self._kube.items(NODES))
        except ApiError:  # an account of one namespace may not list the nodes
            self._is_missing = False

    @property
    def _candidates(self) -> set[str]:
        """What may be the network plugin: its pods must run without one, so they use the host's network."""
        runs = self._update.changes.releases.runs.items()
        bodies = {address: [item.body] for address, item in self._declared.objects.items()}
        bodies |= {address: run.rendering.objects for address, run in runs if run.rendering}
        return {address for address in self._declared.needs if any(map(_uses_host_network, bodies.get(address, ())))}

    def needs(self) -> Mapping[str, set[str]]:
        """The declared order, with the network first: what waits for its pods would take up all the engine's steps."""
        if not self._is_missing:
            return self._declared.needs
        return network_first(self._declared.needs, self._candidates, filter(self._has_pods, self._declared.needs))

    def _has_pods(self, address: str) -> bool:
        return address in self._declared.releases or self._declared.objects[address].kind in NEED_PODS

    def require_ready(self, begun: Collection[str]) -> None:
        """Checks what the cluster stack could not: that the nodes which it installed become Ready."""
        ctx = self._update.ctx
        if not self._is_missing or ctx.spec.cluster.kubeconfig:
            return
        agents = (each for each in self._kube.items(_DAEMON_SETS) if each["metadata"]["name"] not in _KUBESPRAYS)
        if self._candidates.isdisjoint(begun) and not any(map(_uses_host_network, agents)) and not ctx.spec.apps.python:
            ctx.log.warn("the nodes stay NotReady until they have a pod network. Add its release or manifest to apps.")
            return
        for _ in attempts(ctx.spec.cluster.upgrade.ready_timeout, 1):
            if not (unready := [node["metadata"]["name"] for node in self._kube.items(NODES) if not is_ready(node)]):
                return
        raise KubestrataError(
            f"the apps are applied, and these nodes have not become Ready: {listed(unready)}. Look at the network "
            "plugin's pods there, correct it in apps, and run `up` again."
        )


def network_first(needs: Mapping[str, set[str]], first: set[str], with_pods: Iterable[str]) -> dict[str, set[str]]:
    """Puts each of `with_pods` after `first`, unless one of those needs it. Keys come after what they need."""
    early = set(first)
    for address in reversed(list(needs)):
        early |= needs[address] if address in early else set()
    graph = dict(needs) | {address: needs[address] | first for address in with_pods if address not in early}
    return {address: graph[address] for address in TopologicalSorter(graph).static_order()}


def _uses_host_network(body: Object) -> bool:
    return dig(body, "spec", "template", "spec", "hostNetwork") is True
