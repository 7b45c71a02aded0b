"""Small edits of a release's manifest that leave the rest exactly as the chart wrote it.

Run as a module it is a Helm post-renderer, which keeps an upgrade from resetting fields that are others' to fill.
"""

import json
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from kubestrata.spec.declare.model import address_of

Fields = Mapping[str, Sequence[tuple[Sequence[str], Any]]]
"""For each address, the keys that lead to a field, and its value."""
_Loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class Edits:
    fields: dict[str, list[tuple[Sequence[str], Any]]] = field(default_factory=dict, repr=False)
    takes_over: bool = False
    """Whether the release takes objects over from another owner."""


def post_renderer(folder: Path, namespace: str, edits: Edits) -> Path:
    """Writes the script into a private folder, since the values may be secret."""
    (values := folder / "edits").write_text(json.dumps(edits.fields))
    command = shlex.join([sys.executable, "-P", "-m", __name__, namespace, str(values)])
    (script := folder / "post-renderer").write_text(f"#!/bin/sh\nexec {command}\n")
    script.chmod(0o700)
    return script


def edited(manifest: str, namespace: str, fields: Fields, without: Collection[str] = ()) -> str:
    """Sets those of the fields that the manifest has, and takes the objects in `without` out of it."""
    names = {address.rpartition("/")[2] for address in (*fields, *without)}

    def edit(text: str) -> str:
        if text.startswith("---") or not any(name in text for name in names):
            return text
        root = yaml.compose(text, Loader=_Loader)
        items = _at(root, ["items"]) if str(_text(root, "kind")).endswith("List") else None
        spans: list[tuple[yaml.Node, Any]] = []
        for node in items.value if items else [root]:
            for address in _addresses(node, namespace):
                if address in without and not items:
                    return ""
                # An entry of a list cannot be cut out of the text, so it gets a name that no object has.
                changes = [(("metadata", "name"), "let-go-by-kubestrata")] if address in without else ()
                spans += [
                    (found, value) for path, value in changes or fields.get(address, ()) if (found := _at(node, path))
                ]
        for node, value in sorted(spans, key=lambda span: -span[0].start_mark.index):
            start, end = node.start_mark.index, node.end_mark.index
            text = f"{text[:start]}{' ' * (start == end)}{json.dumps(value)}{text[end:]}"
        return text

    return "".join(map(edit, re.split(r"^(---.*\n)", manifest, flags=re.MULTILINE)))


def _addresses(node: Any, namespace: str) -> Iterator[str]:
    """Yields the object's address both with and without a namespace, since the text does not tell its scope."""
    body = {key: _text(node, key) for key in ("apiVersion", "kind")}
    if (name := _text(node, "metadata", "name")) and all(body.values()):
        for place in (_text(node, "metadata", "namespace") or namespace, None):
            yield address_of(body | {"metadata": {"name": name, "namespace": place}})


def _at(node: Any, path: Sequence[str]) -> Any:
    for key in path:
        node = (
            {name.value: value for name, value in node.value}.get(key) if isinstance(node, yaml.MappingNode) else None
        )
    return node


def _text(node: Any, *path: str) -> str | None:
    return str(found.value) if isinstance(found := _at(node, path), yaml.ScalarNode) else None


if __name__ == "__main__":
    wanted = json.loads(Path(sys.argv[2]).read_bytes())
    sys.stdout.buffer.write(edited(sys.stdin.buffer.read().decode(), sys.argv[1], wanted).encode())
