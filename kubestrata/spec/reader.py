"""Reads YAML into a tree that remembers where each value was written, and how it was spelt."""

import gc
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import yaml

from kubestrata.base.errors import Fault, SpecError
from kubestrata.spec.text import decode, read_bytes

MAX_DEPTH = 64
MAX_VALUES = 2_000_000
# Towards MAX_VALUES, a long text counts as one more value for each run of this many characters.
_CHARACTERS = 64

TAG = "tag:yaml.org,2002:"
_TAGS_READ = ("!", f"{TAG}str", f"{TAG}map", f"{TAG}seq")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONSTRUCTOR = yaml.constructor.SafeConstructor()
_RESOLVER = yaml.resolver.Resolver()


class Bare(str):
    """An unquoted scalar that YAML reads as a number or a boolean, kept as it was typed.

    A text field gets `1.30` or `no` unchanged; only free-form data asks for `value`.
    """

    value: bool | int | float

    @classmethod
    def of(cls, text: str, value: bool | int | float) -> Self:
        bare = cls(text)
        bare.value = value
        return bare


@dataclass(slots=True)
class Located:
    """A mapping or list of further `Located` values, a string, or None. Trees share parts, so none is ever edited."""

    value: "dict[str, Located] | list[Located] | str | None"
    file: str
    line: int
    size: int = 1
    depth: int = 0
    blank: bool = False
    """Nothing was written here, not even `null`."""

    def holding(self, value: "dict[str, Located] | list[Located] | str | None") -> "Located":
        """Returns a node that holds another value at the same file and line."""
        return Located(value, self.file, self.line, self.size, self.depth)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def child(self, part: str | int) -> "Located | None":
        if isinstance(self.value, dict) and isinstance(part, str):
            return self.value.get(part)
        if isinstance(self.value, list) and isinstance(part, int) and part < len(self.value):
            return self.value[part]
        return None

    def locate(self, fault: Fault) -> Fault:
        """Gives the fault the place of its key, or of the nearest parent that was written."""
        if fault.file:
            return fault
        node = self
        for part in fault.key:
            if (child := node.child(part)) is None:
                break
            node = child
        return replace(fault, file=node.file, line=node.line)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection. Building a tree makes no cycles, and repeated scans take more than linear time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def read(root: Path, file: str) -> Located:
    """The one document of a project's file."""
    return _single(read_all(root, file), file)


def read_all(root: Path, file: str) -> list[Located]:
    """Every document of a project's file, empty ones left out."""
    found = _parsed(read_bytes(root, file), file)
    if isinstance(found, SpecError):
        raise SpecError(found.faults)
    return list(found)


@lru_cache(maxsize=64)
def _parsed(data: bytes, file: str) -> list[Located] | SpecError:
    """Caches the result by the file's content, so that a file is parsed again only if it has changed."""
    try:
        return parse_all(data, file)
    except SpecError as error:
        return SpecError(error.faults)


def parse(data: bytes | str, file: str) -> Located:
    return _single(parse_all(data, file), file)


@collector_paused()
def parse_all(data: bytes | str, file: str) -> list[Located]:
    text = decode(data, file) if isinstance(data, bytes) else data
    builder = _Builder(file)
    try:
        documents = builder.documents(text)
    except yaml.MarkedYAMLError as error:
        raise SpecError([_syntax_fault(error, text, file)]) from None
    except (yaml.YAMLError, UnicodeError):
        raise SpecError([_character_fault(text, file)]) from None
    if builder.faults:
        raise SpecError(builder.faults)
    return [document for document in documents if document.value is not None]


def _single(documents: list[Located], file: str) -> Located:
    if len(documents) > 1:
        raise SpecError([Fault((), "starts a second YAML document. Remove the `---`.", file, documents[1].line)])
    return documents[0] if documents else Located({}, file, 1)


def _syntax_fault(error: yaml.MarkedYAMLError, text: str, file: str) -> Fault:
    problem = " ".join(filter(None, (error.context, error.problem)))
    line = error.problem_mark.line + 1 if error.problem_mark else 0
    if space := re.search(r"(?m)(^ *-?|:)\xa0", text):
        place = text.count("\n", 0, space.end()) + 1
        problem += f". Line {place} has a no-break space, as text copied from a web page does. Type a plain one"
    elif text.lstrip().startswith("```"):
        problem += ". Remove the lines with ```"
    elif "cannot start any token" in problem or "tab" in problem:
        problem += ". Indent with spaces, not tabs, and quote a value that starts with @, % or `"
    elif "flow mapping" in problem:
        problem += '. Inside { }, quote values such as "${var.x}"'
    elif "escape" in problem or "hexdecimal" in problem:
        problem += ". Put a value that has a backslash in single quotes"
    elif "mapping values are not allowed" in problem:
        problem += ". Check the indentation, and quote a value that holds a colon"
    return Fault((), f"invalid YAML: {problem}.", file, line)


def _character_fault(text: str, file: str) -> Fault:
    found = yaml.reader.Reader.NON_PRINTABLE.search(text)
    what = f"the control character U+{ord(found[0]):04X}" if found else "a control character"
    line = text.count("\n", 0, found.start()) + 1 if found else 0
    return Fault((), f"holds {what}. Remove it, and save the file as UTF-8.", file, line)


class _Builder:
    """Builds trees from parser events, so that the limits hold before anything is expanded."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.faults: list[Fault] = []
        self.anchors: dict[str, Located] = {}
        self.key: list[str | int] = []
        self.count = 0
        """The number of values read so far, with aliases expanded."""

    def documents(self, text: str) -> list[Located]:
        self.next: Any = _Loader(text).get_event
        documents = []
        while not isinstance(event := self.next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                event = self.next()
                documents.append(self.node(event, event.start_mark.line + 1))
        return documents

    def node(self, event: Any, line: int) -> Located:
        kind, before = type(event), self.count
        if len(self.key) > MAX_DEPTH:
            raise self.stop(line, f"is nested deeper than {MAX_DEPTH} levels.")
        if kind is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise self.stop(line, f"*{event.anchor} names no finished anchor above it. Quote it if it is text.")
            node = self.anchors[event.anchor]
        else:
            if event.tag and event.tag not in _TAGS_READ:
                hint = "Store the value with `kubestrata secret set`." if event.tag == "!vault" else "Quote the value."
                self.fault(line, f"the tag {event.tag} is not read. {hint}")
            if kind is yaml.ScalarEvent:
                text = event.value
                value = text if event.tag or event.style else _unquoted(text)
                node = Located(value, self.file, line, 1 + len(text) // _CHARACTERS, 0, value is None and not text)
            else:
                holder = self.mapping() if kind is yaml.MappingStartEvent else self.sequence()
                items = holder.values() if isinstance(holder, dict) else holder
                depth = 1 + max([item.depth for item in items], default=0)
                node = Located(holder, self.file, line, 1 + self.count - before, depth)
            if event.anchor:
                self.anchors[event.anchor] = node
        self.count = before + node.size
        if self.count > MAX_VALUES or node.depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise self.stop(line, f"expands past {limits}. Use fewer aliases, or split it up.")
        return node

    def sequence(self) -> list[Located]:
        items: list[Located] = []
        self.key.append(0)
        while type(event := self.next()) is not yaml.SequenceEndEvent:
            self.key[-1] = len(items)
            items.append(self.node(event, event.start_mark.line + 1))
        self.key.pop()
        return items

    def mapping(self) -> dict[str, Located]:
        own: dict[str, Located] = {}
        sources: list[Located] = []
        self.key.append(0)
        while type(event := self.next()) is not yaml.MappingEndEvent:
            line = event.start_mark.line + 1
            name = self.key[-1] = self.name(event, line)
            item = self.node(self.next(), line)
            if name == "<<" and not getattr(event, "style", None):
                sources += item.value if isinstance(item.value, list) else [replace(item, line=line)]
            elif name in own:
                self.fault(line, f"is already set on line {own[name].line}. Keep one of the two.")
            else:
                own[name] = item if item.line == line else replace(item, line=line)
        self.key.pop()
        merged: dict[str, Located] = {}
        for source in reversed(sources):
            if not isinstance(source.value, dict):
                raise self.stop(source.line, "<< takes a mapping or a list of mappings.")
            merged |= source.value
        return merged | own if merged else own

    def name(self, event: Any, line: int) -> str:
        """Reads a mapping's key, which is always kept as the text that was typed."""
        is_scalar = type(event) is yaml.ScalarEvent
        if is_scalar and not (event.anchor or event.tag):
            return str(event.value)
        self.key[-1] = 0
        label = self.node(event, line)
        text = event.value if is_scalar else label.value
        if not isinstance(text, str):
            raise self.stop(line, "has a list or mapping as a key. Quote a value that starts with {{.")
        return str(text)

    def fault(self, line: int, message: str) -> None:
        self.faults.append(Fault(tuple(self.key), message, self.file, line))

    def stop(self, line: int, message: str) -> SpecError:
        return SpecError([*self.faults, Fault((), message, self.file, line)])


@lru_cache(maxsize=4096)
def _unquoted(text: str) -> str | None:
    kind = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if kind == f"{TAG}null":
        return None
    # Dates, base-60 numbers such as 10:30, infinities and endless digits stay text: JSON has no place for them.
    if kind.removeprefix(TAG) not in ("bool", "int", "float") or re.search(r"(?i):|inf|nan|^.{200}", text):
        return text
    try:
        value = _CONSTRUCTOR.yaml_constructors[kind](_CONSTRUCTOR, yaml.ScalarNode(kind, text))
    except ValueError:
        return text
    return text if value in (math.inf, -math.inf) else Bare.of(text, value)
