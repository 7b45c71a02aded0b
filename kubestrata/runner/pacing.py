"""Holds upgrade-cluster.yml where it goes on without waiting, and so relies on Ansible being slow."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from kubestrata.ansible.process import Pauses
from kubestrata.base.data import dig
from kubestrata.drift.nodes import NODES, is_ready, judge_nodes
from kubestrata.kube.client import Kube
from kubestrata.lifecycle.state import Member
from kubestrata.runner import shell, verify
from kubestrata.runner.live import LiveCluster

BEFORE_DRAIN = "See if node is in ready state"
BEFORE_KUBEADM = "Upgrade first control plane node"
BEFORE_UNCORDON = "Uncordon node"
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}"
_LEADERS = ("kube-controller-manager", "kube-scheduler")
_PASSING = re.compile(r"\[ERROR (?:CreateJob|ControlPlaneNodesReady)\].*|.*connection refused")


@dataclass
class Pacing:
    """It waits only for what worked before the playbook, or what the playbook has had its chance to mend."""

    live: LiveCluster
    members: Sequence[Member]
    were_ready: Collection[str] = ()
    was_serving: bool = False
    """Whether the cluster has a stable address that answered."""
    has_rehearsed: bool = False

    def look(self, kube: Kube) -> None:
        live = self.live
        self.were_ready = {node["metadata"]["name"] for node in kube.items(NODES) if is_ready(node)}
        if live.record.baseline.stable_address:
            self.was_serving = not verify.not_serving(live, live.published_address)

    @property
    def pauses(self) -> Pauses:
        return {
            BEFORE_DRAIN: self._before_drain,
            BEFORE_KUBEADM: self._before_kubeadm,
            BEFORE_UNCORDON: self._before_uncordon,
        }

    def _before_drain(self, host: str) -> None:
        """kubespray asks the first control-plane node once whether a node is Ready, and else skips its drain."""
        live, first = self.live, next(member for member in self.members if member.is_control_plane)
        (name,) = live.node_names([host])

        def problems() -> Iterator[str]:
            with live.kube([first]) as kube:
                if not is_ready(kube.get(f"{NODES}/{name}")):
                    yield f"{host} is not Ready"
            if self.was_serving:
                yield from verify.not_serving(live, live.published_address)

        if name in self.were_ready:
            live.wait(f"{host} would be upgraded without a drain", problems)

    def _before_kubeadm(self, host: str) -> None:
        """A new kubelet restarts the control plane's pods, and kubeadm gives its health check's Job 15 seconds."""
        if self.has_rehearsed:  # only `kubeadm upgrade apply`, on the first node, has that check
            return
        live, (member,) = self.live, self.live.members([host])
        self._await_node(member)
        if not live.record.resumed:  # else the control plane may have a bad setting, which only this task replaces
            self._await_control_plane(member)
        setting = shell.settings(live.record.target, member)
        plan = [f"{setting('bin_dir', '/usr/local/bin')}/kubeadm", "upgrade", "plan", f"v{live.record.target.version}"]
        plan += [f"--kubeconfig={setting('kube_config_dir')}/admin.conf"]
        plan += [f"--ignore-preflight-errors={name}" for name in setting("kubeadm_ignore_preflight_errors") or ()]

        def problems() -> list[str]:
            said = shell.ask(live, [member], lambda _: {"plan": f"{shlex.join(plan)} 2>&1"})[host]["plan"]
            return [f"kubeadm's health check says {line.strip()}" for line in _PASSING.findall(said)]

        live.wait(f"the control plane is not fit to be upgraded on {host}", problems)
        self.has_rehearsed = True

    def _before_uncordon(self, host: str) -> None:
        """kubespray would go on to drain the next node, whatever became of this one."""
        (member,) = self.live.members([host])
        self._await_node(member)
        if member.is_control_plane:
            self._await(member, lambda kube: verify.old_images(kube, [member], self.live.record.target))
            self._await_control_plane(member)

    def _await_node(self, member: Member) -> None:
        name = self.live.node_name(member)

        def problems(kube: Kube) -> Iterable[str]:
            findings = judge_nodes(filter(None, [kube.get(f"{NODES}/{name}")]), [member], self.live.record.target)
            # The network plugin's turn comes only after the control plane's.
            return verify.unwell(findings, needs_network=name in self.were_ready)

        self._await_renewal(member, {f"the kubelet of {member.name}": _LEASES.format("kube-node-lease", name)})
        self._await(member, problems)

    def _await_control_plane(self, member: Member) -> None:
        self._await(member, lambda kube: _unready_control_plane(kube, self.live.node_name(member)))
        self._await_renewal(member, {each: _LEASES.format("kube-system", each) for each in _LEADERS})

    def _await_renewal(self, member: Member, leases: dict[str, str]) -> None:
        """A node stays Ready for 50 seconds after its kubelet has died, and a lease stays held after its leader has."""
        first_seen: dict[str, str] = {}

        def problems(kube: Kube) -> Iterator[str]:
            for holder, path in leases.items():
                renewed = dig(kube.get(path), "spec", "renewTime")
                if renewed and first_seen.setdefault(holder, renewed) == renewed:
                    yield f"{holder} has not renewed its lease"

        self._await(member, problems)

    def _await(self, member: Member, problems: Callable[[Kube], Iterable[str]]) -> None:
        def ask() -> list[str]:
            with self.live.kube([member] if member.is_control_plane else self.members) as kube:
                return list(problems(kube))

        self.live.wait(f"{member.name} has not come back, so no further node is touched", ask)


def _unready_control_plane(kube: Kube, node: str) -> Iterator[str]:
    selectors = {"labelSelector": "tier=control-plane", "fieldSelector": f"spec.nodeName={node}"}
    for pod in kube.items("/api/v1/namespaces/kube-system/pods", **selectors):
        if not is_ready(pod):
            yield f"{pod['metadata']['name']} is not ready"
