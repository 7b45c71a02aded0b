"""Prints changes. Names and values come from the cluster, so they are escaped to act as nothing but text."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import click
import yaml

from kubestrata.base.changes import Change, FieldChange, outermost
from kubestrata.drift.wording import printable

_SIGNS = {"create": "+", "update": "~", "delete": "-", "replace": "±", "adopt": "=", "forget": "/", "run": ">"}
_COLOURS = {"+": "green", "~": "yellow", "-": "red", "±": "red", "=": "cyan", "/": "cyan", ">": "cyan", "?": "magenta"}
_WIDTH = 100
_LINES = 40  # of one change
_LONG = 1000  # lines of a whole plan, beyond which new objects are only named


def grouped(changes: Sequence[Change]) -> list[list[Change]]:
    """Each change that is no part of a release's, followed by those that are part of it."""
    inner: dict[str | None, list[Change]] = defaultdict(list)
    for each in sorted(changes, key=lambda each: each.address):
        inner[each.release].append(each)
    return [[each, *inner.get(each.address, ())] for each in sorted(outermost(changes), key=lambda each: each.address)]


def as_lines(changes: Sequence[Change], *, full: bool = False) -> list[str]:
    groups = grouped(changes)
    lines = [line for group in groups for line in group_lines(group, None if full else _LINES)]
    if full or len(lines) <= _LONG:
        return lines
    return [line for group in groups for line in group_lines(group, _LINES, of_new=0)]


def group_lines(group: Sequence[Change], most: int | None, of_new: int | None = None) -> Iterator[str]:
    """`most` lines of values are shown for each change, or `of_new` for a new object."""
    for number, change in enumerate(group):
        indent = "    " * bool(number)
        yield printable(f"{indent}{headline(change, within=not number)}")
        remarks = [change.note] * bool(change.note) + [f"? Unknown: {change.unknown}."] * bool(change.unknown)
        values = [line for each in change.diff for line in _field(each)]
        limit = of_new if of_new is not None and change.action in ("create", "run") else most
        if limit is not None and len(values) > limit + 1:
            values[limit:] = [f"… {len(values) - limit} {'more ' * bool(limit)}lines, which `plan --full` shows"]
        yield from (printable(f"{indent}    {line}") for line in (*remarks, *values))


def headline(change: Change, *, within: bool = True) -> str:
    place = (
        f", with {change.goes_with}"
        if change.goes_with
        else f" in {change.release}"
        if change.release and within
        else ""
    )
    return f"{_SIGNS[change.action]} {change.action} {change.address}{place}"


def coloured(line: str) -> str:
    sign = re.match(r" *(\S) ", line)
    return click.style(line, fg=_COLOURS[sign[1]]) if sign and sign[1] in _COLOURS else line


def _field(change: FieldChange) -> Iterator[str]:
    old, new = ([] if value is None else _value(value) for value in (change.old, change.new))
    sign = "+" if not old else "-" if not new else "~"
    if len(old) <= 1 and len(new) <= 1 and len("".join((*old, *new))) <= _WIDTH:
        yield f"{sign} {change.field}: {' → '.join((*old, *new)) or 'null'}"
        return
    yield f"{sign} {change.field}:"
    compared = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:] or [f" {line}" for line in new]
    yield from ("    …" if line.startswith("@@") else f"  {line[0]} {line[1:]}" for line in compared)


def _value(value: Any) -> list[str]:
    if isinstance(value, str) and "\n" in value.strip("\n"):
        return value.removesuffix("\n").split("\n")
    text = json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict | list) and len(text) > _WIDTH // 2:
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        return yaml.dump(json.loads(text), Dumper=dumper, sort_keys=False, allow_unicode=True, width=2**20).splitlines()
    is_plain = isinstance(value, str) and re.fullmatch(r"(?!(true|false|null|[-\d.]+)$)\S(.*\S)?", value)
    return [value if is_plain else text]
