"""Compares an object as it was written with the live one, field by field, and says who wrote each live value."""

import base64
import copy
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from kubestrata.base.data import Object
from kubestrata.base.errors import KeyPath
from kubestrata.kube.quantities import is_same_quantity

_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")
# In these mappings, an empty string is a real value and not the same as an absent key.
_MAPS = ("labels", "annotations", "data")


class Writer(NamedTuple):
    """An entry of the object's managedFields, narrowed to one place."""

    manager: str
    time: str | None
    fields: Object


@dataclass(frozen=True)
class FieldDifference:
    change: Literal["changed", "removed", "added"]
    field: str
    """The field's readable name, with list entries by name where they have one: `spec.containers[web].image`."""
    path: KeyPath
    """The field's path in the live object. For an entry removed from a list, this is the place that it had."""
    declared: Any
    live: Any
    writers: tuple[Writer, ...]


def compare(declared: Object, live: Object) -> list[FieldDifference]:
    """Returns all differences. Added fields include the API server's defaults, which can be told by their writers."""
    return list(_mappings(_content(as_stored(declared)), _content(live), (), "", writers_of(live)))


def compare_exactly(declared: Object, live: Object) -> list[FieldDifference]:
    """Like `compare`, but a declared `false`, 0 or empty value also differs from an absent one."""
    wanted, found = _content(as_stored(declared)), _content(live)
    for key in ("finalizers", "ownerReferences"):
        if key in declared["metadata"]:
            wanted["metadata"][key], found["metadata"][key] = declared["metadata"][key], live["metadata"].get(key)
    return list(_mappings(wanted, found, (), "", writers_of(live), exact=True))


def writers_of(live: Object) -> tuple[Writer, ...]:
    entries = live["metadata"].get("managedFields") or ()
    return tuple(Writer(each.get("manager", ""), each.get("time"), each.get("fieldsV1") or {}) for each in entries)


def differences(declared: Object, live: Object) -> list[FieldDifference]:
    """The declared fields that have another value, or none."""
    return [each for each in compare(declared, live) if each.change != "added"]


def declares(body: Object, live: Object) -> Callable[[KeyPath], bool]:
    """Returns a function that tells whether the body has the field at a path of the live object, or a part of it."""
    added = {each.path for each in compare_exactly(body, live) if each.change == "added"}
    return lambda path: added.isdisjoint(path[:depth] for depth in range(1, len(path) + 1))


def undone(live: Object, found: Iterable[FieldDifference]) -> Object:
    """A copy of the live object without these differences."""
    body = copy.deepcopy(live)
    # Entries leave and enter lists last, and the deepest first, since that moves the places of the others.
    for each in sorted(found, key=_turn):
        holder: Any = body
        *way, last = each.path
        for step in way:
            holder = holder.setdefault(step, {}) if isinstance(step, str) else holder[step]
        if each.change == "added":
            del holder[last]
        elif each.change == "removed" and isinstance(last, int):
            holder.insert(last, each.declared)
        else:
            holder[last] = each.declared
    return body


def keeping(body: Object, live: Object, fields: Collection[str]) -> Object:
    """A copy of the body in which these fields are as the live object has them, or absent."""
    others = [each.field for each in differences(body, live) if each.field not in fields]

    def holds(outer: str, names: Iterable[str]) -> bool:
        return any(name == outer or name.startswith((f"{outer}.", f"{outer}[")) for name in names)

    # The managers tell by which keys the entries of a list are known.
    body = as_stored(body)
    keyed = body | {"metadata": body["metadata"] | {"managedFields": live["metadata"].get("managedFields")}}
    found = compare_exactly(live, keyed)
    return undone(body, (each for each in found if holds(each.field, fields) and not holds(each.field, others)))


def _turn(each: FieldDifference) -> tuple[int, ...]:
    last = each.path[-1]
    if isinstance(last, str) or each.change == "changed":
        return (0,)
    return (1, -len(each.path), *((0, -last) if each.change == "added" else (1, last)))


def as_stored(body: Object) -> Object:
    """Returns the body as the API server stores it, which turns a Secret's stringData into data."""
    if (body.get("apiVersion"), body.get("kind")) != ("v1", "Secret") or "stringData" not in body:
        return body
    texts = {
        key: base64.b64encode(str(text or "").encode()).decode() for key, text in (body["stringData"] or {}).items()
    }
    rest = {key: value for key, value in body.items() if key != "stringData"}
    return rest | ({"data": (body.get("data") or {}) | texts} if texts else {})


def _content(body: Object) -> Object:
    metadata = {key: body["metadata"].get(key) or {} for key in ("labels", "annotations")}
    return {"metadata": metadata} | {key: value for key, value in body.items() if key not in _NOT_CONTENT}


def _below(writers: tuple[Writer, ...], key: str) -> tuple[Writer, ...]:
    """Narrows the writers to those of `key`. Whoever wrote an atomic mapping or list wrote everything in it."""
    if not any(each.fields for each in writers):
        return writers
    return tuple(Writer(each.manager, each.time, each.fields[key]) for each in writers if key in each.fields)


def _values(
    declared: Any, live: Any, path: KeyPath, field: str, writers: tuple[Writer, ...], exact: bool
) -> Iterator[FieldDifference]:
    if declared == live:
        return
    if isinstance(declared, dict) and isinstance(live, dict):
        yield from _mappings(declared, live, path, f"{field}.", writers, exact)
    elif isinstance(declared, list) and isinstance(live, list):
        yield from _lists(declared, live, path, field, writers, exact)
    elif not is_same_quantity(path, declared, live):
        yield FieldDifference("changed", field, path, declared, live, writers)


def _mappings(
    declared: Object, live: Object, path: KeyPath, prefix: str, by: tuple[Writer, ...], exact: bool = False
) -> Iterator[FieldDifference]:
    for key in declared | live:
        wanted, found, place, field = declared.get(key), live.get(key), (*path, key), prefix + key
        if found is None:
            if isinstance(wanted, dict) and (wanted or not exact):
                yield from _mappings(wanted, {}, place, f"{field}.", (), exact)
            # The server leaves out most of what is empty.
            elif wanted or (exact and wanted is not None) or (wanted == "" and path and path[-1] in _MAPS):
                yield FieldDifference("removed", field, place, wanted, None, ())
            continue
        writers = _below(by, f"f:{key}")
        # A value with several writers is compared piece by piece, and so are labels, annotations and data.
        is_shared = isinstance(found, dict | list) and len(writers) > 1 and any(each.fields for each in writers)
        if wanted is not None:
            yield from _values(wanted, found, place, field, writers, exact)
        elif is_shared or (key in _MAPS and isinstance(found, dict)):
            yield from _values(type(found)(), found, place, field, writers, exact)
        else:
            yield FieldDifference("added", field, place, None, found, writers)


def _lists(
    declared: list[Any], live: list[Any], path: KeyPath, field: str, by: tuple[Writer, ...], exact: bool
) -> Iterator[FieldDifference]:
    marks = {mark: json.loads(mark[2:]) for each in by for mark in each.fields if mark.startswith("k:")}
    if marks and all(isinstance(entry, dict) for entry in (*declared, *live)):
        yield from _keyed_lists(declared, live, path, field, by, marks, exact)
    elif len(declared) == len(live) and all(isinstance(entry, dict) for entry in declared):
        for index, (wanted, found) in enumerate(zip(declared, live, strict=True)):
            yield from _values(wanted, found, (*path, index), f"{field}[{index}]", by, exact)
    else:
        yield FieldDifference("changed", field, path, declared, live, by)


def _keyed_lists(
    declared: list[Object],
    live: list[Object],
    path: KeyPath,
    field: str,
    by: tuple[Writer, ...],
    marks: dict[str, Object],
    exact: bool,
) -> Iterator[FieldDifference]:
    keys = sorted({key for mark in marks.values() for key in mark})

    def identity(entry: Object) -> tuple[str, ...]:
        return tuple(str(entry.get(key) or ("TCP" if key == "protocol" else "")) for key in keys)

    def name(entry: Object) -> str:
        return f"{field}[{'/'.join(identity(entry))}]"

    mark_of = {identity(entry): mark for mark, entry in marks.items()}
    unmatched = dict(enumerate(live))
    for position, wanted in enumerate(declared):
        index = next((index for index, found in unmatched.items() if identity(found) == identity(wanted)), None)
        if index is None:
            yield FieldDifference("removed", name(wanted), (*path, position), wanted, None, ())
        else:
            writers = _below(by, mark_of.get(identity(wanted), ""))
            yield from _values(wanted, unmatched.pop(index), (*path, index), name(wanted), writers, exact)
    for index, found in unmatched.items():
        yield FieldDifference(
            "added", name(found), (*path, index), None, found, _below(by, mark_of.get(identity(found), ""))
        )
