"""Finds the changes that would harm a running cluster. Each refusal says what to do instead."""

import re
from collections.abc import Iterator

from kubestrata.base.data import listed
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.state import Member, names
from kubestrata.spec.kubespray import variables
from kubestrata.spec.kubespray.naming import kubernetes_name
from kubestrata.spec.kubespray.releases import minor, numbers

_REBUILD = "build a new cluster beside this one and move the apps"


def refusals(change: ClusterDifference) -> Iterator[str]:
    current, desired = change.current, change.desired
    if current.members and current.sandbox != desired.sandbox:
        yield "a sandbox and a real cluster cannot turn into each other. Use another name, or destroy this one first."
        return
    if current.local_machine and desired.local_machine and current.local_machine != desired.local_machine:
        yield (
            f"connection: local meant the machine {current.local_machine} when the cluster was installed, and this is "
            f"{desired.local_machine}. Run kubestrata there, or reach that node over SSH by giving it its ip."
        )
    yield from _identities(change)
    yield from _node_names(change)
    if not current.installed:
        return
    if desired.version is None:
        yield "no control plane would be left. To remove the cluster, run `kubestrata destroy`."
        return
    yield from _versions(change)
    yield from fixed_settings(change)
    for name, problems in change.effects.unapplied.items():
        yield (
            f"kubespray would not apply the change of {name}: {'; '.join(problems)}. Set it back, or see to that "
            f"yourself and add {name} to kubespray.applied_by_hand for one `up`."
        )
    yield from _control(change)
    yield from _etcd_names(change)


def _identities(change: ClusterDifference) -> Iterator[str]:
    for old in change.kept:
        new = change.new[old.name]
        replace = f"To replace the node, also raise its generation to {old.generation + 1}."
        live = change.current.installed and bool(old.roles)
        if new.generation < old.generation:
            yield f"{old.name} is at generation {old.generation}, which cannot go down. Set it back."
        if live and old.roles != new.roles:
            yield f"the roles of {old.name} cannot change from {listed(old.roles)} while it is a member. {replace}"
        # A local node that had no ip gets one in order to be reached over SSH.
        if (live or old.vm_id) and old.ip not in (None, new.ip):
            yield f"the address of {old.name} cannot change from {old.ip} to {new.ip}. Set it back. {replace}"
        if (live or old.vm_id) and old.vm_id != new.vm_id:
            was, becomes = (f"VM {each.vm_id}" if each.vm_id else "an existing machine" for each in (old, new))
            yield f"{old.name} is {was} and cannot become {becomes}. Set it back. {replace}"
        if live and new.local and not old.local:
            yield f"{old.name} was installed over SSH, and this may not be that machine. Remove connection: local."
    going = [member for member in (*change.removed, *change.replaced) if member.vm_id or change.current.installed]
    for what, field in (("address", "ip"), ("VM id", "vm_id")):
        owners = {getattr(old, field): old.name for old in going if getattr(old, field) and (old.roles or old.vm_id)}
        for new in change.desired.members:
            if (owner := owners.get(getattr(new, field), new.name)) != new.name:
                yield (
                    f"{new.name} takes the {what} {getattr(new, field)}, which {owner} has until this update ends. "
                    f"Give it another, or remove {owner} in an update of its own first."
                )


def _node_names(change: ClusterDifference) -> Iterator[str]:
    """Refuses to join or adopt a node that could not be found among the cluster's Nodes afterwards."""
    desired, way = change.desired, "Set kube_override_hostname in the host_vars of each"
    coming = [change.new[member.name] for member in (*change.joining, *change.replaced)]
    unknown = [each for each in coming if each.is_node and not kubernetes_name(each.name, desired.variables(each))]
    if unknown:
        yield f"what Kubernetes calls {listed(names(unknown))} cannot be told from the file. {way}, without a template."
    owners: dict[str, str] = {}
    for member in (member for member in (*desired.members, *change.removed) if member.is_node):
        name = desired.node_name(member)
        if (owner := owners.setdefault(name, member.name)) != member.name:
            yield f"{owner} and {member.name} would both be the Node {name}. {way} to a name of its own."


def _versions(change: ClusterDifference) -> Iterator[str]:
    current, desired = change.current, change.desired
    begun = "upgrade" in current.unfinished
    for what, old, new in (
        ("Kubernetes", current.version, desired.version),
        ("kubespray", current.release, desired.release),
    ):
        if old is None or new is None:
            continue
        major = numbers(old)[0]
        if numbers(new) < numbers(old):
            way = f"An upgrade to {old} has begun: set it back and finish" if begun else f"Keep {old}, or {_REBUILD}"
            yield f"{what} {old} to {new} is a downgrade. {way}."
        elif numbers(new)[0] != major or minor(new) > minor(old) + 1:
            yield f"{what} {old} to {new} skips a minor release. Upgrade to {major}.{minor(old) + 1} first."
        elif begun and minor(new) != minor(old):
            yield f"the upgrade to {what} {old} is not finished. Set that version, run `up`, and go on from there."
    if change.new_version and change.control_is_unsteady and not begun:
        yield "a control-plane or etcd node is halfway in or out. Finish that with the old versions, then upgrade."


def fixed_settings(change: ClusterDifference) -> Iterator[str]:
    for name, members in change.changed_variables.items():
        if name == "etcd_member_name":
            yield f"etcd_member_name of {members[0].name} cannot change. Set it back, or raise the node's generation."
        elif name in variables.FIXED and not (change.gains_address and name in variables.API_ADDRESS):
            old = (variables.FIXED | change.current.variables(members[0]))[name]
            was = "" if name == "kube_encrypt_token" else f" to {'unset' if old is None else old}"
            yield f"{name} is fixed at install. Set it back{was}, or {_REBUILD}."
    if change.gains_address and (
        change.new_version or "upgrade" in change.current.unfinished or change.variables_that("roll")
    ):
        yield "adding an API address cannot be combined with new versions or settings. Apply one, then the other."


def _etcd_names(change: ClusterDifference) -> Iterator[str]:
    """Refuses names that would clash in a join, where kubespray calls the existing members etcd1, etcd2 and so on."""
    joining, replaced = names(change.joining), names(change.replaced)
    etcd = sorted((each for each in change.desired.members if each.is_etcd), key=lambda each: each.name in joining)
    for place, member in enumerate(etcd, 1):
        number = re.fullmatch(r"etcd([1-9]\d*)", str(member.host_vars.get("etcd_member_name")))
        joins_at = len(etcd) if member.name in replaced else place if member.name in joining else 0
        if number and int(number[1]) < joins_at:
            yield (
                f"{member.name} would join etcd as {number[0]}, which is also what kubespray calls another member "
                "during a join. Remove its etcd_member_name."
            )


def _control(change: ClusterDifference) -> Iterator[str]:
    current = change.current
    settled = [member for member in current.members if current.is_settled(member)]
    gone = {member.name for member in change.removed}
    replaced = {member.name for member in change.replaced}

    def remaining(members: list[Member]) -> list[Member]:
        """Drops only removed members. Replaced ones go one at a time, after the removed ones are made up for."""
        return [member for member in members if member.name not in gone]

    etcd = [member for member in settled if member.is_etcd]
    quorum = len(etcd) // 2 + 1
    if len(remaining(etcd)) < quorum:
        yield (
            f"etcd would lose its quorum: {len(remaining(etcd))} of its {len(etcd)} members would stay, and it needs "
            f"{quorum}. Add members first, and swap at most {max(1, len(etcd) - quorum)} in one update."
        )
    declared = [member for member in change.desired.members if member.is_etcd]
    if len(declared) < 3 and (lone := replaced.intersection(names(etcd))):
        yield f"etcd would lose its quorum while {listed(lone)} is replaced. Grow to three etcd members first."
    planes = [member for member in settled if member.is_control_plane]
    declared = [member for member in change.desired.members if member.is_control_plane]
    if not remaining(planes) or (len(declared) < 2 and replaced.intersection(names(planes))):
        yield "no control plane would be running meanwhile. Add another control-plane node in an update of its own."
    elif planes[0].name in gone | replaced and (not current.stable_address or "address" in current.unfinished):
        yield (
            f"{planes[0].name} is the first control-plane node, and the other nodes know the API by its address. "
            "Add cluster.api (kube-vip or your own balancer) and run `up`; after that it can go."
        )
