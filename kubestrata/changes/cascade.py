"""What the cluster deletes by itself after a change, by the rules of its own controllers."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from kubestrata.apps.ownership import annotations
from kubestrata.base.data import Object, dig
from kubestrata.base.errors import ApiError, KubestrataError
from kubestrata.changes.entry import Entry
from kubestrata.helm.manifests import HOOK
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.kinds import holds_data
from kubestrata.spec.declare.model import CRD, address_of, group_of

_IN_EVERY_NAMESPACE = frozenset({("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")})
_MADE_BY_KUBERNETES = frozenset({"Endpoints", "EndpointSlice", "Lease"})
_FEW = 3  # with more namespaces than this, one list of each kind is quicker than one for each namespace


@dataclass
class Cascade:
    live: LiveObjects
    is_ours: Callable[[Object], bool]
    """Whether this stack made the object, itself or through a release that goes."""
    wanted: Collection[str]
    """The addresses that the file declares."""
    unseen: list[str] = field(default_factory=list)
    """What could not be looked at."""
    _listed: dict[str | None, list[Object]] = field(default_factory=dict)

    def of(self, entries: list[Entry], within: Collection[str | None] = ()) -> list[Entry]:
        """Returns an entry for each object that goes with these, unless a controller merely derived it from another.

        `within` limits the search to some namespaces.
        """
        direct = [each for each in entries if each.live and (each.takes_away or _shrinks(each) or _reclaims(each))]
        if not direct:
            return []
        places = set(within or (each.live["metadata"].get("namespace") for each in direct if each.live))
        places = {None} if None in places or len(places) > _FEW else places
        objects = [each for place in places for each in self._census(place)]
        for entry in direct if self.unseen else ():  # a holder takes others' objects along, so those must all be seen
            kind, _, name = entry.address.partition("/")
            objects += self.live.census(name, None) if kind == "namespace" else []
            if kind == CRD.lower() and f"{name} cannot be listed" in self.unseen:
                raise KubestrataError(
                    f"{entry.address} would go, and its objects cannot be seen. Try `kubectl get {name} -A`."
                )
        found = _Walk(self, objects).from_(direct)
        return [*found, *self._volumes([*direct, *found])]

    def _census(self, namespace: str | None) -> list[Object]:
        if namespace not in self._listed:
            self._listed[namespace] = self.live.census(namespace, self.unseen)
        return self._listed[namespace]

    def _volumes(self, entries: list[Entry]) -> Iterator[Entry]:
        claims = {
            each.live["metadata"]["uid"]: each
            for each in entries
            if each.live and each.takes_away and each.live["kind"] == "PersistentVolumeClaim"
        }
        going = {each.address for each in entries if each.takes_away}
        for volume in self._all_volumes if claims else ():
            if (claim := claims.get(dig(volume, "spec", "claimRef", "uid"))) and address_of(volume) not in going:
                if volume["spec"].get("persistentVolumeReclaimPolicy") == "Retain":
                    claim.note = f"Its {address_of(volume)} is retained, with the data. {claim.note}".strip()
                else:
                    yield Entry(address_of(volume), "delete", goes_with=claim, live=volume)
        for each in filter(_reclaims, entries):
            yield Entry(address_of(each.live or {}), "delete", goes_with=each, live=each.live)

    @cached_property
    def _all_volumes(self) -> list[Object]:
        try:
            volumes = self.live.kube.items("/api/v1/persistentvolumes")
        except ApiError as error:
            self.unseen.append(str(error))
            return []
        return [{"apiVersion": "v1", "kind": "PersistentVolume"} | each for each in volumes]


class _Walk:
    def __init__(self, cascade: Cascade, objects: list[Object]) -> None:
        self._cascade, self._found, self._gone = cascade, list[Entry](), set[str]()
        self._existing = {each["metadata"]["uid"] for each in objects}
        self._below: dict[str, list[Object]] = defaultdict(list)
        """The dependents of each UID, the content of each namespace's address, and the objects of each kind."""
        for each in (each for each in objects if not each["metadata"].get("deletionTimestamp")):
            for key in (
                *_owners(each),
                f"namespace/{each['metadata'].get('namespace')}",
                f"{each['kind']}.{group_of(each)}",
            ):
                self._below[key].append(each)

    def from_(self, direct: list[Entry]) -> list[Entry]:
        going = [each for each in direct if each.takes_away]
        self._gone = {each.live["metadata"]["uid"] for each in going if each.live}
        for entry in direct:
            for claim in self._claims_of(entry):
                self._take(claim, entry, is_derived=False)
        for entry in going:
            self._dependents(entry, entry.live or {})
        # Holders come last, so that each object is put down to its nearest cause.
        for entry in sorted(going, key=lambda each: each.address.startswith("namespace/")):
            self._content(entry, entry.live or {})
        return self._found

    def _take(self, found: Object, cause: Entry, *, is_derived: bool) -> None:
        if found["metadata"]["uid"] in self._gone:
            return
        self._gone.add(found["metadata"]["uid"])
        is_foreign = not (is_derived or self._cascade.is_ours(found) or _is_bookkeeping(found))
        is_data, is_holder = holds_data(found) and not _is_scratch(found), found["kind"] in ("Namespace", CRD)
        if is_foreign or is_data or is_holder or address_of(found) in self._cascade.wanted:
            cause = Entry(address_of(found), "delete", goes_with=cause, live=found, is_foreign=is_foreign)
            self._found.append(cause)
        self._dependents(cause, found)
        self._content(cause, self._cascade.live.find(found) or found if found["kind"] == CRD else found)

    def _dependents(self, cause: Entry, owner: Object) -> None:
        """The garbage collector deletes an object once none of its owners is left."""
        for each in self._below.get(owner["metadata"]["uid"], ()):
            if all(uid in self._gone or uid not in self._existing for uid in _owners(each)):
                self._take(each, cause, is_derived=True)

    def _content(self, cause: Entry, holder: Object) -> None:
        if (group_of(holder), holder["kind"]) == ("", "Namespace"):
            content = self._below.get(address_of(holder), [])
        elif holder["kind"] == CRD:
            content = self._below.get(f"{dig(holder, 'spec', 'names', 'kind')}.{dig(holder, 'spec', 'group')}", [])
        else:
            return
        for each in sorted(content, key=lambda each: bool(_owners(each))):
            self._take(each, cause, is_derived=holder["kind"] != CRD and bool(_owners(each)))

    def _claims_of(self, entry: Entry) -> Iterator[Object]:
        """The claims that a StatefulSet's retention policy deletes."""
        live = entry.live or {}
        if live["kind"] != "StatefulSet" or not (_shrinks(entry) or _policy(live, "whenDeleted")):
            return
        templates = (re.escape(each["metadata"]["name"]) for each in live["spec"].get("volumeClaimTemplates") or ())
        name = re.compile(rf"(?:{'|'.join(templates)})-{re.escape(live['metadata']['name'])}-(\d+)")
        for each in self._below.get(f"namespace/{live['metadata']['namespace']}", ()):
            if each["kind"] == "PersistentVolumeClaim" and (match := name.fullmatch(each["metadata"]["name"])):
                ordinal = int(match[1])
                if entry.takes_away or (ordinal in _ordinals(live) and ordinal not in _ordinals(entry.after or live)):
                    yield each


def _owners(found: Object) -> list[str]:
    return [each["uid"] for each in found["metadata"].get("ownerReferences") or ()]


def _policy(workload: Object, when: str) -> bool:
    return bool(dig(workload, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete")


def _ordinals(workload: Object) -> range:
    start, count = dig(workload, "spec", "ordinals", "start") or 0, dig(workload, "spec", "replicas")
    return range(start, start + (count if isinstance(count, int) else 1))


def _shrinks(entry: Entry) -> bool:
    live, after = entry.live, entry.after
    if not live or not after or entry.takes_away or live["kind"] != "StatefulSet":
        return False
    return _policy(after, "whenScaled") and not set(_ordinals(live)) <= set(_ordinals(after))


def _reclaims(entry: Entry) -> bool:
    """Whether a volume that was retained after its claim went is now told to go."""
    policies = [dig(each, "spec", "persistentVolumeReclaimPolicy") for each in (entry.live, entry.after)]
    is_released = dig(entry.live, "status", "phase") == "Released"
    return is_released and not entry.takes_away and policies[0] == "Retain" and policies[1] in ("Delete", "Recycle")


def _is_scratch(claim: Object) -> bool:
    """Whether the claim is a pod's ephemeral volume, which goes with every restart anyway."""
    owners = claim["metadata"].get("ownerReferences") or ()
    return any(each["kind"] == "Pod" and claim["metadata"]["name"].startswith(f"{each['name']}-") for each in owners)


def _is_bookkeeping(found: Object) -> bool:
    is_everywhere = (found["kind"], found["metadata"]["name"]) in _IN_EVERY_NAMESPACE
    return is_everywhere or found["kind"] in _MADE_BY_KUBERNETES or HOOK in annotations(found)
