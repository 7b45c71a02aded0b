"""Looks at the machines before a restore, and changes nothing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubestrata.base.errors import Unreachable
from kubestrata.base.secrets import Secrets
from kubestrata.hosts import ssh
from kubestrata.lifecycle.restoration import Sight
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.runner import etcd, keys
from kubestrata.runner.job import ssh_target
from kubestrata.runner.shell import RootShell, on_each
from kubestrata.sandbox import data
from kubestrata.sandbox.plane import ControlPlane
from kubestrata.spec.load import Spec


def sandbox_sight(plane: ControlPlane) -> Sight:
    if not (plane.folder / "kubeconfig").exists():
        return Sight(is_vanished=True)
    authorities = {data.AUTHORITY: (plane.folder / "ca.crt").read_text(encoding="utf-8")}
    return Sight(is_whole=(plane.folder / "etcd").is_dir(), in_quorum=True, authorities=authorities)


@dataclass
class Lookout:
    spec: Spec
    state: ClusterState
    secrets: Secrets
    host_keys: dict[str, str]
    """The pinned ones. The bastion's is brought up to date here, as it carries only what the nodes' keys protect."""

    def look(self, members: Sequence[Member], declared: Mapping[str, Member]) -> dict[str, Sight]:
        if bastion := ssh.bastion_target(self.spec.cluster.ssh):
            with ssh.temporary_access(None, {}, self.secrets) as access:
                self.host_keys[ssh.BASTION] = access.scan(bastion, 0)
        sights = on_each(members, self._sight)
        unwell = [(each, declared.get(each.name, each)) for each in members if not sights[each.name].is_whole]
        vanished = [old.name for old, new in unwell if not new.vm_id and new.generation > old.generation]
        if vms := {old.name: new.vm_id for old, new in unwell if new.vm_id and old.name in declared}:
            with ProxmoxApi.of(self.spec, self.secrets) as api:
                datacenter = Datacenter(api)
                vanished += [name for name, vm_id in vms.items() if datacenter.is_free(vm_id)]
        return sights | {name: sights[name].but(is_vanished=True) for name in vanished}

    def _sight(self, member: Member) -> Sight:
        """A machine that was given a new system has a new host key, so one that is not pinned is asked too."""
        bastion = ssh.bastion_target(self.spec.cluster.ssh)
        try:
            with ssh.temporary_access(bastion, self.host_keys, self.secrets) as access:
                return _ask(RootShell(access, self.state, self.secrets), member)
        except Unreachable as error:
            if "Host key verification failed" not in str(error):
                return Sight(silence=str(error).partition(" Check ssh.user")[0])
        others = {name: key for name, key in self.host_keys.items() if name != member.name}
        try:
            with ssh.temporary_access(bastion, others, self.secrets) as access:
                key = access.scan(ssh_target(member), 0)
                return _ask(RootShell(access, self.state, self.secrets), member).but(host_key=key)
        except Unreachable as error:
            return Sight(silence=str(error))


def _ask(shell: RootShell, member: Member) -> Sight:
    authorities = (keys.AUTHORITY, keys.ETCD_AUTHORITY)
    questions = {name: f"cat {keys.path_of(shell, member, name)}" for name in authorities}
    questions["kubelet"] = f"ls {shell.place(member, 'kube_config_dir', '/kubelet.conf')}"
    questions["version"] = "kubelet --version"
    if member.is_etcd:
        questions |= {
            "etcd": f"ls {etcd.environment_file(shell, member)}",
            "status": etcd.STATUS,
            "peers": etcd.MEMBERS,
        }
        questions["data"] = f"ls -d {shell.place(member, 'etcd_data_dir', '/member')}"
    said = shell.ask([member], lambda _: questions if member.roles else {})[member.name]
    needed = ("kubelet", keys.AUTHORITY) * member.is_node + ("etcd", keys.ETCD_AUTHORITY) * member.is_etcd
    statuses = json.loads(said.get("status") or "null")
    header = statuses[0]["Status"]["header"] if statuses else {}
    return Sight(
        is_whole=all(said[name] for name in needed),
        has_traces=any(said.get(name) for name in ("kubelet", "etcd", "data")),
        authorities={name: said[name] for name in authorities if said.get(name)},
        version=said.get("version", "").rpartition("v")[2] or None,
        etcd_id=header.get("member_id"),
        revision=header.get("revision"),
        in_quorum=bool(header and said.get("peers")),
    )
