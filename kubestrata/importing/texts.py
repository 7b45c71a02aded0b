"""Turns Tofu's values into a cluster file's: what is sensitive becomes a secret, and all other text stays text."""

import json
import re
from collections.abc import Collection
from typing import Any

from kubestrata.base.data import map_leaves
from kubestrata.base.errors import KeyPath
from kubestrata.importing.draft import Draft
from kubestrata.spec.strings import has_no_literal, literal, literal_key

_CREDENTIAL = re.compile(r"(passw(or)?d|token|api[-_]?key|secret[-_]?access[-_]?key|client[-_]?secret)$", re.IGNORECASE)
_STRUCTURE = ("data", "stringData", "spec", "template", "containers", "env")


class Sensitive(str):
    """Text that no file may hold."""


class Written(str):
    """Text that is already in the cluster file's syntax, and must not be escaped again."""


def is_marked(path: KeyPath, marks: Collection[KeyPath]) -> bool:
    return any(path[:end] in marks or (*path[:end], "*") in marks for end in range(len(path) + 1))


def marked(data: Any, marks: Collection[KeyPath]) -> Any:
    """A copy in which the text at and below these paths is `Sensitive`."""
    return map_leaves(data, lambda at, v: Sensitive(v) if isinstance(v, str) and v and is_marked(at, marks) else v)


def as_secret(value: Any) -> Any:
    """Marks non-empty text or a number as `Sensitive`. A number becomes text, since a secret holds only text."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        return value
    return Sensitive(value if isinstance(value, str) else json.dumps(value))


def names_a_credential(key: str | int) -> bool:
    return bool(_CREDENTIAL.search(str(key)))


def needs_a_secret(value: Any) -> bool:
    """Whether the value is sensitive or is text such as `${secret.KEY}`, which a cluster file cannot escape."""
    return isinstance(value, Sensitive) or (isinstance(value, str) and has_no_literal(value))


def written(data: Any, draft: Draft, owner: str, path: tuple[str, ...] = ()) -> Any:
    """Returns the data in cluster file syntax: text is escaped, and secrets get keys that start with `owner`."""
    if isinstance(data, dict):
        is_variable = isinstance(data.get("name"), str) and not isinstance(data["name"], Sensitive)
        names: dict[str, str] = {"value": data["name"]} if is_variable else {}
        return {
            literal_key(key): written(item, draft, owner, (*path, names.get(key) or key)) for key, item in data.items()
        }
    if isinstance(data, list):
        return [written(item, draft, owner, path) for item in data]
    if not isinstance(data, str) or isinstance(data, Written):
        return data
    if needs_a_secret(data) or (data and path and names_a_credential(path[-1]) and _is_content(data, path)):
        words = [word for word in path if word not in _STRUCTURE][-2:]
        return Written(draft.secret("_".join([owner, *words]), str(data)))
    return Written(literal(data)) if "${" in data else data


def _is_content(text: str, path: tuple[str, ...]) -> bool:
    return "metadata" not in path and text.lower() not in ("true", "false")
