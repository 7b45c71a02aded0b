"""Property values as they are on the wire, where secrets and unknowns are marked values."""

from collections.abc import Iterator
from typing import Any

from kubestrata.base.state import SECRET_MARK, WIRE_UNKNOWN

# The engine has a marker for each type of unknown: string, bool, number, array, asset, archive, object.
_UNKNOWNS = {
    WIRE_UNKNOWN,
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
}
_SECRET = "1b47061264138c4ac30d75fd1eb44270"


def is_unknown(value: Any) -> bool:
    return isinstance(value, str) and value in _UNKNOWNS


def has_unknown(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_unknown, value.values() if isinstance(value, dict) else value))
    return is_unknown(value)


def revealed(value: Any) -> Any:
    if isinstance(value, list):
        return [revealed(item) for item in value]
    if isinstance(value, dict):
        if value.get(SECRET_MARK) == _SECRET:
            return revealed(value.get("value"))
        return {key: revealed(item) for key, item in value.items()}
    return value


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """The path and kind (ADD, DELETE or UPDATE) of each change. A secret is compared whole, to keep its keys hidden."""
    if old is None or new is None:
        if old is not new:
            yield path, "ADD" if old is None else "DELETE"
    elif all(isinstance(side, dict) and SECRET_MARK not in side for side in (old, new)):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), _child(path, key))
    elif isinstance(old, list) and isinstance(new, list):
        for index, (before, after) in enumerate(zip(old, new, strict=False)):
            yield from differences(before, after, f"{path}[{index}]")
        for index in range(min(len(old), len(new)), max(len(old), len(new))):
            yield f"{path}[{index}]", "ADD" if len(new) > len(old) else "DELETE"
    elif type(old) is not type(new) or old != new:
        yield path, "UPDATE"


def _child(path: str, key: str) -> str:
    if any(character in key for character in '."[] ') or not key:
        escaped = key.replace('"', '\\"')
        return f'{path}["{escaped}"]'
    return f"{path}.{key}" if path else key
