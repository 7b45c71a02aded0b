"""The substitutions in strings: `${var.NAME}` and `${cluster.name}` when loading, `${secret.KEY}` on use."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from kubestrata.base.errors import Fault, KeyPath
from kubestrata.spec.base import nearest
from kubestrata.spec.reader import Located
from kubestrata.spec.text import MAX_BYTES

SECRET_KEY = r"[A-Za-z0-9_][A-Za-z0-9_-]*"
SECRET = re.compile(rf"\$\{{secret\.({SECRET_KEY})\}}")
_PLAIN = re.compile(r"\$(\$?)\{(cluster\.name|var\.([\w-]+))\}")


@dataclass(frozen=True)
class Scope:
    """What a cluster's strings may refer to."""

    cluster: str
    vars: Mapping[str, str]
    warnings: list[Fault] = field(default_factory=list, repr=False, compare=False)
    """The warnings gathered from the files that are read in this scope."""

    def substitute(self, node: Located, faults: list[Fault], key: KeyPath = ()) -> Located:
        value = node.value
        if value is None or (isinstance(value, str) and "${" not in value):
            return node
        if isinstance(value, dict):
            return node.holding({k: self.substitute(v, faults, (*key, k)) for k, v in value.items()})
        if isinstance(value, list):
            return node.holding([self.substitute(v, faults, (*key, i)) for i, v in enumerate(value)])
        if sum(len(str(self.vars.get(name, ""))) for _, _, name in _PLAIN.findall(value)) > MAX_BYTES:
            message = f"grows past {MAX_BYTES // 2**20} MiB with its variables. Use fewer of them."
            faults.append(Fault(key, message, node.file, node.line))
            return node

        def lookup(match: re.Match[str]) -> str:
            escaped, _, name = match.groups()
            if escaped:
                return match[0][1:]
            if name is None:
                return self.cluster
            if name not in self.vars:
                hint = nearest(name, self.vars) or f" Add it there, or write ${match[0]} to keep it as text."
                faults.append(Fault(key, f"{match[0]} is not in the top-level vars.{hint}", node.file, node.line))
            return self.vars.get(name, match[0])

        # A reference that is the whole string keeps the variable's type.
        whole = _PLAIN.fullmatch(value)
        return node.holding(lookup(whole) if whole else _PLAIN.sub(lookup, value))


def literal(text: str) -> str:
    """The text that `Scope.substitute` turns into this one."""
    return _PLAIN.sub(lambda match: f"${match[0]}", text)


def secret_references(data: Any, key: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Each `${secret.KEY}` in a model or in plain data, as its place and its KEY."""
    found: list[tuple[KeyPath, str]] = []

    def visit(data: Any, key: KeyPath) -> None:
        items: Iterable[tuple[Any, Any]] = ()
        if isinstance(data, str):
            found.extend((key, name) for name in SECRET.findall(data))
        elif isinstance(data, (list, tuple)):
            items = enumerate(data)
        elif isinstance(data, (dict, Mapping)):
            items = data.items()
        elif isinstance(data, BaseModel):
            items = vars(data).items()
        for part, item in items:
            if "${" in item if isinstance(item, str) else item:
                visit(item, (*key, part))

    visit(data, key)
    return iter(found)


def secret_keys(data: Any) -> set[str]:
    return {name for _, name in secret_references(data)}


def fill_secrets(data: Any, lookup: Callable[[str], str]) -> Any:
    """Plain data with every `${secret.KEY}` replaced by `lookup(KEY)`."""
    if isinstance(data, Mapping):
        return {name: fill_secrets(item, lookup) for name, item in data.items()}
    if isinstance(data, list | tuple):
        return [fill_secrets(item, lookup) for item in data]
    return SECRET.sub(lambda match: lookup(match[1]), data) if isinstance(data, str) else data
