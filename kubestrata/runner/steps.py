"""Carries out each kind of step, and checks it."""

import sys
from collections.abc import Callable
from functools import partial

from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.drift.nodes import NODES, is_ready
from kubestrata.lifecycle import sequence
from kubestrata.lifecycle.adoption import ADOPT
from kubestrata.lifecycle.rebuild import LOST
from kubestrata.lifecycle.state import Member, Step
from kubestrata.proxmox import power
from kubestrata.runner import (
    adoption,
    backup,
    drains,
    etcd,
    hosts,
    nodes,
    reboot,
    rebuild,
    stopped_install,
    verify,
    workloads,
)
from kubestrata.runner.live import LiveCluster
from kubestrata.runner.pacing import Pacing
from kubestrata.sandbox.plane import ControlPlane
from kubestrata.spec.kubespray.variables import PROXIES

# The controller manager calls a silent node NotReady after 50 seconds.
_NOTICE_OF_DEATH = 90


def perform(live: LiveCluster, step: Step) -> None:
    own = step.source != "project" and _ACTIONS.get(step.playbook)
    (own or _play)(live, step)


def _play(live: LiveCluster, step: Step, members: list[Member] | None = None, **variables: object) -> None:
    inventory = members or live.members(step.hosts)
    played = live.playbooks.run(step.source, step.playbook, inventory, step.limit, step.vars | variables)
    played.require(() if step.source == "project" else step.touched)  # a user's playbook may pick its hosts


def _join(live: LiveCluster, step: Step) -> None:
    if LOST in step.vars:
        return rebuild.join(live, step)
    members, is_first = live.members(step.hosts), "install" in step.begins
    if is_first:
        stopped_install.note_settings(live, members)
    # Once kubeadm has run, cluster.yml waits for a Ready control plane before it installs the network plugin.
    may_lack_network = is_first or verify.has_own_network(live.record.target)
    variables = {"control_plane_node_become_ready_tries": 0} if may_lack_network else {}
    try:
        _play(live, step, None, **variables)
    except KubestrataError as error:
        raise KubestrataError(f"{error}\n{stopped_install.WAYS_ON}") if is_first else error from None
    live.inspect(members)
    if any(member.is_etcd for member in live.members(step.touched)):
        verify.etcd_has(live, members)
    verify.members_are_well(live, members, live.members(step.touched))


def _upgrade(live: LiveCluster, step: Step) -> None:
    members, options = live.members(step.hosts), live.record.options
    variables = step.vars | {"serial": options.serial, "drain_timeout": f"{options.drain_timeout}s"}
    pacing = Pacing(live, members)
    try:
        with live.kube(members) as kube:
            nodes.claim_cordons(kube, live.node_names(step.touched))
            variables |= drains.variables(live, kube, live.members(step.touched))
            pacing.look(kube)
    except Unreachable:
        if not live.record.resumed:  # after an interrupted run, only this playbook brings the API back
            raise
    pauses = pacing.pauses if live.admin_config else {}
    played = live.playbooks.run(step.source, step.playbook, members, step.limit, variables, pauses)
    drains.require_played(live, members, played, step.touched)
    live.inspect(members)
    verify.members_are_well(live, members, live.members(step.touched))


def _remove(live: LiveCluster, step: Step) -> None:
    *staying, member = live.members(step.hosts)
    etcd.require_spare(live, staying, member, for_good=True)
    variables: dict[str, object] = {"drain_timeout": f"{live.record.options.drain_timeout}s"}

    def still_running() -> list[str]:
        with live.kube(staying) as kube:
            running = is_ready(kube.get(f"{NODES}/{live.node_name(member)}"))
        return ["it is Ready, yet does not answer on SSH. Repair SSH, or power it off."] if running else []

    if not hosts.answers_as_ours(live, member):
        live.wait(f"{member.name} can be neither wiped nor taken for dead", still_running, _NOTICE_OF_DEATH)
        live.say(f"{member.name} does not answer as this cluster's, so it is removed without being wiped")
        # No kubelet will confirm that its pods have ended, so there is no point in waiting for that.
        variables = {"reset_nodes": False, "allow_ungraceful_removal": True, "drain_timeout": "10s"}
        # kubespray finds an etcd member by this fact, which a dead host cannot give.
        member = member.but(host_vars=member.host_vars | {"main_access_ip": member.peer_address})
    elif PROXIES & live.record.target.variables(member).keys():
        # no_proxy is computed from the other hosts' facts.
        live.playbooks.run("kubespray", sequence.FACTS, [*staying, member], (), step.vars).require()
    with live.kube(staying) as kube:
        nodes.claim_cordons(kube, [live.node_name(member)])
        variables |= drains.variables(live, kube, [member]) | {"node": member.name, "skip_confirmation": True}
    played = live.playbooks.run(step.source, step.playbook, [*staying, member], step.limit, step.vars | variables)
    drains.require_played(live, staying, played, step.touched)
    verify.has_left(live, staying, member)


def _snapshot(live: LiveCluster, step: Step) -> None:
    try:
        live.say(backup.before_an_upgrade(live, live.members(step.hosts)))
    except KubestrataError as error:
        if not step.vars.get("lenient"):
            raise
        live.say(f"going on without a backup, since this update may be what brings the cluster back: {error}")


def _labels(live: LiveCluster, step: Step) -> None:
    before = live.record.baseline.by_name
    with live.kube(live.members(step.hosts)) as kube:
        for member in live.members(step.limit):
            nodes.apply_labels(kube, live.node_name(member), before[member.name], member)


def _kube_proxy(live: LiveCluster, step: Step) -> None:
    workloads.restart(live, live.members(step.hosts), "daemonsets/kube-system/kube-proxy")


def _rollout(live: LiveCluster, step: Step) -> None:
    for mark in step.ends:
        workloads.restart(live, live.members(step.hosts), mark.partition(":")[2])


def _reload(live: LiveCluster, step: Step) -> None:
    live.inspect(live.members(step.hosts))
    for member in live.members(step.limit):
        _play(live, step.but(limit=(member.name,)))
        live.wait(f"{member.name} did not come back", partial(verify.not_serving, live, live.api_address(member)))


def _restart(live: LiveCluster, step: Step) -> None:
    members, (member,) = live.members(step.hosts), live.members(step.limit)
    assert member.vm_id
    boot = reboot.take_out(live, members, member) if step.vars["member"] else None
    power.restart(live.record.options.proxmox, live.secrets, member.vm_id)
    hosts.prepare(live, [member])
    if step.vars["member"]:
        reboot.take_back(live, members, member, boot)


def _repoint(live: LiveCluster, step: Step) -> None:
    address = live.record.target.stable_address
    assert address
    _play(live, step, kubestrata_server=f"https://{address[0]}:{address[1]}")


def _sandbox(live: LiveCluster, step: Step) -> None:
    plane = ControlPlane.of(live.job.cluster_id)
    _play(live, step, kubestrata_folder=str(plane.folder), ansible_python_interpreter=sys.executable)


def _key_changes(live: LiveCluster, member: Member) -> object:
    old = live.record.baseline.by_name.get(member.name, member)
    # A key is its type and its data; the comment may change freely.
    wanted = {tuple(key.split()[:2]) for key in member.keys}
    dropped = [key for key in old.keys if tuple(key.split()[:2]) not in wanted]
    return {"add": list(member.keys), "remove": dropped}


def _keys(live: LiveCluster, step: Step) -> None:
    _play(live, step, kubestrata_keys={member.name: _key_changes(live, member) for member in live.members(step.limit)})


def _mount(live: LiveCluster, step: Step) -> None:
    members = live.members(step.limit)
    _play(live, step, [each.but(host_vars=each.host_vars | {"kubestrata_mounts": each.mounts}) for each in members])


_ACTIONS: dict[str, Callable[[LiveCluster, Step], None]] = {
    sequence.INSTALL: _join,
    sequence.SCALE: _join,
    sequence.UPGRADE: _upgrade,
    sequence.REMOVE: _remove,
    sequence.SNAPSHOT: _snapshot,
    sequence.STOPPED_INSTALL: stopped_install.clear,
    sequence.PLACE_KEYS: rebuild.place_keys,
    sequence.LABELS: _labels,
    sequence.KUBE_PROXY: _kube_proxy,
    sequence.RELOAD: _reload,
    sequence.ROLLOUT: _rollout,
    sequence.RESTART: _restart,
    sequence.REPOINT: _repoint,
    sequence.SANDBOX: _sandbox,
    sequence.KEYS: _keys,
    sequence.MOUNT: _mount,
    ADOPT: lambda live, _: adoption.adopt(live),
}
