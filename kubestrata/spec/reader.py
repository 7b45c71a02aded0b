"""Reads YAML into a tree that remembers where each value was written, and how it was spelt."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import yaml

from kubestrata.errors import Fault, KeyPath, SpecError

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 2_000_000

_TAG = "tag:yaml.org,2002:"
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


@dataclass(frozen=True, slots=True)
class Located:
    """A mapping or list of further `Located` values, a string, or None."""

    value: "dict[str, Located] | list[Located] | str | None"
    file: str
    line: int
    size: int = 1
    depth: int = 0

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


def read(root: Path, file: str) -> Located:
    """The one document of a project's file."""
    return _single(read_all(root, file), file)


def read_all(root: Path, file: str) -> list[Located]:
    """Every document of a project's file, empty ones left out."""
    try:
        with (root / file).open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError([Fault((), f"cannot be read: {error.strerror}", file)]) from None
    if len(data) > MAX_BYTES:
        raise SpecError([Fault((), f"is larger than {MAX_BYTES // 2**20} MiB. Split it up.", file)])
    return parse_all(data, file)


def parse(data: bytes | str, file: str) -> Located:
    return _single(parse_all(data, file), file)


def parse_all(data: bytes | str, file: str) -> list[Located]:
    builder = _Builder(file)
    try:
        documents = builder.documents(data)
    except yaml.MarkedYAMLError as error:
        raise SpecError([_syntax_fault(error, file)]) from None
    except yaml.YAMLError:
        raise SpecError([Fault((), "is not text in UTF-8 or UTF-16. Save it as UTF-8.", file)]) from None
    if builder.faults:
        raise SpecError(builder.faults)
    return [document for document in documents if document.value is not None]


def _single(documents: list[Located], file: str) -> Located:
    if len(documents) > 1:
        raise SpecError([Fault((), "starts a second YAML document. Remove the `---`.", file, documents[1].line)])
    return documents[0] if documents else Located({}, file, 1)


def _syntax_fault(error: yaml.MarkedYAMLError, file: str) -> Fault:
    problem = " ".join(filter(None, (error.context, error.problem)))
    if "cannot start any token" in problem or "tab" in problem:
        problem += ". Indent with spaces, not tabs, and quote a value that starts with @, % or `"
    elif "flow mapping" in problem:
        problem += '. Inside { }, quote values such as "${var.x}"'
    line = error.problem_mark.line + 1 if error.problem_mark else 0
    return Fault((), f"invalid YAML: {problem}.", file, line)


class _Builder:
    """Builds trees from parser events, so that the limits hold before anything is expanded."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.faults: list[Fault] = []
        self.anchors: dict[str, Located] = {}

    def documents(self, data: bytes | str) -> list[Located]:
        self.events = yaml.parse(data, Loader=_Loader)
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        return [self.node(next(self.events), ()) for _ in starts]

    def node(self, event: Any, key: KeyPath) -> Located:
        line = event.start_mark.line + 1
        if len(key) > MAX_DEPTH:
            raise self.stop(line, f"is nested deeper than {MAX_DEPTH} levels.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.stop(line, f"*{event.anchor} names no finished anchor above it. Quote it if it is text.")
            return self.anchors[event.anchor]
        if event.tag not in (None, "!", f"{_TAG}str", f"{_TAG}map", f"{_TAG}seq"):
            hint = "Store the value with `kubestrata secret set`." if event.tag == "!vault" else "Quote the value."
            self.faults.append(Fault(key, f"the tag {event.tag} is not read. {hint}", self.file, line))
        if isinstance(event, yaml.ScalarEvent):
            node = Located(_scalar(event), self.file, line)
        else:
            value = self.mapping(key) if isinstance(event, yaml.MappingStartEvent) else self.sequence(key)
            items = list(value.values()) if isinstance(value, dict) else value
            size, depth = 1 + sum(i.size for i in items), 1 + max((i.depth for i in items), default=0)
            if size > MAX_VALUES or depth > MAX_DEPTH:
                raise self.stop(line, f"expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels. Use fewer aliases.")
            node = Located(value, self.file, line, size, depth)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def sequence(self, key: KeyPath) -> list[Located]:
        items: list[Located] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.node(event, (*key, len(items))))
        return items

    def mapping(self, key: KeyPath) -> dict[str, Located]:
        own: dict[str, Located] = {}
        merged: dict[str, Located] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            label = self.node(event, (*key, 0))
            text = event.value if isinstance(event, yaml.ScalarEvent) else label.value
            if not isinstance(text, str):
                raise self.stop(label.line, "has a list or mapping as a key. Quote a value that starts with {{.")
            name = str(text)
            item = replace(self.node(next(self.events), (*key, name)), line=label.line)
            if name == "<<" and not getattr(event, "style", None):
                for source in item.value if isinstance(item.value, list) else [item]:
                    if not isinstance(source.value, dict):
                        raise self.stop(label.line, "<< takes a mapping or a list of mappings.")
                    merged = source.value | merged
            elif name in own:
                message = f"is already set on line {own[name].line}. Keep one of the two."
                self.faults.append(Fault((*key, name), message, self.file, label.line))
            else:
                own[name] = item
        return merged | own

    def stop(self, line: int, message: str) -> SpecError:
        return SpecError([*self.faults, Fault((), message, self.file, line)])


def _scalar(event: yaml.ScalarEvent) -> str | None:
    text: str = event.value
    if event.tag or event.style:
        return text
    kind = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if kind == f"{_TAG}null":
        return None
    # Dates, base-60 numbers such as 10:30 and infinities stay text: JSON has no place for them.
    if kind.removeprefix(_TAG) not in ("bool", "int", "float") or re.search(r":|inf|nan", text, re.IGNORECASE):
        return text
    try:
        return Bare.of(text, _CONSTRUCTOR.yaml_constructors[kind](_CONSTRUCTOR, yaml.ScalarNode(kind, text)))
    except ValueError:
        return text
