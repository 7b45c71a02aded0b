"""Holds upgrade-cluster.yml where it goes on without waiting, and so relies on Ansible being slow."""

import re
import shlex
from collections.abc import Iterator, Sequence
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
    live: LiveCluster
    members: Sequence[Member]
    were_ready: set[str]
    """The nodes that were Ready before the playbook. It may be what mends the others."""
    has_rehearsed: bool = False

    @property
    def pauses(self) -> Pauses:
        return {BEFORE_DRAIN: self._before_drain, BEFORE_KUBEADM: self._before_kubeadm, BEFORE_UNCORDON: self._settle}

    def _before_drain(self, host: str) -> None:
        """kubespray asks the first control-plane node once whether a node is Ready, and else skips its drain."""
        live, first = self.live, next(member for member in self.members if member.is_control_plane)
        (name,) = live.node_names([host])

        def problems() -> Iterator[str]:
            with live.kube([first]) as kube:
                if not is_ready(kube.get(f"{NODES}/{name}")):
                    yield f"{host} is not Ready"
            if live.record.baseline.stable_address:
                yield from verify.not_serving(live, live.published_address)

        if name in self.were_ready:
            live.wait(f"{host} would be upgraded without a drain", problems)

    def _before_kubeadm(self, host: str) -> None:
        """A new kubelet restarts the control plane's pods, and kubeadm gives its health check's Job 15 seconds."""
        if self.has_rehearsed:  # only `kubeadm upgrade apply`, on the first node, has that check
            return
        live, (member,) = self.live, self.live.members([host])
        self._settle(host, upgraded=False)
        setting = shell.settings(live.record.target, member)
        plan = [f"{setting('bin_dir', '/usr/local/bin')}/kubeadm", "upgrade", "plan", f"v{live.record.target.version}"]
        plan += [f"--kubeconfig={setting('kube_config_dir')}/admin.conf"]
        plan += [f"--ignore-preflight-errors={name}" for name in setting("kubeadm_ignore_preflight_errors") or ()]

        def problems() -> list[str]:
            said = shell.ask(live, [member], lambda _: {"plan": f"{shlex.join(plan)} 2>&1"})[host]["plan"]
            return [f"kubeadm's health check says {line.strip()}" for line in _PASSING.findall(said)]

        live.wait(f"the control plane is not fit to be upgraded on {host}", problems)
        self.has_rehearsed = True

    def _settle(self, host: str, *, upgraded: bool = True) -> None:
        """Waits until the node works again. kubespray would go on to drain the next one whatever became of this."""
        live, (member,) = self.live, self.live.members([host])
        state, name = live.record.target, live.node_name(member)
        what = f"{host} has not come back, so no further node is touched"
        asked = [member] if member.is_control_plane else self.members

        def problems() -> Iterator[str]:
            with live.kube(asked) as kube:
                findings = judge_nodes(filter(None, [kube.get(f"{NODES}/{name}")]), [member], state)
                # The network plugin's turn comes only after the control plane's.
                yield from verify.unwell(findings, needs_network=name in self.were_ready)
                yield from verify.old_images(kube, [member], state) if upgraded else ()
                yield from _unready_control_plane(kube, name)

        # A node stays Ready for 50 seconds after its kubelet has died, and a lease stays held after its leader has.
        self._await_renewal(what, asked, {f"the kubelet of {host}": _LEASES.format("kube-node-lease", name)})
        live.wait(what, problems)
        if member.is_control_plane:
            self._await_renewal(what, asked, {each: _LEASES.format("kube-system", each) for each in _LEADERS})

    def _await_renewal(self, what: str, asked: Sequence[Member], leases: dict[str, str]) -> None:
        first_seen: dict[str, str] = {}

        def problems() -> Iterator[str]:
            with self.live.kube(asked) as kube:
                for holder, path in leases.items():
                    renewed = dig(kube.get(path), "spec", "renewTime")
                    if renewed and first_seen.setdefault(holder, renewed) == renewed:
                        yield f"{holder} has not renewed its lease"

        self.live.wait(what, problems)


def _unready_control_plane(kube: Kube, node: str) -> Iterator[str]:
    selectors = {"labelSelector": "tier=control-plane", "fieldSelector": f"spec.nodeName={node}"}
    for pod in kube.items("/api/v1/namespaces/kube-system/pods", **selectors):
        if not is_ready(pod):
            yield f"{pod['metadata']['name']} is not ready"
