"""Small helpers for nested mappings and lists, and for naming many things in a message."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from kubestrata.base.errors import KeyPath

Object = dict[str, Any]


def dig(data: Any, *path: str | int) -> Any:
    """The value at this path, or None if there is none."""
    for part in path:
        try:
            data = data[part]
        except (KeyError, IndexError, TypeError):
            return None
    return data


def leaves(data: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(item, (*path, key))
    else:
        yield path, data


def map_leaves(data: Any, change: Callable[[KeyPath, Any], Any], path: KeyPath = ()) -> Any:
    """A copy in which each value that is no mapping or list is what `change` makes of its path and itself."""
    if isinstance(data, Mapping):
        return {key: map_leaves(item, change, (*path, key)) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [map_leaves(item, change, (*path, index)) for index, item in enumerate(data)]
    return change(path, data)


def without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: without_nulls(item) for key, item in data.items() if item is not None}
    return [without_nulls(item) for item in data] if isinstance(data, list) else data


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """The starts, and all that their neighbours lead to."""
    waiting = list(found := set(starts))
    while waiting:
        waiting += (new := set(neighbours(waiting.pop())) - found)
        found |= new
    return found


def listed(words: Iterable[str], most: int = 6) -> str:
    items = list(words)
    return " ".join([", ".join(items[:most]), *abridged(items, most)[most:]])


def abridged(lines: Sequence[str], most: int, rest: str = "and {} more") -> list[str]:
    return [*lines[:most], rest.format(len(lines) - most)] if len(lines) > most else list(lines)
