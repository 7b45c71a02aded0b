"""Writes a draft's files, in YAML that reads back as it was."""

import re
from pathlib import Path
from typing import Any

import yaml

from kubestrata.base.errors import KubestrataError
from kubestrata.importing.draft import Draft
from kubestrata.spec.declare.model import present
from kubestrata.spec.reader import TAG, Bare
from kubestrata.spec.scaffold import SCHEMA, write_project

_FLOW_WIDTH = 72
# Some YAML dialects read these as numbers or booleans, so they are quoted.
_TRAP = re.compile(r"[yn]|[-+]?(0[xob][\da-f_]+|[\d_]*\.?[\d_]+\.?(e[-+]?\d+)?)", re.IGNORECASE)
_HEADING = f"# yaml-language-server: $schema=../{SCHEMA}\n"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, text: str) -> yaml.Node:
        if isinstance(text, Bare):
            return self.represent_scalar(self.resolve(yaml.ScalarNode, text, (True, False)), str(text))  # type: ignore[no-untyped-call]
        escaped = re.search("[\x85\u2028\u2029]", text) or _TRAP.fullmatch(text)
        return self.represent_scalar(f"{TAG}str", str(text), '"' if escaped else "|" if "\n" in text else None)

    def mapping(self, data: dict[Any, Any]) -> yaml.Node:
        return self.represent_mapping(f"{TAG}map", list(data.items()), _fits_a_line(data))

    def sequence(self, data: list[Any]) -> yaml.Node:
        return self.represent_sequence(f"{TAG}seq", data, _fits_a_line(data))


for _kind, _method in ((str, _Dumper.text), (dict, _Dumper.mapping), (list, _Dumper.sequence)):
    _Dumper.add_representer(_kind, _method)  # type: ignore[arg-type]
    _Dumper.add_multi_representer(_kind, _method)  # type: ignore[arg-type]
_Dumper.add_representer(tuple, _Dumper.sequence)  # type: ignore[arg-type]


def _fits_a_line(data: Any) -> bool:
    def plain(item: Any) -> bool:
        return not item or not isinstance(item, dict | list | tuple)

    items = data.values() if isinstance(data, dict) else data
    is_flat = all(plain(item) or (isinstance(item, list) and all(map(plain, item))) for item in items)
    return is_flat and len(text := repr(data)) <= _FLOW_WIDTH + text.count("'") and "\\n" not in text


def as_yaml(mapping: dict[str, Any]) -> str:
    dumper = _Dumper(None)  # type: ignore[arg-type]
    root = dumper.represent_mapping(f"{TAG}map", list(mapping.items()), False)
    return str(yaml.serialize(root, Dumper=_Dumper, allow_unicode=True, width=2**20))


def cluster_file(draft: Draft) -> str:
    return f"clusters/{draft.name}.yaml"


def write_draft(draft: Draft) -> list[str]:
    """Returns the files that are new. If one is there with other content, nothing is written."""
    sections = {"format": 1} | present(vars=draft.vars, cluster=draft.cluster, apps=draft.apps)
    text = _HEADING + "\n".join(as_yaml({name: section}) for name, section in sections.items())
    files = draft.files | {cluster_file(draft): text}
    paths: dict[str, Path] = {name: draft.root / name for name in files}
    taken = {name for name, path in paths.items() if path.exists() or path.is_symlink()}
    if others := sorted(n for n in taken if not paths[n].is_file() or paths[n].read_bytes() != files[n].encode()):
        raise KubestrataError(
            f"the project has {', '.join(others)} already, so nothing was written. Move that away, or use another name."
        )
    is_project = (draft.root / "Pulumi.yaml").exists()
    scaffold = [] if is_project else write_project(draft.root, starter=None)
    new = [name for name in files if name not in taken]
    for name in new:
        paths[name].parent.mkdir(parents=True, exist_ok=True)
        with paths[name].open("xb") as stream:
            stream.write(files[name].encode())
    return [*scaffold, *new]
