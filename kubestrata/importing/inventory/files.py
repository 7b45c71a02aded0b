"""Reads an inventory with Ansible's INI and YAML plugins alone, and evaluates no template.

Ansible takes its settings from the working directory and the environment as it is imported, so this module runs in
a process of its own: `python -m kubestrata.importing.inventory.files PATH` prints a `Listing`.
"""

import contextlib
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ansible._internal._datatag._tags import TrustedAsTemplate
from ansible.inventory.data import InventoryData
from ansible.inventory.helpers import sort_groups
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import EncryptedString, is_encrypted
from ansible.plugins.inventory import ini, yaml

from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.importing.inventory.listing import OLD_NAMES, VAULTED, Listed, Listing
from kubestrata.spec import reader
from kubestrata.spec.cluster import MAX_NODES
from kubestrata.spec.text import read_text

MAX_HOSTS = 4 * MAX_NODES
_NO_SOURCE = re.compile(
    r"\..*|(host|group)_vars|\w*_plugins|artifacts|credentials|patches|.*(~|\.(bak|orig|cfg|md|py[co]|retry|creds|gpg))"
)
_STARTS_AS_YAML = re.compile(r"---|[%{]|[^\s=\[]+\s*:(\s|$)")
_OF_AN_INVENTORY = re.compile(r"^(\[|#!|\$ANSIBLE_VAULT)|:(\s|$)|\s\w+=|\":")
_STRUCTURE = re.compile(r"\[[-\w]+(:children)?\]|kube[-_]\w+|calico[-_]rr")


class _Limited:
    """Counts a host range before Ansible expands it."""

    inventory: InventoryData

    def _expand_hostpattern(self, pattern: str) -> Any:
        size = 1
        for first, last in re.findall(r"\[([^\]:]*):([^\]:]*)", str(pattern)):
            size *= abs(int(last) - int(first or 0)) + 1 if f"{first}{last}".isdecimal() else 52
        if size + len(self.inventory.hosts) > MAX_HOSTS:
            raise KubestrataError(f"it has more than {MAX_HOSTS:,} hosts")
        return super()._expand_hostpattern(pattern)  # type: ignore[misc]


class _Ini(_Limited, ini.InventoryModule):  # type: ignore[misc]
    line = 0

    def _parse(self, lines: list[str]) -> None:
        try:
            super()._parse(lines)
        finally:
            self.line = self._origin.line_num


class _Yaml(_Limited, yaml.InventoryModule):  # type: ignore[misc]
    line = 0

    def set_options(self) -> None:
        """Does nothing. The plugin's only option lists file extensions, and here the content decides the format."""


class _Loader(DataLoader):  # type: ignore[misc]
    """Also reads files that were saved on Windows, and applies the limits that hold for all of kubestrata's files."""

    def __init__(self) -> None:
        super().__init__()
        self.left: dict[str, str] = {}

    def _get_file_contents(self, file_name: str) -> tuple[bytes, bool]:
        return read_text(Path(), file_name).encode(), True

    def load_from_file(self, file_name: str, **options: Any) -> Any:
        text = read_text(Path(), file_name)
        try:
            reader.parse(text, file_name)
        except SpecError as error:
            # Tags and repeated keys are let through: Ansible accepts both, and the cluster was installed that way.
            repeated = [fault for fault in error.faults if "is already set" in fault.message]
            if others := [f for f in error.faults if f not in repeated and not f.message.startswith("the tag ")]:
                raise SpecError(others) from None
            for fault in repeated:
                why = f"line {fault.line} of {file_name} sets it again, and Ansible takes the later value"
                self.left[f"the earlier value of {fault.key[-1]}"] = why
        return self.load(TrustedAsTemplate().tag(text), file_name, show_content=False)


def read_listing(path: Path) -> Listing:
    loader = _Loader()
    sources = list(_sources(path, loader)) if path.is_dir() else [path]
    if path.is_dir():
        sources = _as_kubespray_picks([file for file in sources if not _is_stray(file, loader)], loader)
    data = _parsed(sources, loader, strict=not path.is_dir())
    _add_derived_groups(data)
    base = path if path.is_dir() else path.parent
    groups = {}
    for group in sort_groups(data.groups.values()):
        above = [each.name for each in group.get_ancestors()]
        files = _variable_files(base / "group_vars", group.name, loader)
        hosts = [str(host.name) for host in group.get_hosts()]
        groups[str(group.name)] = Listed(_plain(group.vars), files, sorted(map(str, above)), hosts)
    entries = {}
    for name, host in data.hosts.items():
        own = {key: value for key, value in host.vars.items() if key not in ("inventory_file", "inventory_dir")}
        inside = [str(group.name) for group in sort_groups(host.get_groups())]
        entries[str(name)] = Listed(_plain(own), _variable_files(base / "host_vars", name, loader), inside, [])
    for kind, known in (("group", groups), ("host", entries)):
        for unused in sorted((base / f"{kind}_vars").glob("[!.]*")):
            if unused.name not in known and unused.stem not in known:
                loader.left[str(unused)] = f"the inventory has no such {kind}"
    _leave_what_ansible_may_have_read(base, loader)
    return Listing(entries, groups, list(loader.left.items()))


def _sources(folder: Path, loader: _Loader) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _NO_SOURCE.fullmatch(path.name):
            continue
        if (path / "group_vars").is_dir() or (path / "host_vars").is_dir():
            loader.left[str(path)] = "it is an inventory of its own. To import that one, name it"
        elif path.is_dir() and not path.is_symlink():
            yield from _sources(path, loader)
        elif path.is_file():
            yield path


def _as_kubespray_picks(sources: list[Path], loader: _Loader) -> list[Path]:
    """kubespray's ansible.cfg passes over a folder's .ini files. They count here unless another file has a cluster."""
    others = [file for file in sources if file.suffix != ".ini"]
    if others != sources:
        data = _parsed(others, loader, strict=False)
        _add_derived_groups(data)
        if data.groups["kube_control_plane"].get_hosts():
            why = "kubespray reads no .ini file in a folder. If this one installed the cluster, name it"
            loader.left |= {str(file): why for file in sources if file not in others}
            return others
    return sources


def _leave_what_ansible_may_have_read(base: Path, loader: _Loader) -> None:
    """Names the variables and settings that count or not by where Ansible ran, which the files do not tell."""
    for folder in (base, *base.parents[:2]):
        has_playbook = folder != base and any(folder.glob("*.y*ml"))
        for other in (folder / kind for kind in ("group_vars", "host_vars") if has_playbook):
            if other.is_dir():
                why = "it is not beside the inventory. If the playbook that ran is beside it, add its variables"
                loader.left[str(other)] = why
        with contextlib.suppress(KubestrataError, OSError):
            if any(re.fullmatch(r"hash_behaviour\s*[=:]\s*merge", line) for line in _lines(folder / "ansible.cfg")):
                why = "here a mapping replaces one of lower precedence. Write out whole those that were merged"
                loader.left[f"hash_behaviour in {folder / 'ansible.cfg'}"] = why


def _lines(file: Path) -> list[str]:
    lines = read_text(Path(), str(file)).splitlines()
    return [text for line in lines if (text := line.strip()) and (text.startswith("#!") or text[0] not in "#;")]


def _is_stray(file: Path, loader: _Loader) -> bool:
    try:
        lines = _lines(file)
    except KubestrataError:
        return False
    # kubespray's own inventory.ini, left beside the real file, would put every control-plane node in etcd.
    if file.name == "inventory.ini" and all(map(_STRUCTURE.fullmatch, lines)):
        loader.left[str(file)] = "it names no host"
    # Ansible would read a password file as a list of hosts, and the password would be shown as a host's name.
    elif not any(map(_OF_AN_INVENTORY.search, lines)):
        loader.left[str(file)] = "it names no group and no variable"
    return str(file) in loader.left


def _parsed(sources: list[Path], loader: _Loader, *, strict: bool) -> InventoryData:
    """Parses the files. Unless `strict`, an unreadable one is skipped, as Ansible does, and no part of it is kept."""
    data = InventoryData()
    good: list[Path] = []
    for file in sources:
        try:
            _parse(data, file, loader)
            good.append(file)
        except KubestrataError as error:
            if strict:
                raise
            loader.left[str(file)] = str(error)
            data = _parsed(good, loader, strict=True)
    data.reconcile_inventory()
    return data


def _parse(data: InventoryData, file: Path, loader: _Loader) -> None:
    plugin: _Ini | _Yaml = _Ini()
    try:
        first = next(iter(_lines(file)), "")
        if first.startswith("#!"):
            raise KubestrataError(
                "it is a script, and nothing is run. Import the output of `ansible-inventory -y --list`"
            )
        if is_encrypted(first):
            raise KubestrataError("it is encrypted. Import a copy made with `ansible-vault decrypt --output`")
        plugin = _Yaml() if _STARTS_AS_YAML.match(first) else plugin
        skipped: list[str] = []
        plugin.display = SimpleNamespace(warning=skipped.append, vvv=str)
        plugin.parse(data, loader, str(file))
        if skipped:
            loader.left[f"part of {file}"] = f"Ansible passes over it. {'. '.join(skipped[:5])}"
    except Exception as error:
        raise _unreadable(error, file, plugin.line) from None


def _unreadable(error: BaseException, file: Path, line: int = 0) -> KubestrataError:
    while not isinstance(error, KubestrataError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, SpecError):
        return error
    said = error.strerror if isinstance(error, OSError) else str(error)
    if not isinstance(error, KubestrataError):
        # Ansible quotes the line, which may hold a password.
        said = re.split(r",? got:| definition '|\n", said or type(error).__name__)[0]
    return KubestrataError(f"{file}{f':{line}' if line else ''}: cannot be read: {str(said).rstrip('.')}.")


def _add_derived_groups(data: InventoryData) -> None:
    """Adds the groups that kubespray derives from the others when a run starts."""
    derived = [*((new, old) for old, new in OLD_NAMES.items() if new != "k8s_cluster")]
    derived += [("k8s_cluster", source) for source in ("kube_control_plane", "kube_node", "calico_rr")]
    for group, source in derived:
        data.add_group(group)
        for host in data.groups[source].get_hosts() if source in data.groups else ():
            if data.groups[group] not in host.get_groups():
                data.add_child(group, host.name)
    data.add_group("etcd")
    data.reconcile_inventory()


def _variable_files(folder: Path, name: str, loader: _Loader) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for file in loader.find_vars_files(str(folder), name) if folder.is_dir() and "/" not in name else ():
        try:
            if is_encrypted(loader._get_file_contents(file)[0]):
                loader.left[file] = "ansible-vault encrypts it. Add the variables in it to the cluster file, as secrets"
                continue
            found = loader.load_from_file(file) or {}
            if not isinstance(found, Mapping):
                raise KubestrataError("it must be a mapping of names to values")
            values |= _plain(found)
        except Exception as error:
            raise _unreadable(error, Path(file)) from None
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, EncryptedString):
        return VAULTED
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    if isinstance(value, str) and re.search(r"\{[{%#]", value) and not TrustedAsTemplate.is_tagged_on(value):
        return re.sub(r"\{(?=[{%#])", "{{ '{' }}", value)  # escapes text tagged !unsafe
    if isinstance(value, bool) or value is None:
        return value
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) and math.isfinite(value) else "".join(str(value))


if __name__ == "__main__":
    try:
        print(json.dumps(asdict(read_listing(Path(sys.argv[1])))))
    except (KubestrataError, OSError) as failure:
        print(json.dumps({"error": str(failure)}))
