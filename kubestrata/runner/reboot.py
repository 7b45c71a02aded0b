"""Restarts machines. In a cluster that serves, they go one at a time: drained before, and checked after."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence

from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError, Refused, Unreachable
from kubestrata.drift.nodes import NODES, is_ready
from kubestrata.lifecycle.state import Member, names
from kubestrata.runner import drains, etcd, hosts, nodes, verify
from kubestrata.runner.live import LiveCluster
from kubestrata.runner.shell import RootShell, on_each

_DUE, _DUE_WITH_PATCH = "due", "due with patch"


def take_out(live: LiveCluster, members: Sequence[Member], member: Member) -> str | None:
    """Drains the machine, if etcd can spare it. Returns the boot id that its Node reports."""
    etcd.require_spare(live, [other for other in members if other != member] or members, member, for_good=False)
    if not member.is_node:
        return None
    with live.kube(members) as kube:
        nodes.claim_cordons(kube, [live.node_name(member)])
        boot = kube.request("GET", f"{NODES}/{live.node_name(member)}")["status"]["nodeInfo"]["bootID"]
    drains.drain(live, members, member.name)
    return str(boot)


def take_back(live: LiveCluster, members: Sequence[Member], member: Member, old_boot: str | None) -> None:
    """Uncordons it, once etcd is whole and the node is Ready."""

    def not_back() -> list[str]:
        # Until the kubelet reports again, the node still shows the Ready of before the restart.
        with live.kube(members) as kube:
            now = kube.request("GET", f"{NODES}/{live.node_name(member)}")["status"]["nodeInfo"]["bootID"]
        return [f"the kubelet of {member.name} has not reported since the restart"] if now == old_boot else []

    if member.is_etcd:
        live.inspect(members)
        verify.etcd_has(live, members)
    if member.is_node:
        live.wait(f"{member.name} did not come back", not_back)
    if member.is_control_plane:
        live.wait(f"{member.name} did not come back", lambda: verify.not_serving(live, live.api_address(member)))
    if member.is_node:
        verify.members_are_well(live, members, [member])


def _boot_id(shell: RootShell, member: Member) -> str:
    return f"cat {shell.place(member, 'kubestrata_root', '/proc/sys/kernel/random/boot_id')}"


def restart(live: LiveCluster, members: Sequence[Member]) -> None:
    """Has the systems restart themselves, all at once, and waits for SSH."""
    shell = RootShell.of(live)

    def one(member: Member) -> None:
        old = shell.run(member, _boot_id(shell, member))
        with contextlib.suppress(Unreachable):  # it may go down before it has answered
            shell.run(member, "systemctl --no-block reboot")

        def problems() -> list[str]:
            with contextlib.suppress(Unreachable):
                if shell.run(member, _boot_id(shell, member)) != old:
                    return []
            return [f"{member.name} has not answered on SSH since it was told to restart"]

        live.wait(f"{member.name} did not come back", problems, live.record.options.ssh_timeout)

    on_each(members, one)
    hosts.prepare(live, members)


def in_turn(live: LiveCluster, chosen: Sequence[Member], *, patch: bool) -> Iterator[Member]:
    """Yields each machine once it is back. If a round of just these machines stopped, only its rest is done.

    Each machine keeps a note until it is done: its round, and that it is due or else its boot id before the restart.
    """
    shell, members = RootShell.of(live), [member for member in live.record.target.members if member.roles]
    round_ = hashlib.sha256(" ".join(sorted(names(chosen))).encode()).hexdigest()[:12]

    def note(member: Member) -> str:
        return shell.place(member, "kubestrata_claim_file", ".reboot")

    def write(member: Member, text: str) -> None:
        shell.run(member, f"cat > {note(member)}; sync {note(member)}", f"{round_} {text}".encode())

    seen = shell.ask(chosen, lambda member: {"note": f"cat {note(member)}", "boot": _boot_id(shell, member)})
    if begun := [member for member in chosen if seen[member.name]["note"].startswith(round_)]:
        chosen = begun
        live.say(f"carrying on with {listed(names(chosen))}")
    notes = {member.name: seen[member.name]["note"].partition(" ")[2] or _DUE for member in chosen}
    notes = {name: _DUE_WITH_PATCH if patch and text == _DUE else text for name, text in notes.items()}
    on_each(chosen, lambda member: write(member, notes[member.name]))
    # One that is halfway comes first. The control plane comes before the workers, as in an upgrade.
    for member in sorted(chosen, key=lambda each: (notes[each.name].startswith(_DUE), not each.is_control)):
        noted, boot = notes[member.name], seen[member.name]["boot"]
        if noted.startswith(_DUE) or noted == boot:
            if member.roles:
                _require_others_ready(live, members, member)
                live.say(f"draining {member.name}")
                take_out(live, members, member)
            if noted == _DUE_WITH_PATCH or patch:
                _patch(live, member)
            write(member, noted := boot)
            live.say(f"restarting {member.name}")
            restart(live, [member])
        if member.roles:
            take_back(live, members, member, noted)
        shell.run(member, f"rm {note(member)}")
        yield member


def _require_others_ready(live: LiveCluster, members: Sequence[Member], member: Member) -> None:
    """Another API server must serve meanwhile. A worker that is down is no reason to leave the others unpatched."""
    others = [other for other in members if other.is_control_plane and other != member]
    if not member.is_control_plane or not others:
        return
    with live.kube(members) as kube:
        if not any(is_ready(kube.get(f"{NODES}/{live.node_name(other)}")) for other in others):
            raise Refused(f"{member.name} is the only control-plane node that is Ready. Bring the others back first.")


def _patch(live: LiveCluster, member: Member) -> None:
    try:
        live.playbooks.ours("patch.yml", [member]).require([member.name])
    except KubestrataError as error:
        raise KubestrataError(
            f"{error}\nIt stays cordoned. Put that right and run `reboot` again; it carries on."
        ) from None
