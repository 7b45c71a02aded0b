"""The update by which a restore installs lost machines anew. It applies no other edit of the file."""

from collections.abc import Iterator

from kubestrata.base.data import listed
from kubestrata.base.errors import Refused
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.planner import Update
from kubestrata.lifecycle.record import SETTINGS
from kubestrata.lifecycle.refusals import fixed_settings
from kubestrata.lifecycle.restoration import Restoration
from kubestrata.lifecycle.sequence import INSTALL, PLACE_KEYS, SCALE, Conditions, Sequencer
from kubestrata.lifecycle.state import ClusterState, etcd_endpoints, names
from kubestrata.spec.kubespray.releases import minor, numbers

LOST = "kubestrata_lost"
"""The step's variable that lists the machines which it installs."""


def rebuilt_state(current: ClusterState, desired: ClusterState, due: Restoration) -> ClusterState:
    """Survivors set the versions and settings. With none, the file does. The order stays, and so the API's address."""
    new = desired.by_name
    members = {each.name: new[each.name] if each.name in due.lost else each for each in current.members}
    if any(each.roles and each.name not in due.lost for each in current.members):
        unfinished = tuple(mark for mark in current.unfinished if (*mark.split(":"), "")[1] not in due.lost)
        return current.but(members=tuple(members.values()), unfinished=unfinished, local_machine=desired.local_machine)
    everyone = tuple((members | {name: member for name, member in new.items() if name not in members}).values())
    return desired.but(members=everyone, etcd_endpoints=etcd_endpoints(everyone), rolled=True)


def rebuild(current: ClusterState, desired: ClusterState, due: Restoration) -> Update:
    target = rebuilt_state(current, desired, due)
    staying = current.but(members=tuple(each for each in current.members if each.name not in due.lost), unfinished=())
    if undeclared := [each for each in staying.members if each.vm_id and each.name not in desired.by_name]:
        raise Refused(
            f"a restore deletes no VM that runs. Keep {listed(names(undeclared))} in the file until it is done."
        )
    # A survivor's kubelet would end its pods on seeing the empty cluster.
    held = names(each for each in staying.members if each.name in due.away or (due.is_afresh and each.roles))
    steps = Sequencer(ClusterDifference(staying, target), target.members, [], names(staying.members), Conditions())
    hosts = [each for each in target.members if each.roles and each.name not in held]
    lost = [each for each in hosts if each.name not in staying.by_name]
    given = {LOST: list(names(lost))}
    steps.prepare_machines()
    if control := [each for each in lost if each.is_control]:
        steps.ours(PLACE_KEYS, "the cluster's own keys go first", control)
    reason = f"install {listed([*names(lost), *due.rejoining])} again"
    if control or due.rejoining:
        steps.kubespray(INSTALL, reason, hosts, begins=[], ends=[], variables=given | {"etcd_retries": 10})
    elif lost:
        steps.kubespray(SCALE, reason, hosts, lost, begins=[], ends=[], variables=given)
    steps.playbooks("after")
    steps.keys()
    return Update(target, tuple(steps.steps), held, again=False)


def misfits(old: ClusterState, new: ClusterState) -> Iterator[str]:
    """Why the data of the cluster `old` would not work on the machines of `new`."""
    was, now = str(old.version), str(new.version)
    if numbers(now)[:2] < numbers(was)[:2] or minor(now) > minor(was) + 1:
        yield (
            f"the backup is of Kubernetes {was}, which {now} cannot take over. Use another backup; or set the "
            f"file's versions to Kubernetes {was} and kubespray {old.release}, and restore to blank machines."
        )
    alike = tuple(each.but(generation=old.by_name.get(each.name, each).generation) for each in new.members)
    for reason in fixed_settings(ClusterDifference(old.but(unfinished=()), new.but(members=alike))):
        yield f"{reason.partition(', or ')[0].rstrip('.')}, as the backup has it."


def loses_its_address(old: ClusterState, new: ClusterState) -> Iterator[str]:
    first, now = (next((each for each in state.members if each.is_control_plane), None) for state in (old, new))
    if first and not old.stable_address and first.ip not in (None, now and now.ip):
        yield (
            f"the nodes and every kubeconfig know the API by the address of {first.name}, {first.ip}. Keep that "
            "node in the file with that address, and give it a machine."
        )


def with_settings(state: ClusterState, desired: ClusterState) -> ClusterState:
    """`state` with the file's versions and variables, which are not known to be applied everywhere."""
    new = desired.by_name
    members = tuple(each.but(host_vars=new.get(each.name, each).host_vars) for each in state.members)
    changed = state.but(members=members, **{field: getattr(desired, field) for field in SETTINGS})
    if reasons := list(fixed_settings(ClusterDifference(state, changed))):
        raise Refused(*reasons)
    return state if changed == state else changed.but(unfinished=tuple(sorted({*state.unfinished, "roll"})))


def differ_inside(old: ClusterState, new: ClusterState) -> bool:
    """Whether what kubespray keeps inside the cluster, such as kube-proxy and the add-ons, may differ."""
    return any(getattr(old, field) != getattr(new, field) for field in (*SETTINGS, "etcd_endpoints"))
