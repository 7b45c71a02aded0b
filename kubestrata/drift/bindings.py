"""Role bindings that we never made."""

import hashlib
import json
from collections.abc import Collection

from kubestrata.apps.ownership import release_of
from kubestrata.base.data import Object
from kubestrata.base.finding import Finding
from kubestrata.drift.objects import Expected, Mend, Verdict
from kubestrata.kube import writers
from kubestrata.kube.fields import writers_of
from kubestrata.spec.declare.model import RBAC, address_of

VERSION = f"{RBAC}/v1"
_EVERYONE = ("system:anonymous", "system:authenticated", "system:unauthenticated", "system:serviceaccounts")


def is_a_controllers(found: Object) -> bool:
    """Whether an operator made the binding for its workload. A label or owner alone is too easily set by hand."""
    metadata, entries = found["metadata"], writers_of(found)
    is_owned = bool(metadata.get("ownerReferences")) and not any(map(writers.is_by_hand, entries))
    return is_owned or (bool(entries) and all(writers.is_controller(each, found) for each in entries))


def concerns_us(found: Object, namespaces: Collection[str]) -> bool:
    """Whether a cluster role binding grants something to people, to everyone, or to our namespaces' accounts."""

    def is_watched(subject: Object) -> bool:
        name: str = subject["name"]
        if subject["kind"] == "ServiceAccount":
            return subject.get("namespace") in namespaces
        if name.startswith(("system:serviceaccount:", "system:serviceaccounts:")):
            return name.split(":")[2] in namespaces
        return name in _EVERYONE or not name.startswith(("system:", "kubeadm:"))

    return any(map(is_watched, found.get("subjects") or ()))


def fingerprint(found: Object) -> str:
    grant = json.dumps([found["roleRef"], found.get("subjects")], sort_keys=True)
    return f"{found['metadata']['name']} {hashlib.sha256(grant.encode()).hexdigest()[:12]}"


def stray(found: Object, path: str, prune: Collection[str]) -> Verdict:
    metadata, address = found["metadata"], address_of(found)
    namespace, release = metadata.get("namespace"), release_of(found)
    verdict = Verdict(Expected(address, found))
    advice = "Delete it, declare it, or add a drift.ignore rule."
    if release:
        advice = f"It says that it is part of {release}. {advice}"
    elif namespace in prune:
        advice = ""
        only_this = {key: metadata[key] for key in ("uid", "resourceVersion")}
        verdict.mend = Mend("DELETE", path, {"preconditions": only_this})
    elif namespace:
        advice += " With `prune: true` on its namespace, `up` deletes it."
    subjects = (
        f"{each['kind']} {'/'.join(filter(None, (each.get('namespace'), each['name'])))}"
        for each in found.get("subjects") or ()
    )
    grant = f"{found['roleRef']['kind']} {found['roleRef']['name']} for {', '.join(subjects) or 'nobody'}"
    by, at = writers.latest(writers_of(found))
    names = found["kind"], namespace, metadata["name"]
    verdict.findings.append(Finding("apps", *names, None, None, grant, address, by, at, not advice, advice=advice))
    return verdict
