"""Keeps secrets out of the values of an object's field."""

from typing import Any

from kubestrata.base.masking import Masker, hidden
from kubestrata.kube.fields import FieldDifference

_COPY = "kubectl.kubernetes.io/last-applied-configuration"  # it repeats the whole object


def shown(each: FieldDifference, kind: str, masker: Masker, *, blind: bool = False) -> tuple[Any, Any]:
    """Returns the declared and the live value, masked.

    `blind` says that the object may hold secrets that the masker does not know. Then only numbers, switches, labels
    and images are shown.
    """
    is_harmless = each.path[-1] == "image" or "labels" in each.path[-2:]
    if is_content(each, kind) or (blind and not (is_harmless and masker.secrets)):
        return hidden(each.declared), hidden(each.live)
    return masker.pair(each.declared, each.live)


def is_content(each: FieldDifference, kind: str) -> bool:
    return (kind == "Secret" and each.path[0] in ("data", "stringData")) or _COPY in each.path
