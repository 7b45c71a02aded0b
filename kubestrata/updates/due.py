"""What the engine has to do in an update of the apps: nothing, or take a few resources, or all of them.

`tests/changes/test_short_way.py` holds the answer against the engine's own.
"""

from dataclasses import dataclass
from functools import cached_property

from kubestrata import __version__
from kubestrata.apps.saved import INTERRUPTED
from kubestrata.base.secrets import Secrets
from kubestrata.base.selection import Share
from kubestrata.updates.apps import AppsUpdate


def written_with(kubeconfig: str) -> str:
    return Secrets(__version__, {"kubeconfig": kubeconfig}).digest("kubeconfig")


@dataclass
class Due:
    update: AppsUpdate

    @cached_property
    def _is_current(self) -> bool:
        """Whether the engine has seen every resource since the last upgrade, new kubeconfig or killed run."""
        update, saved = self.update, self.update.ctx.saved
        is_whole = not saved.is_busy and INTERRUPTED not in saved
        return is_whole and update.recorded.written_with == written_with(update.survey.live.kube.kubeconfig)

    @cached_property
    def everything(self) -> set[str]:
        return {*self.update.survey.saved, *self.update.survey.declared.needs}

    @cached_property
    def stale(self) -> set[str]:
        """The addresses whose resources the engine would save anew, whether or not the cluster changes."""
        update = self.update
        if not self._is_current:
            return self.everything
        entries = {each.address for each in (*update.changes.entries, *update.changes.left_out) if not each.release}
        own = {address for address in self.everything if address in entries or not self._is_as_saved(address)}
        return own | self._with_the_leaving(own)

    def _with_the_leaving(self, addresses: set[str]) -> set[str]:
        """The engine deletes nothing that a resource which it leaves alone refers to."""
        leaving = addresses - self.update.survey.declared.needs.keys() | addresses & set(self.update.changes.finished)
        return self.update.ctx.saved.dependents(leaving) & self.everything

    def _is_as_saved(self, address: str) -> bool:
        update, survey, finished = self.update, self.update.survey, self.update.changes.finished
        resource, recorded = update.ctx.saved.get(address), update.recorded
        if address in finished:
            return not resource
        if not resource or address not in survey.declared.needs or resource.raw.keys() & {"initErrors", "taint"}:
            return False
        needs = {each for each in survey.declared.needs[address] if each in survey.declared.needs}
        if resource.needs & self.everything != needs.difference(finished):
            return False
        if address in update.next.objects:
            return address in recorded.objects and recorded.body(address) == update.next.body(address)
        if address not in update.next.releases:
            return address not in recorded.releases
        is_recorded = address in recorded.releases and address in recorded.definitions
        return is_recorded and recorded.releases[address] == update.changes.seen.revisions.get(address)

    @cached_property
    def skipped(self) -> frozenset[str]:
        """The addresses that the engine can leave alone, or has to."""
        changes, selection = self.update.changes, self.update.changes.ground.selection
        chosen = self.everything.intersection(changes.by_resource)
        out = {each.address for each in changes.left_out if not each.release} - chosen
        taken = chosen | {address for address in self.stale - out if selection.aims_at(address)}
        return frozenset(self.everything - taken - (self._with_the_leaving(taken) - out))

    def share(self, *, sparingly: bool = False) -> Share:
        """`sparingly` skips only what must be."""
        behind, changes = self.skipped & self.stale, self.update.changes
        taken = self.everything.intersection(changes.by_resource) if changes.ground.selection else ()
        return Share(behind if sparingly else self.skipped, behind, frozenset(taken))

    @property
    def needs_the_engine(self) -> bool:
        update, recorded = self.update, self.update.recorded
        is_recorded = (
            update.record == update.survey.record
            and (recorded.access, recorded.implicit) == (update.next.access, update.next.implicit)
            and self._is_current
        )
        if update.changes.entries or self.skipped != self.everything:
            return True
        return not is_recorded and not update.changes.ground.selection
