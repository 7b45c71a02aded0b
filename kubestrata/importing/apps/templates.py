"""Reads YAML templates written for Tofu's `templatefile`. Their `${name}` becomes kubestrata's `${var.name}`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kubestrata.base.data import Object, leaves
from kubestrata.base.errors import Fault, SpecError
from kubestrata.importing.draft import NotTaken
from kubestrata.importing.texts import Sensitive, as_secret
from kubestrata.importing.writing import as_yaml
from kubestrata.spec import reader
from kubestrata.spec.reader import Bare
from kubestrata.spec.strings import SECRET

_PART = re.compile(r"\$\$\{|%%\{|\$\{\s*(?:var\.)?([A-Za-z_][\w-]*)\s*\}|[$%]\{", re.ASCII)
_OURS = re.compile(r"(cluster\.name|var\.[\w-]+)\}")
_VARIABLE = re.compile(r"(?<!\$)\$\{var\.([\w-]+)\}")
# These replace a variable's braces during parsing, since inside YAML's { } and [ ] a brace would end the value.
_OPEN, _CLOSE = "\ue000", "\ue001"


@dataclass(frozen=True)
class Template:
    data: Object
    """The parsed template. Numbers and booleans keep their spelling, as `Bare` values."""
    text: str
    """The converted YAML text. It keeps the original's comments where possible."""


def read_template(text: str, file: str) -> Template:
    def convert(part: re.Match[str]) -> str:
        line = text.count("\n", 0, part.start()) + 1 if part[0] in ("${", "%{") else 0
        if line or (part[0] == "$${" and SECRET.match(text, part.start() + 1)):
            what = f"an expression or directive on line {line}" if line else "$${secret.…} as text"
            raise NotTaken(f"{file} has {what}, and only ${{name}} can be carried over.")
        if part[1]:
            return f"${_OPEN}var.{part[1]}{_CLOSE}"
        return part[0] if part[0] == "$${" and _OURS.match(text, part.end()) else part[0][1:]

    hidden = _PART.sub(convert, text)
    data = _restored(reader.parse(hidden, file).plain())
    if not isinstance(data, dict):
        raise SpecError([Fault((), "must be a mapping of names to values.", file)])
    if any("${var." in str(key) for path, _ in leaves(data) for key in path):
        raise NotTaken(f"{file} has a variable in a key, where ours cannot go.")
    try:
        is_same = reader.parse(_restored(hidden), file).plain() == data
    except SpecError:
        is_same = False
    return Template(data, _restored(hidden) if is_same else as_yaml(data))


def _restored(data: Any) -> Any:
    if isinstance(data, dict):
        return {_restored(key): _restored(item) for key, item in data.items()}
    if isinstance(data, list):
        return [_restored(item) for item in data]
    return data.replace(_OPEN, "{").replace(_CLOSE, "}") if isinstance(data, str) and _OPEN in data else data


def variables_in(data: Any) -> list[str]:
    return [name for _, text in leaves(data) if isinstance(text, str) for name in _VARIABLE.findall(text)]


def variables_from(template: Any, filled: Any) -> Iterator[tuple[str, str]]:
    """Yields each variable with the value that it must have had for `template` to produce `filled`."""
    results = dict(leaves(filled))
    for path, text in leaves(template):
        if not isinstance(text, str) or (result := results.get(path)) is None:
            continue
        # With two variables in one text, it may be unclear where one ends.
        if len(parts := _VARIABLE.split(text)) != 3:
            continue
        before, name, after = parts
        if not isinstance(result, str):
            if not before + after:
                yield name, Bare.of(str(result).lower(), result)
        elif result.startswith(before) and result[len(before) :].endswith(after):
            value = result[len(before) : len(result) - len(after)]
            yield name, as_secret(value) if isinstance(result, Sensitive) else value


def filled_in(data: Any, variables: Mapping[str, str]) -> Any:
    """Substitutes the known variables in `data`, in the same way as loading the cluster file will."""
    if isinstance(data, dict):
        return {key: filled_in(item, variables) for key, item in data.items()}
    if isinstance(data, list):
        return [filled_in(item, variables) for item in data]
    if not isinstance(data, str) or "${" not in data:
        return data
    if whole := _VARIABLE.fullmatch(data):
        return variables.get(whole[1], data)
    text = _VARIABLE.sub(lambda found: variables.get(found[1], found[0]), data)
    return re.sub(rf"\$(?=\$\{{{_OURS.pattern})", "", text)
