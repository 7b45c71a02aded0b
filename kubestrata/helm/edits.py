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

from kubestrata.base.data import Object
from kubestrata.spec.declare.model import address_of

Fields = Mapping[str, Sequence[tuple[Sequence[str], Any]]]
"""For each address, the keys that lead to a field, and its value."""
WITHOUT_DRIFT = "manifest"
"""The file in which the post-renderer leaves the manifest as it was before any drift went into it."""
_Loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class Edits:
    fields: dict[str, list[tuple[Sequence[str], Any]]] = field(default_factory=dict, repr=False)
    takes_over: bool = False
    """Whether the release takes objects over from another owner."""
    by_hand: dict[str, tuple[Object, list[str]]] = field(default_factory=dict, repr=False)
    """For each address, the live object and the names of the fields that keep their drift."""
    absent: list[str] = field(default_factory=list)
    """The objects that were deleted by hand, and are not made again."""

    @property
    def keeps_drift(self) -> bool:
        return bool(self.by_hand or self.absent)


def post_renderer(folder: Path, namespace: str, edits: Edits) -> Path:
    """Writes the script into a private folder, since the values may be secret."""
    (values := folder / "edits").write_text(json.dumps(vars(edits)), encoding="utf-8")
    command = shlex.join([sys.executable, "-P", "-m", __name__, namespace, str(values)])
    (script := folder / "post-renderer").write_text(f"#!/bin/sh\nexec {command}\n", encoding="locale")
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

    return "".join(map(edit, _documents(manifest)))


def _with_drift(manifest: str, namespace: str, edits: Edits) -> str:
    from kubestrata.helm.manifests import objects_in
    from kubestrata.kube.fields import keeping

    def kept(body: Object) -> Iterator[Object]:
        addresses = {address_of(body), address_of(body | {"metadata": {"name": body["metadata"]["name"]}})}
        if addresses.isdisjoint(edits.absent):
            found = next((edits.by_hand[each] for each in addresses if each in edits.by_hand), None)
            yield keeping(body, *found) if found else body

    names = {address.rpartition("/")[2] for address in (*edits.by_hand, *edits.absent)}
    parts = [
        "---\n".join(f"{json.dumps(each)}\n" for body in objects_in(text, namespace, None) for each in kept(body))
        if not text.startswith("---") and any(name in text for name in names)
        else text
        for text in _documents(manifest)
    ]
    return "".join(parts)


def _documents(manifest: str) -> list[str]:
    """With the lines between them."""
    return re.split(r"^(---.*\n)", manifest, flags=re.MULTILINE)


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
    file = Path(sys.argv[2])
    wanted = Edits(**json.loads(file.read_bytes()))
    result = edited(sys.stdin.buffer.read().decode(), sys.argv[1], wanted.fields)
    if wanted.keeps_drift:
        file.with_name(WITHOUT_DRIFT).write_bytes(result.encode())
        result = _with_drift(result, sys.argv[1], wanted)
    sys.stdout.buffer.write(result.encode())
