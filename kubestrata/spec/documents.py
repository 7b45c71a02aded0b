"""Turns located YAML into models: `extends`, overrides from the command line, and faults in words."""

import glob
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from kubestrata.base.errors import Fault, KeyPath, SpecError
from kubestrata.spec import reader, traps
from kubestrata.spec.base import UnknownKey, nearest
from kubestrata.spec.reader import Located

T = TypeVar("T")
MAX_EXTENDED = 1000

_EXPECTED = {
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "tuple_type": "a list, such as [a, b]",
    "list_type": "a list, such as [a, b]",
    "string_type": "text",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


def merge(base: Located, top: Located) -> Located:
    """Mappings merge, lists replace, and null removes what the base has."""
    if not (isinstance(base.value, dict) and isinstance(top.value, dict)):
        return top
    merged = dict(base.value)
    for key, item in top.value.items():
        if key not in merged:
            merged[key] = item
        elif item.value is None:
            del merged[key]
        else:
            merged[key] = merge(merged[key], item)
    return replace(top, value=merged)


def read_extended(root: Path, file: str, warnings: list[Fault]) -> Located:
    """A file merged over the files that it extends, in their order."""
    return _extended(root, file, (), warnings, [])


def extends(root: Path, file: str, other: Path) -> bool:
    """Whether a file extends the other one, itself or through further files."""
    reads: list[str] = []
    _extended(root, file, (), [], reads)
    return any((root / each).samefile(root / other) for each in reads)


def _extended(root: Path, file: str, chain: tuple[str, ...], warnings: list[Fault], reads: list[str]) -> Located:
    document = reader.read(root, file)
    if not isinstance(document.value, dict):
        raise SpecError([Fault((), "must be a mapping, with keys such as cluster and apps.", file, document.line)])
    own = {key: item for key, item in document.value.items() if not key.startswith("x-")}  # x- keys only hold anchors
    given = own.pop("extends", Located(None, file, 0))
    parents = given.value if isinstance(given.value, list) else [given] if given.value else []
    merged = Located({}, file, 1)
    chain = (*chain, os.path.normpath(file))

    def laid_over(top: Located) -> Located:
        warnings.extend(traps.emptied(merged, top))
        return merge(merged, top)

    for parent in parents:
        written = parent.value
        names = files_of(root, written) if isinstance(written, str) else []
        if names != [written]:  # a pattern may match the file that has it
            names = [name for name in names if os.path.normpath(name) != chain[-1]]
        problem = (
            "" if names else f"{parent.plain()!r} is not a file, and matches none. Paths start at the project's root."
        )
        for name in names:
            reads.append(name)
            if os.path.normpath(name) in chain:
                problem = f"{' extends '.join((*chain, name))}. Break the circle."
            elif len(reads) > MAX_EXTENDED:
                problem = f"leads to more than {MAX_EXTENDED} files, counting each mention. Join some of them."
            if problem:
                break
            merged = laid_over(_extended(root, name, chain, warnings, reads))
        if problem:
            raise SpecError([Fault(("extends",), problem, file, parent.line)])
    return laid_over(replace(document, value=own))


def files_of(root: Path, pattern: str) -> list[str]:
    """The file of this name, or else those that match it, in the order of their names."""
    if is_file(root / pattern):
        return [pattern]
    found = glob.glob(pattern, root_dir=root, recursive=True) if "\0" not in pattern else ()  # noqa: PTH207 - Path.glob refuses absolute patterns
    return sorted(file for file in found if is_file(root / file))


def is_file(path: Path) -> bool:
    """Whether the path is a file. Returns False, instead of raising, for text that cannot be a path at all."""
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a name that is too long


def override(setting: str) -> Located:
    """Turns `a.b=value` into the document `{a: {b: value}}`."""
    path, equals, text = setting.partition("=")
    if not equals or not all(path.split(".")):
        raise SpecError([Fault((), f"{setting!r} is not KEY=VALUE, as in cluster.kubernetes_version=1.35.4", "--set")])
    documents = reader.parse_all(text, "--set")
    node = replace(documents[0], line=0) if documents else Located(None, "--set", 0)
    for part in reversed(path.split(".")):
        node = Located({part: node}, "--set", 0)
    return node


def validate(build: Callable[[Any], T], node: Located, faults: list[Fault], key: KeyPath = ()) -> T | None:
    """The model that `build` makes of the node, with its faults added to `faults`.

    Unknown keys alone still give a model, so that later checks can report their faults in the same run.
    """
    data = node.plain()
    try:
        return build(data)
    except ValidationError as error:
        problems = error.errors(include_url=False)
    for problem in problems:
        path = _written_path(node, problem["loc"], keep_last=problem["type"] == "missing")
        fault = node.locate(Fault(path, _describe(problem)))
        faults.append(replace(fault, key=(*key, *path)))
        if problem["type"] == "extra_forbidden":
            holder = data
            for part in path[:-1]:
                holder = holder[part]
            if path and isinstance(holder, dict):
                holder.pop(path[-1], None)
    try:
        return build(data)
    except ValidationError:
        return None


def _written_path(node: Located, location: KeyPath, *, keep_last: bool) -> KeyPath:
    """Drops the names that pydantic adds for the branches of a union."""
    path: list[str | int] = []
    for part in location[:-1] if keep_last else location:
        if (child := node.child(part)) is not None:
            node = child
            path.append(part)
    return (*path, location[-1]) if keep_last else tuple(path)


def _describe(problem: Any) -> str:
    kind, given = problem["type"], problem["input"]
    if isinstance(given, UnknownKey):
        hint = nearest(str(problem["loc"][-1]), given.valid) or f" Valid here: {', '.join(given.valid) or 'none'}."
        return f"unknown key.{hint}"
    if kind == "missing":
        return "is required. Add it."
    if kind == "value_error":
        return str(problem["ctx"]["error"])
    found = {dict: "a mapping", list: "a list", type(None): "nothing"}.get(type(given)) or repr(given)
    if kind in _EXPECTED:
        return f"must be {_EXPECTED[kind]}, not {found}."
    return f"{problem['msg'].replace('Input should', 'must').replace('Input is', 'is')}; found {found}."
