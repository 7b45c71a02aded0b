"""Tells from the name of a field's manager what kind of writer it is."""

import re
from collections.abc import Iterable

from kubestrata.base.data import Object
from kubestrata.kube.fields import Writer

OBJECTS, PATCHES, REPAIR = "pulumi-kubernetes", "kubestrata-patch", "kubestrata"
HELM = "helm"

_OURS = re.compile(f"{OBJECTS}.*|{PATCHES}")
# Helm writes under the name of the program that it runs in.
_HELM = re.compile(rf"{HELM}|pulumi-resource-kubernetes.*|terraform-provider-helm.*", re.IGNORECASE)
_BY_HAND = re.compile(rf"kubectl.*|oc|k9s|curl|node-fetch|mozilla|dashboard|headlamp|{REPAIR}", re.IGNORECASE)
_CONTROLLER = re.compile(
    r"controller|operator|manager|injector|webhook|certgen|kubelet|scheduler|autoscaler|provisioner|server|agent"
    r"|reloader|speaker|pilot|istio|cilium|calico|kyverno|gatekeeper|longhorn|rancher|k3s|rke2",
    re.IGNORECASE,
)


def is_ours(writer: Writer, *, in_release: bool) -> bool:
    """Whether the writer is us or, within a release, Helm. A release's object may also carry a patch of ours."""
    return bool(_OURS.fullmatch(writer.manager) or (in_release and _HELM.fullmatch(writer.manager)))


def is_by_hand(writer: Writer) -> bool:
    return bool(_BY_HAND.fullmatch(writer.manager))


def is_controller(writer: Writer, live: Object) -> bool:
    """Whether the writer is a controller, judged by its name or because it also reports the object's status."""
    entries = live["metadata"].get("managedFields") or ()
    reports = any(each.get("manager") == writer.manager and each.get("subresource") == "status" for each in entries)
    return not is_by_hand(writer) and (reports or bool(_CONTROLLER.search(writer.manager)))


def latest(writers: Iterable[Writer]) -> tuple[str | None, str | None]:
    """Who wrote last, and when."""
    last = max(writers, key=lambda each: each.time or "", default=None)
    return (last.manager, last.time) if last else (None, None)
