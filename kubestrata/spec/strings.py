"""The substitutions in strings: `${var.NAME}` and `${cluster.name}` when loading, `${secret.KEY}` on use."""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from kubestrata.base.errors import Fault, KeyPath
from kubestrata.spec import sops
from kubestrata.spec.base import nearest
from kubestrata.spec.reader import Located
from kubestrata.spec.text import MAX_BYTES

SECRET_KEY = r"[A-Za-z0-9_][A-Za-z0-9_-]*"
SECRET = re.compile(rf"\$\{{secret\.({SECRET_KEY})\}}")
_PLAIN = re.compile(r"\$(\$?)\{(cluster\.name|var\.([\w-]+))\}")
# What looks like a secret and is none. A shell's ${SECRET} and ${secret:-default} do not.
_ALMOST = re.compile(
    r"\$(\$?)(?!\{secret\.(?!-)(?:[\w-]|\$\{[\w.-]+\})+\})(?i:\{\{?\s*secrets?\s*(?:\.|:\s*[a-z_]))[^$}\n]{0,60}\}*",
    re.ASCII,
)
_IN_A_KEY = re.compile(rf"(\$?)({SECRET.pattern})")
_ALMOST_ALONE = re.compile(rf"(?i)(\{{\{{?\s*\.?|\$\(?)secrets?\.{SECRET_KEY}\s*[)}}]*")
_ANSIBLES = frozenset({"group_vars", "host_vars", "extra_vars"})
_ENCRYPTED = (
    "is encrypted with SOPS, and would be used as it is. Such a file goes, whole, into values_files, a manifest's "
    "files or secrets.files."
)


@dataclass(frozen=True)
class Scope:
    """What a cluster's strings may refer to."""

    cluster: str
    vars: Mapping[str, str]
    warnings: list[Fault] = field(default_factory=list, repr=False, compare=False)
    """The warnings gathered from the files that are read in this scope."""
    sealed: dict[str, sops.Sealed] = field(default_factory=dict, repr=False, compare=False)
    """The secrets that stand for the encrypted values of those files."""
    built: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)
    """What kustomize has made of each folder."""

    def substitute(self, node: Located, faults: list[Fault], key: KeyPath = (), *, ansible: bool = False) -> Located:
        """`ansible` says that templates are at home here."""
        value = node.value
        if isinstance(value, dict):
            items = {_as_key(k, v, faults, key) if "${" in k else k: v for k, v in value.items()}
            return node.holding({k: self.substitute(v, faults, (*key, k), ansible=ansible) for k, v in items.items()})
        if isinstance(value, list):
            return node.holding([self.substitute(v, faults, (*key, i), ansible=ansible) for i, v in enumerate(value)])
        if value is None or not ("{" in value or value.startswith(("$", sops.CIPHER))):
            return node
        may_be_a_template = ansible or key[:1] == ("vars",) or not _ANSIBLES.isdisjoint(key)
        faults += (Fault(key, each, node.file, node.line) for each in _slips(value, may_be_a_template))
        if "${" not in value:
            return node
        value = _ALMOST.sub(lambda match: match[0][len(match[1]) :], value)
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


def _as_key(name: str, node: Located, faults: list[Fault], key: KeyPath) -> str:
    for match in (each for each in _IN_A_KEY.finditer(name) if not each[1]):
        problem = f"a key cannot hold a secret. If it is meant as text, write ${match[0]}."
        faults.append(Fault((*key, name), problem, node.file, node.line))
    return _IN_A_KEY.sub(r"\2", name)


def _slips(text: str, may_be_a_template: bool) -> Iterator[str]:
    advice = "is no secret, and would be sent as text. Write ${secret.KEY}, with a KEY of letters, digits, - and _."
    if text.startswith(sops.CIPHER):
        yield _ENCRYPTED
    elif not may_be_a_template and _ALMOST_ALONE.fullmatch(text):
        yield f"{text} {advice} If it is meant as text, put it into vars, and refer to that."
    for match in (each for each in _ALMOST.finditer(text) if not each[1]):
        yield f"{match[0]} {advice} If it is meant as text, write ${match[0]}."


def has_no_literal(text: str) -> bool:
    """Whether a file cannot hold this text as it is, so that it has to travel as a secret."""
    return bool(SECRET.search(text) or _ALMOST_ALONE.fullmatch(text) or text.startswith(sops.CIPHER))


def literal_key(name: str) -> str:
    return SECRET.sub(lambda match: f"${match[0]}", name)


def literal(text: str) -> str:
    """The text that `Scope.substitute` turns into this one."""
    return _ALMOST.sub(lambda match: f"${match[0]}", _PLAIN.sub(lambda match: f"${match[0]}", text))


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
    if not isinstance(data, str) or "${" not in data:
        return data
    text = SECRET.sub(lambda match: lookup(match[1]), data)
    if (whole := SECRET.fullmatch(data)) and (sealed := sops.KEY.fullmatch(whole[1])) and sealed[1]:
        with contextlib.suppress(ValueError):  # a stand-in for the value may be of another type
            return json.loads(text)
    return text
