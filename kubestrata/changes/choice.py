"""Which entries `--target` and `--keep-drift` choose, with those that they cannot do without."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from kubestrata.apps.ownership import release_of
from kubestrata.base.data import reachable
from kubestrata.base.state import Snapshot
from kubestrata.changes import gate
from kubestrata.changes.entry import Entry, Ground
from kubestrata.changes.releases import ReleaseChanges
from kubestrata.drift.applied import Applied
from kubestrata.spec.declare.model import address_of
from kubestrata.spec.strings import secret_keys


@dataclass
class Chooser:
    ground: Ground
    saved: Snapshot
    releases: ReleaseChanges
    recorded: Applied
    entries: list[Entry]

    def chosen(self, taken: Collection[str]) -> set[Entry]:
        """Helm changes a release as a whole. Of a release for which it does not run, each repair stands alone."""
        selection = self.ground.selection
        aimed_at = [each for each in self.entries if selection.aims_at(each.address, each.release)]
        wanted = {each for each in aimed_at if not selection.keep_drift or self._is_edited(each.resource)}
        repairs = {each for each in wanted if each.release and each.release not in self.releases.runs}
        resources = reachable([*taken, *(each.resource for each in wanted - repairs)], self._comes_with)
        return repairs | {each for each in self.entries if each.resource in resources}

    def _is_edited(self, address: str) -> bool:
        declared, recorded = self.ground.survey.declared, self.recorded
        if item := declared.objects.get(address):
            return address not in recorded.objects or recorded.body(address) != self.ground.inputs.of(item)[0]
        if not (wanted := self.releases.wanted.get(address)):
            return True
        secrets = set(map(self.ground.secrets.require, secret_keys(wanted.release.values)))
        return wanted.is_edited or not secrets.issubset(recorded.secret_values or ())

    @cached_property
    def _own(self) -> dict[str, Entry]:
        return {each.address: each for each in self.entries if not each.release}

    def _comes_with(self, address: str) -> Iterator[str]:
        survey, entry = self.ground.survey, self._own.get(address)
        for other in survey.declared.needs.get(address, ()):
            is_missing = other in self._own and self._own[other].action == "create" and other.startswith(gate.HOLDERS)
            yield from [other] if is_missing or other not in survey.saved else ()
        if entry and address in survey.leaving:  # the engine deletes nothing that the rest of its state refers to
            yield from self.saved.dependents([address])
        yield from self._partners[address]

    @cached_property
    def _partners(self) -> dict[str, set[str]]:
        """An object that moves from one owner to another does so in one update."""
        partners = defaultdict(set)
        for address, run in self.releases.runs.items():
            for found in run.contents.taken_over:
                other = release_of(found) or address_of(found)
                partners[address].add(other)
                partners[other].add(address)
        return partners
