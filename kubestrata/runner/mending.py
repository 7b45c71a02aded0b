"""What a restore does on the machines that are there, without kubespray's install."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kubestrata.backups.archive import Backup
from kubestrata.base.data import dig, listed
from kubestrata.base.errors import ApiError, KubestrataError
from kubestrata.drift.nodes import NODES
from kubestrata.lifecycle import sequence
from kubestrata.lifecycle.restoration import Restoration, Sight
from kubestrata.lifecycle.state import Member, Step, names
from kubestrata.runner import etcd, nodes, reboot, steps, verify
from kubestrata.runner.live import LiveCluster
from kubestrata.runner.shell import RootShell, on_each
from kubestrata.sandbox import data
from kubestrata.sandbox.plane import ControlPlane

_STOP_PLANE = """
    systemctl stop kubelet
    running=$(crictl ps -q --name '^kube-(apiserver|controller-manager|scheduler)$')
    [ -z "$running" ] || crictl stop --timeout 5 $running
"""
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


@dataclass
class Mender:
    live: LiveCluster
    due: Restoration

    @cached_property
    def _shell(self) -> RootShell:
        return RootShell.of(self.live)

    @property
    def _members(self) -> list[Member]:
        """The ones that are there and installed."""
        absent = {*self.due.lost, *self.due.away}
        return [each for each in self.live.record.target.members if each.roles and each.name not in absent]

    def _run(self, members: Sequence[Member], script: str) -> None:
        on_each(members, lambda member: self._shell.run(member, script))

    def make_room(self, sights: Mapping[str, Sight]) -> None:
        """Takes the lost members out of etcd, and wipes what is left on their machines."""
        due, live, shell = self.due, self.live, self._shell
        keepers = [each for each in self._members if each.is_etcd and each.name not in due.rejoining]
        if due.touches_machines and not due.source:
            etcd.keep_only(live, keepers[0], [sights[each.name].etcd_id or 0 for each in keepers])
        for member in live.members(due.rejoining):
            shell.run(member, f"systemctl stop etcd; {etcd.set_aside(shell, member)}")
        if due.is_afresh:  # their pods keep running
            self._run([each for each in self._members if each.is_node], "systemctl stop kubelet")
        wiped = [each for each in live.members(due.lost) if sights[each.name].has_traces]
        for member in (each for each in wiped if each.is_etcd):
            shell.run(member, f"systemctl stop etcd || true; {etcd.set_aside(shell, member, 'kubestrata_backup_dir')}")
        if wiped:
            live.say(f"wiping what is left of Kubernetes on {listed(names(wiped))}")
            everyone = [each for each in live.record.target.members if each.roles]
            live.playbooks.reset(everyone, names(wiped), flush_iptables=False)

    def put_data(self, backup: Backup) -> None:
        """Nothing is stopped until every member has its new data, and no member starts until all have it in place."""
        live, shell, members = self.live, self._shell, self._members
        keepers, planes = (
            [each for each in members if each.is_etcd],
            [each for each in members if each.is_control_plane],
        )
        live.say(f"unpacking etcd's data on {listed(names(keepers))}")
        etcd.unpack(shell, keepers, backup, self.due.seen)
        live.say("stopping the control plane and etcd")
        try:
            self._run(planes, _STOP_PLANE)
            self._run(keepers, "systemctl stop etcd")
        except KubestrataError:
            start = "systemctl --no-block start etcd; systemctl --no-block start kubelet"
            with contextlib.suppress(KubestrataError):
                shell.ask([each for each in members if each.is_control], lambda _: {"": start})
            raise

        def swap(member: Member) -> None:
            script = f"cd {shell.place(member, 'etcd_data_dir')}; mv restored/member member; rmdir restored; sync"
            shell.run(member, f"{etcd.set_aside(shell, member)}; {script}")

        on_each(keepers, swap)
        self._run(keepers, "systemctl --no-block start etcd")
        strangers = [each for each in members if each.name in self.due.strangers and not each.local]
        # A kubelet registers only when it starts, and its node may be missing from the data.
        self._run([each for each in members if each.is_node and each not in strangers], "systemctl restart kubelet")
        if strangers:
            live.say(f"restarting {listed(names(strangers))}, to clear a pod network that the data does not describe")
            reboot.restart(live, strangers)

    def await_etcd(self) -> None:
        members = self._members

        def problems() -> list[str]:
            said = self._shell.ask([each for each in members if each.is_etcd], lambda _: {"peers": etcd.MEMBERS})
            return [f"etcd on {name} has no quorum" for name, answers in said.items() if not answers["peers"]]

        self.live.wait("etcd did not start", problems)

    def check(self) -> None:
        """A restored Node says Ready whatever became of its machine, so each kubelet must also renew its lease."""
        live, members = self.live, self._members
        kubelets = [each for each in members if each.is_node]
        first_seen: dict[str, object] = {}

        def stale() -> Iterator[str]:
            with live.kube(members) as kube:
                renewed = {each["metadata"]["name"]: dig(each, "spec", "renewTime") for each in kube.items(_LEASES)}
            for member in kubelets:
                if (now := renewed.get(live.node_name(member))) and first_seen.setdefault(member.name, now) == now:
                    yield f"the kubelet of {member.name} has not reported"

        def not_serving() -> list[str]:
            addresses = {live.published_address, *(live.api_address(each) for each in members if each.is_control_plane)}
            return [problem for address in sorted(addresses) for problem in verify.not_serving(live, address)]

        live.inspect(members)
        verify.etcd_has(live, members)
        live.wait("the control plane did not come back", not_serving)
        with live.kube(members) as kube:
            for name in self.due.left_behind:
                with contextlib.suppress(ApiError):  # it is not in the data
                    kube.request("DELETE", f"{NODES}/{name}")
        live.wait("a node did not come back", stale)
        verify.members_are_well(live, members, kubelets)
        with live.kube(members) as kube:
            for member in kubelets:
                nodes.apply_labels(kube, live.node_name(member), member, member)


def put_into_sandbox(live: LiveCluster, backup: Backup, seen: int) -> None:
    plane, members = ControlPlane.of(live.job.cluster_id), names(live.record.target.members)
    if not (plane.folder / "kubeconfig").exists():
        data.place_keys(plane, backup.under("keys"))
    data.replace(plane, backup.snapshot_in(live.playbooks.folder))
    data.outdate_watches(plane, seen)
    steps.perform(live, Step(source="kubestrata", playbook=sequence.SANDBOX, reason="", hosts=members))
