"""What happens just before the engine creates or updates a resource. We write only in its steps.

That is why a refresh, or an update of another target, changes nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kubestrata.apps.ownership import OWNER, scope_objection
from kubestrata.apps.saved import PROVIDERS_RELEASE
from kubestrata.base.data import Object
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.selection import WHOLE, Share
from kubestrata.base.waiting import attempts
from kubestrata.changes.changeset import ChangeSet
from kubestrata.changes.entry import Entry
from kubestrata.drift.apps import repair
from kubestrata.helm.revisions import latest_revision, set_mark
from kubestrata.kube.live import DEFINITIONS, LiveObjects
from kubestrata.kube.managers import disown
from kubestrata.kube.writers import OBJECTS, PATCHES
from kubestrata.spec.declare.kinds import is_built_in
from kubestrata.spec.declare.model import CRD, address_of
from kubestrata.spec.strings import secret_keys
from kubestrata.updates.apps import AppsUpdate
from kubestrata.updates.releases import ReleaseSteps
from kubestrata.updates.undoing import put_back, remove_leftovers

_ACCESS_KINDS = ("Role", "RoleBinding", "ServiceAccount")


@dataclass
class Steps:
    update: AppsUpdate
    share: Share = WHOLE
    begun: set[str] = field(default_factory=set)
    """The addresses for which the engine has begun a step."""
    has_repaired: bool = False

    @property
    def _live(self) -> LiveObjects:
        return self.update.survey.live

    @property
    def entries(self) -> dict[str, Entry]:
        return self.update.changes.by_resource

    @cached_property
    def to_repair(self) -> list[str]:
        """The addresses that the resource `repair` stands for."""
        changes = self.update.changes
        repaired = {each.address for each in changes.repairs}
        return sorted({*repaired, *(each.address for each in changes.leftovers), *self._unguarded(changes)})

    def before_create(self, address: str, body: Mapping[str, Any]) -> None:
        """Checks the owner again, since a release may have made the object in the meantime."""
        survey, item = self.update.survey, self.update.survey.declared.objects.get(address)
        if item and self._is_forced(address) and self._live.find(item.body):
            raise Refused(f"{address} cannot be replaced by force: the engine would apply it, and then delete it.")
        if item and item.patch:
            is_made_by_kubernetes = (item.kind, item.name) == ("ServiceAccount", "default")
            if not is_made_by_kubernetes and self._live.find(item.body) is None:
                raise Refused(
                    f"there is no {address_of(item.body)} to patch. Correct the name, or say `after` what it appears."
                )
        elif "name" in body.get("metadata", {}) and self._may_exist(address):
            wrong_scope = scope_objection(self._live, body, insist=True) if item else ""
            if objection := wrong_scope or survey.ownership.objection_now(self._live, body):
                raise Refused(objection)
        self.before_update(address)

    def _is_forced(self, address: str) -> bool:
        """Whether the engine creates what it has, as for `--replace`. It also does so once an API version has gone."""
        entry = self.entries.get(address)
        is_edit = not entry or (entry.action == "update" and all(each.field != "apiVersion" for each in entry.diff))
        return is_edit and address in self.update.survey.saved

    def _may_exist(self, address: str) -> bool:
        """False for an account, role or binding in a namespace that this update makes, with no release before it."""
        survey = self.update.survey
        item = survey.declared.objects.get(address)
        if not item or item.kind not in _ACCESS_KINDS or not is_built_in(item.body):
            return True
        is_new = item.namespace in self.update.changes.creations.new_namespaces
        return not is_new or not survey.declared.needs[address].isdisjoint(survey.declared.releases)

    def before_update(self, address: str) -> None:
        self.begun.add(address)
        if not (item := self.update.survey.declared.objects.get(address)):
            return
        changes = self.update.changes
        body = changes.objects.with_drift.get(address) or self.update.inputs.of(item)[0]
        if item.patch:
            put_back(changes, address, body)
        # The provider would print the server's answer as it is.
        is_untried = address not in self.entries or self.entries[address].unknown
        if secret_keys(item.body) and is_untried and self._live.served(body, insist=True):
            tried = changes.ground.trial.apply(body, PATCHES if item.patch else OBJECTS)
            if tried.rejection:
                raise KubestrataError(f"{changes.masker.message(tried.rejection)}.")

    def before_release(self, address: str, *, is_create: bool) -> None:
        survey = self.update.survey
        is_managed = address in survey.saved and address not in survey.record.install_only
        if is_create and is_managed and address in survey.revisions:
            raise Refused(
                f"{address} cannot be replaced, since deleting the old one would uninstall it. Run a plain `up`."
            )
        self.begun.add(address)
        ReleaseSteps(self.update.changes).apply(address)

    def let_go(self, address: str) -> None:
        """Takes our marks off what `apps.forget` names."""
        entry, survey = self.entries.get(address), self.update.survey
        if entry and entry.live:
            disown(self._live, entry.live, OWNER)
        last = latest_revision(self._live.kube, address) if address.startswith("release/") else None
        if last and survey.owns(address, last):
            set_mark(self._live.kube, address, None)

    def repair(self) -> None:
        update, changes = self.update, self.update.changes
        for finding in (each for each in changes.repairs if each.kind == CRD and each.field is None and each.release):
            for body in changes.releases.wanted[str(finding.release)].definitions:
                if body["metadata"]["name"] == finding.name:
                    self._live.kube.apply(f"{DEFINITIONS}/{finding.name}", body)
                    self._await_kind(body)
        if changes.repairs:
            self._live.forget_kinds()
            addresses = {each.address for each in changes.repairs}
            repair(update.observer, addresses, {each.release or each.address for each in changes.repairs})
        for address in self._unguarded(changes):
            ReleaseSteps(changes).mend_record(changes.releases.runs[address])
        remove_leftovers(changes, self.begun)
        self.has_repaired = True

    def _await_kind(self, definition: Object) -> None:
        path = f"{DEFINITIONS}/{definition['metadata']['name']}"
        for _ in attempts(30, 0.1):
            conditions = (self._live.kube.get(path) or {}).get("status", {}).get("conditions") or ()
            if any((each["type"], each["status"]) == ("Established", "True") for each in conditions):
                return

    def _unguarded(self, changes: ChangeSet) -> list[str]:
        """The releases that the provider may uninstall, with no hook of ours, and that must spare something."""
        saved, runs = self.update.ctx.saved, changes.releases.runs.items()
        sparing = (address for address, run in runs if run.entry.takes_away and run.contents.spared)
        return [address for address in sparing if address in saved and saved[address].type == PROVIDERS_RELEASE]
