"""Reads a Helm catalog of Tofu's: `helm_default_values/` with its index, and `cluster_values/<cluster>.yaml`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kubestrata.base.data import Object
from kubestrata.base.errors import Fault, KubestrataError, SpecError
from kubestrata.importing.apps.templates import Template, read_template
from kubestrata.importing.draft import NotTaken
from kubestrata.spec import reader
from kubestrata.spec.apps import CatalogEntry
from kubestrata.spec.base import nearest
from kubestrata.spec.declare.values import merge, with_key
from kubestrata.spec.documents import is_file
from kubestrata.spec.text import read_text

DEFAULTS, INDEX, CLUSTERS = "helm_default_values", "_helm_charts", "cluster_values"
_SYNONYMS = {"repo": "repository", "url": "repository", "repo_url": "repository", "repository_url": "repository"}
_KEYS = ("repository", "chart", "version", "namespace", "timeout", "wait", "atomic")
_WITHOUT_EFFECT = ("create_namespace", "description", "max_history", "cleanup_on_fail")


@dataclass
class Choice:
    """A cluster's entry under `helm_release`."""

    enabled: bool
    settings: Object
    values: Object


@dataclass
class TofuCatalog:
    folder: Path
    entries: dict[str, Object] = field(default_factory=dict)
    """The charts of the index, with their settings renamed to the keys of kubestrata's catalog."""
    defaults: dict[str, Template] = field(default_factory=dict)
    choices: dict[str, Choice] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """The values outside `helm_release` in the cluster's file. They may be the values of template variables."""
    left: list[tuple[str, str]] = field(default_factory=list)


def _yaml(folder: Path, stem: str) -> Path | None:
    return next((path for suffix in ("yaml", "yml") if is_file(path := folder / f"{stem}.{suffix}")), None)


def find_catalog(places: Iterable[Path]) -> Path | None:
    """Returns the first folder that holds the catalog's index, looking in each place and its defaults folder."""
    return next((folder for place in places for folder in (place / DEFAULTS, place) if _yaml(folder, INDEX)), None)


def read_catalog(given: Path, cluster: str) -> TofuCatalog:
    """Reads the catalog. `given` is the index's folder, the parent of that folder, or the cluster's values file."""
    folder = find_catalog(given.absolute().parents[:3] if is_file(given) else [given])
    index = folder and _yaml(folder, INDEX)
    if not folder or not index:
        raise KubestrataError(f"{given} has no {DEFAULTS}/{INDEX}.yaml. Give --catalog the folder that holds that.")
    catalog = TofuCatalog(folder)
    listed = _mapping(index)
    if len(listed) == 1 and re.fullmatch(r"(helm_)?(chart|release)s?", top := next(iter(listed))):
        listed = _named(listed[top], index)
    for name, entry in listed.items():
        try:
            _add_chart(catalog, name, entry, index)
        except NotTaken as reason:
            catalog.left.append((f"{index}: {name}", str(reason)))
    places = [place / CLUSTERS for place in (folder.absolute().parent, folder)]
    own = given if is_file(given) and given.stem != INDEX else None
    if file := own or next(filter(None, (_yaml(place, cluster) for place in places)), None):
        _read_choices(catalog, file)
    elif others := sorted(path.stem for place in places for path in place.glob("*.y*ml")):
        why = f"has no {cluster}.yaml, only {', '.join(others)}. Give --catalog the one that is this cluster's."
        catalog.left.append((CLUSTERS, why))
    return catalog


def _mapping(file: Path) -> Object:
    """Reads a YAML template that holds a mapping. Numbers and booleans keep their spelling, as `Bare` values."""
    try:
        return read_template(read_text(Path(), str(file)), str(file)).data
    except NotTaken as reason:
        raise SpecError([Fault((), str(reason), str(file))]) from None


def _named(entries: Any, file: Path) -> Object:
    if isinstance(entries, list) and all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in entries
    ):
        return {each["name"]: {key: value for key, value in each.items() if key != "name"} for each in entries}
    if not isinstance(entries, dict | None):
        raise SpecError([Fault((), "must map the names of charts to their settings.", str(file))])
    return entries or {}


def _add_chart(catalog: TofuCatalog, name: str, entry: Any, index: Path) -> None:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,51}[a-z0-9])?", name) or name == "charts":
        raise NotTaken("cannot name a release in the catalog. Rename it.")
    settings = _settings(catalog, entry, f"{index}: {name}")
    if file := _yaml(catalog.folder, name) or _yaml(catalog.folder, _file_name(settings.get("chart", name))):
        catalog.defaults[name] = read_template(read_text(Path(), str(file)), str(file))
    catalog.entries[name] = {key: value for key, value in settings.items() if (key, value) != ("chart", name)}


def _file_name(chart: str) -> str:
    return chart.rpartition("/")[2]


def _settings(catalog: TofuCatalog, entry: Any, place: str) -> Object:
    if not isinstance(entry, dict):
        raise NotTaken("is not a mapping with repository, chart and version. Correct it.")
    settings = {}
    for key, value in entry.items():
        plain = re.sub(r"^(helm_)?(chart_(?!name$))?", "", key.lower().replace("-", "_"))
        ours = "chart" if plain == "chart_name" else _SYNONYMS.get(plain, plain)
        if value in (None, "") or ours in _WITHOUT_EFFECT:
            continue
        if ours in _KEYS:
            settings[ours] = value
        else:
            catalog.left.append(
                (f"{place}.{key}", f"is not read.{nearest(key, (*_KEYS, 'enable', 'overwrite_values'))}")
            )
    # Drop the settings that our catalog rejects, such as a version range. The state has the resolved value.
    for key, value in list(settings.items()):
        try:
            CatalogEntry.model_validate({key: value})
        except ValidationError as error:
            if not (isinstance(value, str) and "${var." in value):
                del settings[key]
                catalog.left.append((f"{place}.{key}", error.errors()[0]["msg"].removeprefix("Value error, ")))
    return {key: settings[key] for key in _KEYS if key in settings}


def _read_choices(catalog: TofuCatalog, file: Path) -> None:
    document = _mapping(file)
    section = next((key for key in ("helm_release", "helm_releases") if key in document), None)
    if section is None:
        catalog.left.append((str(file), "has no helm_release section, so it chooses no chart."))
    for name, entry in _named(document.pop(section or "", None), file).items():
        try:
            catalog.choices[name] = _choice(catalog, entry, f"{file}: {name}")
        except NotTaken as reason:
            catalog.left.append((f"{file}: {name}", str(reason)))
    for holder in (*(value for value in document.values() if isinstance(value, dict)), document):
        catalog.variables |= {key: value for key, value in holder.items() if isinstance(value, str)}


def _choice(catalog: TofuCatalog, entry: Any, place: str) -> Choice:
    if not isinstance(entry, dict):
        raise NotTaken("is not a mapping with enable and overwrite_values. Correct it.")
    rest = dict(entry)
    switch = str(rest.pop("enable", rest.pop("enabled", None))).lower()
    if switch not in ("true", "yes", "on", "false", "no", "off"):
        raise NotTaken("does not say enable: true or enable: false. Add one of them.")
    values = _overwrites(rest.pop("overwrite_values", None), f"{place}.overwrite_values")
    return Choice(switch in ("true", "yes", "on"), _settings(catalog, rest, place), values)


def _overwrites(given: Any, place: str) -> Object:
    """Reads `overwrite_values`: a mapping, YAML text, or input for Tofu's `set` (dotted keys, name/value pairs)."""
    values: Object = {}
    for part in given if isinstance(given, list) else [given or {}]:
        if isinstance(part, str):
            part = reader.parse(str(part), place).plain()
        if not isinstance(part, dict):
            raise NotTaken("its overwrite_values is not a mapping of values. Correct it.")
        if isinstance(given, list) and {"name", "value"} <= part.keys():
            part = {str(part["name"]): part["value"]}
        for key, value in part.items():
            try:
                values = merge(values, {key: value}) if isinstance(value, dict) else with_key(values, key, value)
            except ValueError as error:
                raise NotTaken(f"{key}, in its overwrite_values, {error}") from None
    return values
