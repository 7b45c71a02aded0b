"""Says which case a restore has found, and what it is going to do."""

from collections.abc import Iterator

from kubestrata.backups.archive import Backup
from kubestrata.base.data import listed
from kubestrata.engine.restore.case import Case

VOLUMES = "The data in volumes is not in a backup."


def described(backup: Backup) -> str:
    if not (about := backup.about):
        return "This is a bare etcd snapshot, with no keys and no state."
    versions = ", ".join(f"{name} {version}" for name, version in about.versions.items())
    return f"The backup of {about.cluster} is from {about.taken:%Y-%m-%d %H:%M:%S} UTC ({versions})."


def _headline(case: Case) -> str:
    due, lost = case.due, listed([*case.due.lost, *case.due.gone, *case.due.rejoining])
    if case.earlier:
        return "a restore has begun, and this one carries on"
    if due.is_afresh:
        everything = all(each.name in (*due.lost, *due.gone) for each in case.before.members if each.roles)
        what = "every machine" if everything else "every etcd machine"
        return f"{what} and the state are lost" if "cluster" in case.missing else f"{what} is lost"
    if due.source and not any(case.sights[each.name].in_quorum for each in case.before.members):
        return "etcd's quorum is lost"
    if due.source:
        return "the cluster is healthy, so this undoes a bad change"
    return f"etcd has its quorum, and lost {lost}" if lost else "the state is lost, and the cluster is healthy"


def account(case: Case) -> Iterator[str]:
    due, sights, is_sandbox = case.due, case.sights, case.before.sandbox
    yield described(case.backup)
    yield f"Found: {_headline(case)}."
    if case.missing:
        yield f"  The state of {' and '.join(map(case.session.spec.stack, case.missing))} comes from the backup."
    vms = [name for name in due.lost if sights[name].is_vanished and case.before.by_name[name].vm_id]
    for what, who in (
        ("Gets a new VM", vms),
        ("Trusted with a new SSH host key", [name for name, sight in sights.items() if sight.host_key]),
        ("Wiped of what is left of Kubernetes", [name for name in due.lost if sights[name].has_traces]),
        ("Installed again, with the cluster's own keys", () if is_sandbox else due.lost),
        ("Joins etcd again, with no data", due.rejoining),
        ("Taken out, as the file says, and never to be started again", due.gone),
        ("Left alone, as it does not answer or never joined", due.away),
        ("Restarted", due.strangers),
    ):
        if who:
            yield f"  {what}: {listed(who, 50)}."
    if due.source == "backup":
        yield "  Every object in the cluster is rolled back to the backup. What was made or changed since is lost."
    elif due.source:
        yield "  The surviving etcd member is newer than the backup, so its data is used and nothing is rolled back."
    else:
        yield "  Nothing is rolled back."
    if due.source and not due.is_afresh:
        yield "  The API stops for a moment. Pods keep running."
    yield f"  {VOLUMES} It is neither rolled back nor brought back."
