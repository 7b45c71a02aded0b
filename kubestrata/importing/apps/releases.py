"""Fills `apps.releases`, `catalog/` and `vars` from the state's releases and Tofu's catalog."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubestrata.base.data import Object, leaves, map_leaves
from kubestrata.importing.apps.catalog import Choice, TofuCatalog
from kubestrata.importing.apps.helm import FoundRelease, local_chart
from kubestrata.importing.apps.placement import block_of
from kubestrata.importing.apps.templates import filled_in, variables_from, variables_in
from kubestrata.importing.draft import Draft, NotTaken
from kubestrata.importing.texts import Sensitive, Written, names_a_credential, written
from kubestrata.importing.writing import as_yaml
from kubestrata.spec import reader
from kubestrata.spec.apps import Release
from kubestrata.spec.base import free
from kubestrata.spec.declare.catalog import Catalog
from kubestrata.spec.declare.model import present
from kubestrata.spec.declare.values import merge
from kubestrata.spec.reader import Bare
from kubestrata.spec.strings import Scope

_INLINE_VALUES = 12
_INDEX = "catalog/charts.yaml"


@dataclass
class ReleaseImport:
    draft: Draft
    theirs: TofuCatalog | None
    entries: dict[str, Object] = field(default_factory=dict)
    """The catalog's entries after the import. Here and in `defaults`, the project's files win over imported ones."""
    defaults: dict[str, Object] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    placed: dict[str, Object] = field(default_factory=dict)

    def place(self, found: list[FoundRelease], *, from_state: bool) -> None:
        """Adds the releases to the draft. If the state has any, it alone decides which ones are installed."""
        self._settle_catalog()
        choices = self.theirs.choices if self.theirs else {}
        self._learn_variables(found, choices)
        titles: dict[str, list[str]] = {}
        for release in found:
            try:
                titles.setdefault(block_of(release.resource.address), []).append(title := self._add(release, choices))
                self.draft.taken.append(release.resource)
                self.placed[title]["after"] = release.resource.depends_on
            except NotTaken as reason:
                self.draft.left.append((release.resource.address, str(reason)))
        for entry in self.placed.values():
            entry |= present(after=[title for block in entry.pop("after") for title in titles.get(block, ())])
        used = {self._entry_of(release) for release in found}
        for name in (name for name in choices if name not in used):
            try:
                self._add_chosen(name, choices[name], from_state=from_state)
            except NotTaken as reason:
                self.draft.left.append((f"the catalog's {name}", str(reason)))
        self._finish()

    def _learn_variables(self, found: list[FoundRelease], choices: dict[str, Choice]) -> None:
        """Infers the templates' variables. The values that the releases were given win over the cluster file's."""
        # There are two passes, since a text with two variables reveals one only once the other is known.
        for stated in (self.theirs.variables if self.theirs else {}, {}):
            for release in found:
                name = self._entry_of(release) or ""
                template = merge(self.defaults.get(name, {}), choices[name].values if name in choices else {})
                learnt = variables_from(filled_in(template, self.variables), release.values)
                self.variables = dict(learnt) | self.variables
            self.variables = stated | self.variables

    def _settle_catalog(self) -> None:
        draft, ours = self.draft, Catalog(self.draft.root, Scope(self.draft.name, {}))
        self.entries = {
            name: each.plain() if isinstance(each.value, dict) else {} for name, each in ours.entries.items()
        }
        for path in sorted((draft.root / "catalog").glob("*.y*ml")):
            values = reader.read(draft.root, f"catalog/{path.name}").plain()
            if path.stem != "charts":
                self.defaults[path.stem] = values if isinstance(values, dict) else {}
        if not self.theirs:
            return
        draft.left += self.theirs.left
        entries = {name: self._located(entry) for name, entry in self.theirs.entries.items()}
        if not ours.file("charts") and entries:
            self.entries, draft.files[_INDEX] = entries, as_yaml(entries)
        for name, template in self.theirs.defaults.items():
            if name not in self.defaults:
                self.defaults[name], draft.files[f"catalog/{name}.yaml"] = template.data, template.text

    def _located(self, entry: Object) -> Object:
        """Returns the entry with a local chart's path made relative to the project's root."""
        chart, folder = entry.get("chart", ""), self.theirs.folder if self.theirs else Path()
        is_remote = not chart or "repository" in entry
        return entry if is_remote else entry | local_chart(Path(chart), self.draft.root, folder.absolute().parent)

    def _entry_of(self, release: FoundRelease) -> str | None:
        key = re.search(r'\["([^"]+)"\]$', release.resource.address)
        names = (release.name, key[1] if key else "", release.chart)
        return next((name for name in names if name in self.entries), None)

    def _add(self, release: FoundRelease, choices: dict[str, Choice]) -> str:
        name = self._entry_of(release)
        base = self.entries[name] if name else {}
        defaults = self.defaults.get(name or "", {})
        chosen = choices[name].values if name in choices else {}
        # A release cannot unset a key of the catalog's defaults, so one that lacks such a key cannot use them.
        if not self._is_usable([base, defaults], release.values, defaults):
            why = "was not installed with these defaults, or their variables are unknown. It has its own values now."
            self.draft.left.append((f"the catalog's {name}, for {release.resource.address}", why))
            name, base, defaults = None, {}, {}
        wanted = self._source(release, base) | {"namespace": release.namespace} | release.settings
        for key in ("timeout", "wait", "atomic", "hooks"):
            if key in base:
                wanted.setdefault(key, Release.model_fields[key].default)
        title = next(
            title
            for title in _titles(release)
            if title not in self.placed and (name or title not in self.entries.keys() | self.defaults.keys())
        )
        known = {"chart": name or title} | free(filled_in(base, self.variables))
        entry = present(catalog=name != title and name, name=title != release.name and release.name)
        entry |= written({key: value for key, value in wanted.items() if known.get(key) != value}, self.draft, title)
        overlay = self._overlay(release.values, filled_in(defaults, self.variables), chosen)
        self.placed[title] = entry | self._valued(title, written(overlay, self.draft, title))
        return title

    def _is_usable(self, templates: Any, values: Object, defaults: Any) -> bool:
        def within(part: Any, whole: Any) -> bool:
            both = isinstance(part, dict) and isinstance(whole, dict)
            return not both or all(key in whole and within(item, whole[key]) for key, item in part.items())

        is_known = all(name in self.variables for name in variables_in(templates))
        return is_known and within(defaults, values)

    def _source(self, release: FoundRelease, base: Object) -> Object:
        if release.source:
            return release.source
        if "repository" in base or str(base.get("chart")).startswith(("oci://", ".")):
            return {} if str(base.get("chart")).startswith(".") else present(version=release.resource.values["version"])
        raise NotTaken(
            f"its chart {release.resource.values['chart']} is in no repository that the state names, nor in a folder "
            "beside the state or in this one. Import from its root module's folder, or declare it by hand."
        )

    def _overlay(self, values: Object, defaults: Object, chosen: Object) -> Object:
        """Returns the values that differ from the defaults, keeping the variables that the cluster's file used."""
        overlay = {}
        for key, value in values.items():
            default, template = defaults.get(key), chosen.get(key)
            if isinstance(value, dict) and isinstance(default, dict):
                if inner := self._overlay(value, default, template if isinstance(template, dict) else {}):
                    overlay[key] = inner
            elif key not in defaults or not _is_same(free(default, key), value):
                overlay[key] = self._with_variables(value, template, key)
        return overlay

    def _with_variables(self, value: Any, template: Any, key: str) -> Any:
        if isinstance(value, dict) and isinstance(template, dict):
            return {name: self._with_variables(item, template.get(name), name) for name, item in value.items()}
        has_secret = any(isinstance(leaf, Sensitive) for _, leaf in leaves(value))
        fits = variables_in(template) and _is_same(free(filled_in(template, self.variables), key), value)
        return _verbatim(template) if fits and not has_secret else value

    def _valued(self, title: str, values: Object) -> Object:
        if sum(1 for _ in leaves(values)) <= _INLINE_VALUES:
            return present(values=values)
        file = f"values/{self.draft.name}/{title}.yaml"
        self.draft.files[file] = as_yaml(values)
        self.defaults[file] = values  # so that `_finish` finds the variables in it
        return {"values_files": [file]}

    def _add_chosen(self, name: str, choice: Choice, *, from_state: bool) -> None:
        theirs = self.theirs.entries if self.theirs else {}
        if name not in theirs and choice.enabled:
            raise NotTaken("is enabled, but was not read from the catalog's index. Declare it by hand.")
        if not choice.enabled:
            self.placed |= {name: {"enabled": False}} if name in self.entries and name not in self.placed else {}
            return
        if from_state:
            raise NotTaken("is enabled, but no release of the state stands for it. Add it after the move.")
        wanted = {"namespace": "default"} | self._located(theirs[name]) | self._located(choice.settings)
        if "version" not in wanted and not wanted.get("chart", "").startswith("."):
            raise NotTaken("has no exact version. Give --tfstate too, or pin it in the catalog.")
        their_defaults = self.theirs.defaults.get(name) if self.theirs else None
        if self.defaults.get(name, {}) != (their_defaults.data if their_defaults else {}):
            raise NotTaken(f"has other default values than the project's catalog/{name}.yaml. Declare it by hand.")
        base = self.entries.get(name, {})
        entry = {key: value for key, value in wanted.items() if base.get(key) != value}
        self.placed[name] = entry | self._valued(name, written(_verbatim(choice.values), self.draft, name))

    def _finish(self) -> None:
        draft = self.draft
        enabled = {title: entry for title, entry in self.placed.items() if entry.get("enabled", True)}
        names = [entry.get("catalog", title) for title, entry in enabled.items()]
        files = [file for entry in enabled.values() for file in entry.get("values_files", ())]
        templates = [enabled, [[self.entries.get(name), self.defaults.get(name)] for name in (*names, *files)]]
        for name in dict.fromkeys(variables_in(templates)):
            if name in self.variables:
                value = self.variables[name]
                draft.vars[name] = value if isinstance(value, Bare) else written(value, draft, "var", (name,))
            elif names_a_credential(name):
                draft.vars[name] = draft.secret(name, None)
            else:
                draft.vars[name] = ""
                draft.left.append((f"the variable {name}", "has its value in none of the files. Write it under vars."))
        draft.apps |= present(releases=dict(sorted(self.placed.items())))


def _titles(release: FoundRelease) -> Iterator[str]:
    yield from (release.name, f"{release.name}-{release.namespace}"[:60].rstrip("-"))
    yield from (f"{release.name}-{number}" for number in range(2, 2**31))


def _is_same(one: Any, other: Any) -> bool:
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _verbatim(data: Any) -> Any:
    """Marks a template's texts with `${` as `Written`, so that their substitutions are not escaped later."""
    return map_leaves(data, lambda _, value: Written(value) if isinstance(value, str) and "${" in value else value)
