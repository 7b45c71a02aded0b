"""The gate: which of a change set's deletions lack consent. Ownership has decided before what is in the set at all."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from kubestrata.base.data import listed
from kubestrata.base.selection import matches
from kubestrata.changes.entry import Entry
from kubestrata.helm.manifests import POLICY
from kubestrata.spec.apps import Apps
from kubestrata.spec.base import nearest
from kubestrata.spec.declare.kinds import holds_data
from kubestrata.spec.declare.model import CRD, group_of

HOLDERS = ("namespace/", f"{CRD.lower()}/")
"""Deleting one of these deletes objects that it does not own."""
_SHOWN = 5


def refusals(entries: list[Entry], apps: Apps, wanted: Collection[str]) -> Iterator[str]:
    """`wanted` are the addresses of the objects that the file declares."""
    for entry in (each for each in entries if each.action in ("delete", "replace")):
        if rule := next((pattern for pattern in apps.protect if matches(pattern, entry.address)), None):
            yield f"{_fate(entry)}, and it is protected. Undo the edit, or take {rule} out of apps.protect."
        elif entry.goes_with and entry.address in wanted and not _is_own_cause(entry):
            yield f"{_fate(entry)}, and the file still declares it. Undo the edit, or remove that as well."
    losses: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in unconsented(entries, apps):
        losses[_cause(entry)].append(entry)
    yield from (_loss(*cause, lost) for cause, lost in losses.items())


def unconsented(entries: list[Entry], apps: Apps) -> list[Entry]:
    """The entries that lose data, or an object of someone else's, without consent."""
    # The consent to delete a namespace or a CRD counts for what it holds, whichever of the two goes first.
    holders = [each for each in entries if each.takes_away and each.address in apps.allow_delete and each.live]
    namespaces = {each.address for each in holders if each.address.startswith("namespace/")}
    kinds = {
        (each.live["spec"]["group"], each.live["spec"]["names"]["kind"])
        for each in holders
        if each.live and each.live["kind"] == CRD and "spec" in each.live
    }

    def has_consent(entry: Entry) -> bool:
        assert entry.live
        if entry.live["kind"] == "PersistentVolume" and entry.goes_with and not _is_own_cause(entry):
            return entry.address in apps.allow_delete or has_consent(entry.goes_with)
        is_held = f"namespace/{entry.live['metadata'].get('namespace')}" in namespaces
        return entry.address in apps.allow_delete or is_held or (group_of(entry.live), entry.live["kind"]) in kinds

    lost = (each for each in entries if each.takes_away and each.live and (each.is_foreign or holds_data(each.live)))
    return [each for each in lost if not has_consent(each)]


def emptied(apps: Apps, entries: list[Entry]) -> Iterator[str]:
    """An `apps:` with nothing in it is more often a slip of indentation or a failed merge than a wish."""
    if apps.model_dump(exclude_defaults=True, exclude={"adopt", "adopted", "allow_delete", "forget", "protect"}):
        return
    going = [each.address for each in entries if each.takes_away and not each.release and not each.goes_with]
    unnamed = [
        each for each in going if each not in apps.allow_delete and f"namespace/{each.split('/')[-2]}" not in going
    ]
    if unnamed:
        yield (
            f"the file has no apps any more, which would delete {listed(unnamed, _SHOWN)}. Restore `apps:`, run "
            f"`kubestrata destroy`, or consent with `apps.allow_delete: [{', '.join(unnamed)}]`."
        )


def misspelt(apps: Apps, entries: list[Entry], saved: Collection[str]) -> Iterator[str]:
    """A slip in `apps.forget` would delete the very thing that was to stay."""
    going = [each.address for each in entries if each.action == "delete" and not each.release]
    for pattern in apps.forget if going else ():
        if not any(matches(pattern, address) for address in saved) and (hint := nearest(pattern, going)):
            yield f"apps.forget has {pattern}, which this stack does not manage.{hint} Correct or remove that entry."


def _is_own_cause(entry: Entry) -> bool:
    return entry.root.address == entry.address


def _cause(entry: Entry) -> tuple[str, str]:
    root = entry.root
    if root.release:
        return "changing or removing", root.release
    return {"delete": "deleting", "replace": "replacing"}.get(root.action, "changing"), root.address


def _fate(entry: Entry) -> str:
    verb, cause = _cause(entry)
    if cause == entry.address:
        return f"{entry.address} would be {'replaced' if entry.action == 'replace' else 'deleted'}"
    return f"{verb} {cause} would delete {entry.address}"


def _loss(verb: str, cause: str, lost: list[Entry]) -> str:
    addresses = sorted({each.address for each in lost})
    # A volume needs no consent beside its claim's, and many objects are named more shortly by their holder.
    volumes = {each.address for each in lost if each.goes_with in lost and each.address.startswith("persistentvolume/")}
    names, holders = sorted({*addresses} - volumes), sorted({(each.goes_with or each).address for each in lost})
    if len(names) > _SHOWN and len(holders) == 1 and holders[0].startswith(HOLDERS):
        names = holders
    if cause in addresses:
        fields = listed((each.field for each in lost[0].root.diff), _SHOWN)
        what = f"{verb} {cause} would lose its data" + f", as {fields} cannot change in place" * (verb == "replacing")
    else:
        what = f"{verb} {cause} would {'also ' * (not lost[0].root.release)}delete {listed(addresses, _SHOWN)}"
    keep, root = "Undo the edit", lost[0].root
    if root.release and root.action == "delete" and root.live and all(each.root is root for each in lost):
        kind, metadata = root.address.partition("/")[0], root.live["metadata"]
        where = f" -n {metadata['namespace']}" if metadata.get("namespace") else ""
        keep += f", keep it with `kubectl annotate{where} {kind} {metadata['name']} {POLICY}=keep`"
    return f"{what}. {keep}, or consent to the loss with `apps.allow_delete: [{', '.join(names)}]`."
