"""The project's files that a cluster file points to."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kubestrata.base.errors import Fault, KeyPath, SpecError
from kubestrata.spec import reader, sops, traps
from kubestrata.spec.base import free
from kubestrata.spec.documents import is_file
from kubestrata.spec.strings import Scope
from kubestrata.spec.text import read_text

_PUBLIC_KEY = re.compile(r"(ssh|ecdsa|sk)-[-\w@.]+ [A-Za-z0-9+/]+=*( [^\r\n]*)?")


def missing_files(root: Path, key: KeyPath, files: Sequence[str]) -> Iterator[Fault]:
    for index, file in enumerate(files):
        if not is_file(root / file):
            yield Fault((*key, index), f"{file} is not a file. Paths start at the project's root.")


def read_mapping(root: Path, file: str, scope: Scope, *, helm: bool = True) -> dict[str, Any]:
    """A file of free-form values, with the substitutions made."""
    faults: list[Fault] = []
    document = reader.read(root, file)
    document = sops.with_references(document, 0, scope.sealed) if helm else document
    document = scope.substitute(document, faults, ansible=not helm)
    if isinstance(document.value, str) and document.value.startswith("$ANSIBLE_VAULT"):
        message = "is encrypted with Ansible Vault. Store its values with `kubestrata secret set`."
        faults.append(Fault((), message, file, document.line))
    elif not isinstance(document.value, dict):
        faults.append(Fault((), "must be a mapping of names to values.", file, document.line))
    if faults:
        raise SpecError(faults)
    scope.warnings.extend(traps.in_values(document, helm=helm))
    values: dict[str, Any] = free(document.plain())
    return values


def read_group_vars(root: Path, folder: str, scope: Scope) -> dict[str, dict[str, Any]]:
    """Reads a `group_vars` folder by Ansible's rules: a group's folder hides its file, and later file names win."""
    if not os.path.isdir(root / folder):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
        message = f"{folder} is not a folder. Paths start at the project's root."
        raise SpecError([Fault(("cluster", "kubespray", "group_vars"), message)])
    groups: dict[str, dict[str, Any]] = {}
    for path in sorted((root / folder).rglob("*")):
        first, *rest = parts = path.relative_to(root / folder).parts
        group = first if rest else path.stem
        hidden = any(part.startswith(".") or part.endswith("~") for part in parts)
        shadowed = not rest and (root / folder / group).is_dir()
        if path.is_file() and path.suffix in ("", ".yml", ".yaml", ".json") and not hidden and not shadowed:
            groups.setdefault(group, {}).update(read_mapping(root, str(Path(folder, *parts)), scope, helm=False))
    return groups


def read_public_keys(root: Path, entries: Sequence[str]) -> tuple[str, ...]:
    """Returns the SSH public keys from entries that are each either a key or a file of keys."""
    keys, faults = [], []
    for index, entry in enumerate(entries):
        lines = [entry.strip()]
        if not entry.startswith(("~", "/")) and is_file(root / entry):
            text = read_text(root, entry)
            lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
        if not lines or not all(map(_PUBLIC_KEY.fullmatch, lines)):
            message = "is neither an OpenSSH public key nor a file of them. Copy the .pub file into the project."
            faults.append(Fault(("cluster", "ssh", "public_keys", index), message))
        keys += lines
    if faults:
        raise SpecError(faults)
    return tuple(dict.fromkeys(keys))
