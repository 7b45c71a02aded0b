"""Makes a first install that stopped fit to be finished by cluster.yml.

kubespray never runs kubeadm twice on a machine. So it neither completes a kubeadm that stopped halfway, nor applies a
setting that was corrected afterwards. What each machine was set up with is noted on the machine itself, since a runner
that has only the state cannot know how far the last one got.
"""

import contextlib
import hashlib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubestrata.base.data import listed
from kubestrata.base.errors import ApiError, KubestrataError, Unreachable
from kubestrata.drift.nodes import NODES
from kubestrata.lifecycle import sequence
from kubestrata.lifecycle.state import ClusterState, Member, Step, names
from kubestrata.runner import hosts, shell
from kubestrata.runner.live import LiveCluster
from kubestrata.spec.kubespray import variables

_START_ANEW = "`kubestrata destroy --reset-hosts` wipes the machines and deletes the VMs, for a new start."
WAYS_ON = f"Fix the cause and run `up` again; it carries on. Failing that, {_START_ANEW}"
# cluster.yml puts this on each control-plane node after kubeadm has ended on all of them, and reset.yml removes it.
AFTER_KUBEADM = "k8s-certs-renew.sh"
_WIPING = "wiping"
_DROP_INS = [f"/etc/systemd/system/{runtime}.service.d/http-proxy.conf" for runtime in ("containerd", "crio")]
# The variables by which reset.yml finds what to remove.
_PLACES = {"bin_dir": "/usr/local/bin"} | dict.fromkeys(
    ("container_manager", "containerd_storage_dir", "etcd_data_dir", "kube_config_dir", "kube_network_plugin")
)
_USERS_KEY = re.compile(
    r"/registry/((?:namespaces/(?!(?:default|kube-system|kube-public|kube-node-lease)$)|persistentvolumes/"
    r"|(?!events/|serviceaccounts/|services/|endpointslices/|configmaps/default/kube-root-ca).+/default/).+)"
)


@dataclass(frozen=True)
class _Traces:
    note: str
    has_etcd: bool
    has_kubeadm: bool
    is_past_kubeadm: bool

    @property
    def is_set_up(self) -> bool:
        return self.has_etcd or self.has_kubeadm or self.note == _WIPING


def note_settings(live: LiveCluster, members: Sequence[Member]) -> None:
    _note(live, members, {member.name: json.dumps(_settings(live.record.target, member)) for member in members})


def clear(live: LiveCluster, step: Step) -> None:
    members, before = live.members(step.hosts), live.record.baseline
    traces = _traces(live, members)
    departed = [member for member in before.members if member.roles and member.name not in step.hosts]
    why = _why_start_over(live, members, traces)
    _drop_old_proxy(live, members, traces)
    if why:
        begun = [member for member in members if traces[member.name].is_set_up or traces[member.name].note]
        _start_over(live, members, begun, why)
    # A control node that left without a new start has the only copy of whatever its cluster holds.
    _let_go(live, members, [member for member in departed if why or not member.is_control])


def _why_start_over(live: LiveCluster, members: Sequence[Member], traces: Mapping[str, _Traces]) -> str | None:
    if any(each.note == _WIPING for each in traces.values()):
        return "the last run had begun to"
    set_up = [member for member in members if traces[member.name].is_set_up]
    corrected = sorted({name for member in set_up for name in _corrected(live, member, traces[member.name].note)})
    planes = [traces[member.name] for member in members if member.is_control_plane]
    if not corrected and not any(each.has_kubeadm and not each.is_past_kubeadm for each in planes):
        return None
    held = _users_objects(live, members)
    if held == [] or (held is None and not any(each.has_kubeadm for each in traces.values())):
        return f"{listed(corrected)} changed" if corrected else "kubeadm stopped halfway"
    if corrected:
        holds = f"holds {listed(held)}" if held else "may hold something of yours, and its etcd does not answer"
        raise KubestrataError(
            f"{listed(corrected)} changed after kubeadm had run. Only a new start applies that, but the cluster "
            f"{holds}, so nothing was done. Set it back and run `up` to finish the install. Or, {_START_ANEW}"
        )
    return None


def _settings(state: ClusterState, member: Member) -> dict[str, str]:
    """Digests of all that a second cluster.yml might not apply."""
    control = sorted((each.name, each.ip, each.generation, each.roles) for each in state.members if each.is_control)
    declared = (variables.FIXED | state.variables(member)).items()
    found = {name: value for name, value in declared if variables.effect(name) == "roll" or _is_switch(name)}
    found.pop("kube_version", None)
    found |= {"kubernetes_version": state.version, "kubespray.version": state.release}
    found |= {"the control plane": control, f"the ip or roles of {member.name}": [member.ip, member.roles]}
    return {
        name: hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
        for name, value in found.items()
    }


def _is_switch(name: str) -> bool:
    """Whether it turns on an add-on, or a part of one. cluster.yml installs that at any time, and never removes it."""
    return variables.effect(name) == "reconfigure" and name.endswith(("_enabled", "auto_renew_certificates"))


def _begun_with(live: LiveCluster, member: Member, note: str) -> dict[str, str]:
    before = live.record.baseline
    try:
        return dict(json.loads(note))
    except ValueError:  # no note, or one that a power cut damaged
        return _settings(before, before.by_name.get(member.name, member))


def _corrected(live: LiveCluster, member: Member, note: str) -> set[str]:
    then, now = _begun_with(live, member, note), _settings(live.record.target, member)
    on = {name for name, value in live.record.target.variables(member).items() if _is_switch(name) and value is True}
    return {name for name in then.keys() | now.keys() if then.get(name) != now.get(name)} - on


def _drop_old_proxy(live: LiveCluster, members: Sequence[Member], traces: Mapping[str, _Traces]) -> None:
    """kubespray gives the package manager and the runtime their proxy first of all, and never takes it back."""

    def has_old_proxy(member: Member) -> bool:
        note = traces[member.name].note
        return not variables.PROXIES.isdisjoint(_corrected(live, member, note) & _begun_with(live, member, note).keys())

    if due := list(filter(has_old_proxy, members)):
        given = {"kubestrata_files": dict.fromkeys(names(due), _DROP_INS), "kubestrata_proxied": names(due)}
        live.playbooks.ours(sequence.LEFTOVERS, due, given).require(names(due))


def _note_file(live: LiveCluster, member: Member) -> str:
    claim = shell.settings(live.record.target, member)("kubestrata_claim_file", "/etc/kubestrata-node")
    return shlex.quote(f"{claim}.install")


def _note(live: LiveCluster, members: Sequence[Member], notes: dict[str, str]) -> None:
    def write(member: Member) -> dict[str, str]:
        # With the claim, so that a note from an earlier cluster on this machine is not taken for ours.
        text = shlex.quote(f"{hosts.claim(live, member)}\n{notes[member.name]}")
        return {"note": f"umask 077; printf %s {text} > {_note_file(live, member)}"}

    shell.ask(live, members, write)


def _place(live: LiveCluster, member: Member, name: str) -> str:
    """A variable of `_PLACES`, as the stopped install had it."""
    before = live.record.baseline
    value = shell.settings(before, before.by_name.get(member.name, member))(name, _PLACES[name])
    if not value:
        raise KubestrataError(f"what the stopped install left cannot be found, as {name} is a template. {_START_ANEW}")
    return str(value)


def _traces(live: LiveCluster, members: Sequence[Member]) -> dict[str, _Traces]:
    def questions(member: Member) -> dict[str, str]:
        config, etcd, programs = (
            _place(live, member, name) for name in ("kube_config_dir", "etcd_data_dir", "bin_dir")
        )
        signs = {
            "etcd": [f"{etcd}/member"],
            "kubeadm": [f"{config}/{file}" for file in ("admin.conf", "kubelet.conf")],
            "past": [f"{programs}/{AFTER_KUBEADM}"],
        }
        listings = {name: shlex.join(["ls", "-d", *paths]) for name, paths in signs.items()}
        return listings | {"note": f"cat {_note_file(live, member)}"}

    found, answers = {}, shell.ask(live, members, questions)
    for member in members:
        said = answers[member.name]
        claim, _, note = said["note"].partition("\n")
        is_ours = claim == hosts.claim(live, member)
        found[member.name] = _Traces(note * is_ours, bool(said["etcd"]), bool(said["kubeadm"]), bool(said["past"]))
    return found


def _users_objects(live: LiveCluster, members: Sequence[Member]) -> list[str] | None:
    """What a bare install does not make, or None if unknown. etcd answers also when the API server cannot start."""

    def question(member: Member) -> dict[str, str]:
        programs = shlex.quote(_place(live, member, "bin_dir"))
        listing = "etcdctl.sh get /registry/ --prefix --keys-only --consistency=s"
        return {"keys": f'PATH={programs}:"$PATH" {listing} && echo answered'}

    answers = [
        each["keys"].split() for each in shell.ask(live, [m for m in members if m.is_control], question).values()
    ]
    if not any("answered" in keys for keys in answers):
        return None
    return sorted({match[1] for keys in answers for key in keys if (match := _USERS_KEY.fullmatch(key))})


def _start_over(live: LiveCluster, members: Sequence[Member], set_up: Sequence[Member], why: str) -> None:
    live.say(f"the install starts over on {listed(names(set_up))}, since {why}")
    _note(live, set_up, dict.fromkeys(names(set_up), _WIPING))
    _reset(live, members, set_up)
    for file in dict.fromkeys(file for member in set_up for file in member.before):  # the wipe may have undone them
        due = [member.name for member in set_up if file in member.before]
        live.playbooks.run("project", file, live.record.target.members, due).require()


def _let_go(live: LiveCluster, members: Sequence[Member], departed: Sequence[Member]) -> None:
    """Takes out nodes that the file no longer has. A VM's disks go with it."""
    ours = [member for member in departed if not member.vm_id and hosts.answers_as_ours(live, member)]
    traces = _traces(live, ours)
    if set_up := [member for member in ours if traces[member.name].is_set_up]:
        _reset(live, [*members, *set_up], set_up)
    for member in departed:
        with contextlib.suppress(Unreachable, ApiError), live.kube(members) as kube:  # no API, or no such node
            kube.request("DELETE", f"{NODES}/{live.record.baseline.node_name(member)}")


def _reset(live: LiveCluster, inventory: Sequence[Member], wiped: Sequence[Member]) -> None:
    def moved(member: Member) -> dict[str, str]:
        now = shell.settings(live.record.target, member)
        return {name: old for name in _PLACES if (old := _place(live, member, name)) != now(name, _PLACES[name])}

    places = {member.name: moved(member) for member in wiped}
    for place in {json.dumps(each): each for each in places.values()}.values():
        limit = [name for name in places if places[name] == place]
        # The firewall is left alone: it is the user's, and kube-proxy rewrites its own rules.
        live.playbooks.reset(inventory, limit, flush_iptables=False, **place)
