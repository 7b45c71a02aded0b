"""Tells the differences that someone made to an object from those made by the API server, a controller or an `up`."""

from collections.abc import Collection, Iterator

from kubestrata.base.data import Object
from kubestrata.kube import writers
from kubestrata.kube.fields import FieldDifference, Writer, writers_of

# Annotations that kubectl writes. Removing restartedAt would restart the pods once more.
_BOOKKEEPING = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubectl.kubernetes.io/restartedAt",
    "kubernetes.io/change-cause",
)


def suspects(
    found: list[FieldDifference], live: Object, *, in_release: bool, kept: Collection[str] = ()
) -> Iterator[FieldDifference]:
    """`kept` are fields that we have written with someone else's value."""
    for each in found:
        is_aggregated = each.path[0] == "rules" and "aggregationRule" in live
        if is_aggregated or "caBundle" in each.path or each.path[-1] in _BOOKKEEPING or is_filled_placeholder(each):
            continue
        # Changing a value takes it over, so a value that we still own differs only because the server rewrote it.
        if each.field not in kept and any(writers.is_ours(writer, in_release=in_release) for writer in each.writers):
            continue
        filled_in = each.change == "added" or (each.change == "changed" and each.declared in ("", [], {}))
        if not (filled_in and all(writers.is_controller(writer, live) for writer in each.writers)):
            yield each


def is_filled_placeholder(each: FieldDifference) -> bool:
    """Whether a key of a Secret or ConfigMap was declared empty, and a program has put its content there."""
    is_filled = each.change == "changed" and each.declared == "" and each.path[0] in ("data", "binaryData")
    return is_filled and not all(writers.is_ours(by, in_release=True) or writers.is_by_hand(by) for by in each.writers)


def may_undo(each: FieldDifference) -> bool:
    """Whether a repair may undo this. It keeps data that a program added, such as a key generated into a Secret."""
    is_data = each.change == "added" and each.path[0] in ("data", "binaryData")
    return not is_data or any(map(writers.is_by_hand, each.writers))


def came_before_us(each: FieldDifference, live: Object) -> bool:
    """Whether the field was added before our latest write. Used for objects that no `up` has recorded yet."""
    ours = [writer for writer in writers_of(live) if writers.is_ours(writer, in_release=False)]
    return each.change == "added" and _time(each.writers) < _time(tuple(ours))


def _time(entries: tuple[Writer, ...]) -> str:
    return writers.latest(entries)[1] or ""
