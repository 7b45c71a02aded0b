"""The project's `catalog/`: chart sources in `charts.yaml`, and default values in a file per chart."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kubestrata.base.data import Object
from kubestrata.base.errors import Fault, SpecError
from kubestrata.spec import documents, reader
from kubestrata.spec.apps import CatalogEntry
from kubestrata.spec.files import read_mapping
from kubestrata.spec.strings import Scope

_INDEX = "charts"


@dataclass
class Catalog:
    root: Path
    scope: Scope

    def file(self, name: str) -> str | None:
        files = [
            file for suffix in ("yaml", "yml") if documents.is_file(self.root / (file := f"catalog/{name}.{suffix}"))
        ]
        if len(files) > 1:
            raise SpecError([Fault((), f"has a twin, {files[1]}. Keep one of the two.", files[0])])
        return files[0] if files else None

    @cached_property
    def entries(self) -> dict[str, reader.Located]:
        if not (file := self.file(_INDEX)):
            return {}
        document = reader.read(self.root, file)
        if not isinstance(document.value, dict):
            raise SpecError([Fault((), "must be a mapping of names to charts.", file, document.line)])
        return document.value

    def entry(self, name: str) -> CatalogEntry:
        """Validates an entry only when a cluster uses it, since it may name variables that other clusters lack."""
        if name not in self.entries:
            return CatalogEntry()
        faults: list[Fault] = []
        node = self.scope.substitute(self.entries[name], faults, (name,))
        entry = documents.validate(CatalogEntry.model_validate, node, faults, (name,))
        if faults or entry is None:
            raise SpecError(faults)
        return entry

    def values(self, name: str) -> Object:
        file = self.file(name) if name != _INDEX else None
        return read_mapping(self.root, file, self.scope) if file else {}
