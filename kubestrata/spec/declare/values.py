"""Helm's rules for laying values over one another."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from kubestrata.base.data import Object, dig

_MAX_INDEX = 65536  # Helm's own limit
_STEP = re.compile(r"((?:\\.|[^.\[\]\\])+)((?:\[\d{1,9}\])*)(?:\.(?!$)|$)")


def merge(base: Object, top: Object) -> Object:
    """Mappings merge and all else replaces. A null stays, so that it can remove the chart's default."""
    return base | {
        key: merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in top.items()
    }


def with_key(values: Object, key: str, value: Any) -> Object:
    """A copy with one dotted key set, as by `helm --set`. Raises ValueError for a malformed key."""
    result: Object = _set(values, _path(key), value)
    return result


def whole_numbers(values: Object, assigned: Object) -> Iterator[str]:
    """Yields an argument of `helm --set` for each dotted key in `assigned` that has left a whole number in `values`."""
    for key, value in assigned.items():
        with contextlib.suppress(ValueError):  # `with_key` has reported it
            if type(value) is int and abs(value) < 2**63 and dig(values, *(path := _path(key))) is value:
                steps = (f"[{s}]" if isinstance(s, int) else "." + re.sub(r"([.,=\[\]\\])", r"\\\1", s) for s in path)
                yield f"{''.join(steps)[1:]}={value}"


def _path(key: str) -> list[str | int]:
    path: list[str | int] = []
    position = 0
    while position < len(key) or not path:
        if not (step := _STEP.match(key, position)) or len(path) > 64:
            raise ValueError("is not a key such as a.b[0].c. Write a dot that is part of a name as \\.")
        indexes = [int(index) for index in re.findall(r"\d+", step[2])]
        if max(indexes, default=0) > _MAX_INDEX:
            raise ValueError(f"has an index above {_MAX_INDEX}, which Helm refuses. Write the list under values.")
        path += [re.sub(r"\\(.)", r"\1", step[1]), *indexes]
        position = step.end()
    return path


def _set(holder: Any, path: list[str | int], value: Any) -> Any:
    if not path:
        return value
    step, *rest = path
    if isinstance(step, str):
        mapping = holder if isinstance(holder, dict) else {}
        return mapping | {step: _set(mapping.get(step), rest, value)}
    items = list(holder) if isinstance(holder, list) else []
    items += [None] * (step + 1 - len(items))
    items[step] = _set(items[step], rest, value)
    return items
