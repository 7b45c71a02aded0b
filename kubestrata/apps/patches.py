"""Remembers what a patch overwrote, so that it can be put back when the patch stops naming it."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from kubestrata.base.data import Object
from kubestrata.base.state import Snapshot
from kubestrata.kube.fields import FieldDifference, declares, differences
from kubestrata.kube.writers import PATCHES

ORIGINALS = "originals"


@dataclass
class Originals:
    """For each patch, oldest first: the `fields` that an update was about to overwrite, and the `object` before it."""

    records: dict[str, list[Object]] = field(default_factory=dict)

    @classmethod
    def read(cls, saved: Snapshot) -> Self:
        return cls(json.loads(saved.outputs(ORIGINALS).get("input") or "{}"))

    def as_saved(self) -> str:
        return json.dumps(self.records, sort_keys=True)

    def remember(self, address: str, body: Object, last: Object | None, live: Object, known: Collection[str]) -> None:
        """Call this before `body` is applied in the place of `last`. `known` are the patches worth remembering."""
        drifted = {each.field for each in differences(last, live)} if last else set()
        overwritten = [each for each in differences(body, live) if not _is_patched(each) and each.field not in drifted]
        # A field that the patch adds needs no record, unless one from an earlier time would be taken for its own.
        if any(each.change == "changed" or address in self.records for each in overwritten):
            fields = {each.field for each in overwritten}
            metadata = {key: live["metadata"].get(key) for key in ("labels", "annotations")}
            earlier = (
                {**each, "fields": sorted(set(each["fields"]) - fields)} for each in self.records.get(address, ())
            )
            record = {"fields": sorted(fields), "object": live | {"metadata": metadata, "status": None}}
            self.records = {name: records for name, records in self.records.items() if name in known}
            self.records[address] = [*(each for each in earlier if each["fields"]), record]

    def to_put_back(self, address: str, body: Object, live: Object) -> list[FieldDifference]:
        """The fields that still have the patch's values, although its new `body` does not name them."""
        is_named, records = declares(body, live), self.records.get(address, [])
        # The oldest record answers for all else: it may be of an object that was only planned, with lists by number.
        later = {name for record in records[1:] for name in record["fields"]}
        return [
            each
            for record in records
            for each in differences(record["object"], live)
            if (each.field not in later if record is records[0] else each.field in record["fields"])
            if _is_patched(each) and not is_named(each.path)
        ]


def _is_patched(each: FieldDifference) -> bool:
    return any(writer.manager == PATCHES for writer in each.writers)
