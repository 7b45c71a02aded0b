"""The writes that take something away which no resource of the provider stands for."""

from collections.abc import Collection

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError, KubestrataError
from kubestrata.base.waiting import attempts
from kubestrata.changes import gate
from kubestrata.changes.changeset import ChangeSet
from kubestrata.changes.entry import Entry
from kubestrata.kube.fields import undone
from kubestrata.kube.writers import REPAIR
from kubestrata.spec.declare.kinds import is_built_in
from kubestrata.updates.releases import ReleaseSteps

_PATIENCE = 300


def remove_leftovers(changes: ChangeSet, begun: Collection[str]) -> None:
    """Custom objects go before the releases that may look after them, and what holds others goes last."""

    def turn(entry: Entry) -> tuple[bool, bool, bool]:
        is_custom = bool(entry.live and not is_built_in(entry.live))
        return not is_custom, bool(entry.live), entry.address.startswith(gate.HOLDERS)

    entries = sorted((each for each in changes.leftovers if each.address not in begun), key=turn)
    for entry in entries:
        if not entry.live:
            ReleaseSteps(changes).uninstall(entry.address)
        elif changes.ground.live.find(entry.live):
            only_this = {"preconditions": {"uid": entry.live["metadata"]["uid"]}, "propagationPolicy": "Background"}
            _write(changes, "DELETE", changes.ground.live.path_of(entry.live), only_this)
    for _ in attempts(_PATIENCE, 0.1, longest=2):
        if not (entries := [each for each in entries if each.live and changes.ground.live.find(each.live)]):
            return
    raise KubestrataError(f"{entries[0].address} is still being deleted. See its finalizers, and run this again.")


def put_back(changes: ChangeSet, address: str, body: Object) -> None:
    """Restores what a patch overwrote, and its new `body` does not name."""
    live = changes.ground.live
    found = live.find(body) if address in changes.originals.records else None
    if found and (back := changes.originals.to_put_back(address, body, found)):
        _write(changes, "PUT", live.path_of(found), undone(found, back), fieldManager=REPAIR)


def _write(changes: ChangeSet, method: str, path: str, body: Object, **query: str) -> None:
    try:
        changes.ground.live.kube.request(method, path, body, **query)
    except ApiError as error:
        if error.status != 404:
            raise KubestrataError(changes.masker.message(str(error))) from None
