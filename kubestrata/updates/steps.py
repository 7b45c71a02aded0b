"""What happens at the moment of the engine's steps. Every write of ours is here, so no step means no write.

That is why a refresh, or an update of another target, changes nothing.
"""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kubestrata.apps.ownership import scope_objection
from kubestrata.apps.saved import FORGOTTEN, INTERRUPTED, PROVIDERS_RELEASE
from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError, KubestrataError, Refused
from kubestrata.base.state import name_of
from kubestrata.base.waiting import attempts
from kubestrata.changes import gate
from kubestrata.changes.changeset import ChangeSet
from kubestrata.changes.entry import Entry
from kubestrata.changes.objects import named
from kubestrata.drift.apps import repair
from kubestrata.helm.revisions import set_mark
from kubestrata.kube.fields import undone
from kubestrata.kube.live import DEFINITIONS, LiveObjects
from kubestrata.kube.writers import OBJECTS, PATCHES, REPAIR
from kubestrata.spec.declare.kinds import is_built_in
from kubestrata.spec.declare.model import CRD, address_of
from kubestrata.spec.strings import secret_keys
from kubestrata.updates.apps import AppsUpdate, work_out
from kubestrata.updates.releases import ReleaseSteps

_ACCESS_KINDS = ("Role", "RoleBinding", "ServiceAccount")
_HOLDERS = ("namespace/", f"{CRD.lower()}/")
_PATIENCE = 300


@dataclass
class Steps:
    update: AppsUpdate
    begun: set[str] = field(default_factory=set)
    """The addresses for which the engine has begun a step."""
    has_repaired: bool = False
    registered: Collection[str] = ()
    """The URNs of the declared resources, once the engine has answered for all of them."""
    _destruction: ChangeSet | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def _live(self) -> LiveObjects:
        return self.update.survey.live

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """The entries that stand for a resource."""
        return _by_resource(self.update.changes)

    @cached_property
    def to_repair(self) -> list[str]:
        """The addresses that the resource `repair` stands for."""
        changes = self.update.changes
        return sorted(
            {each.address for each in changes.repairs}.union(
                (each.address for each in changes.leftovers), self._unguarded(changes)
            )
        )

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
        body, changes = self.update.inputs.of(item)[0], self.update.changes
        if item.patch:
            self._put_back(changes, address, body)
        # The provider would print the server's answer as it is.
        is_untried = address not in self.entries or self.entries[address].unknown
        if secret_keys(item.body) and is_untried and self._live.served(body, insist=True):
            tried = changes.ground.trial.apply(body, PATCHES if item.patch else OBJECTS)
            if tried.rejection:
                raise KubestrataError(f"{changes.masker.message(tried.rejection)}.")

    def _put_back(self, changes: ChangeSet, address: str, body: Object) -> None:
        found = self._live.find(body) if address in changes.originals.records else None
        if found and (back := changes.originals.to_put_back(address, body, found)):
            self._write("PUT", self._live.path_of(found), undone(found, back), fieldManager=REPAIR)

    def before_release(self, address: str, *, is_create: bool) -> None:
        survey = self.update.survey
        if (
            is_create
            and address in survey.saved
            and address in survey.revisions
            and address not in survey.record.install_only
        ):
            raise Refused(
                f"{address} cannot be replaced, since deleting the old one would uninstall it. Run a plain `up`."
            )
        self.begun.add(address)
        ReleaseSteps(self.update.changes).apply(address)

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
        self._remove_leftovers(changes)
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

    def _remove_leftovers(self, changes: ChangeSet) -> None:
        """Custom objects go before the releases that may look after them, and what holds others goes last."""

        def turn(entry: Entry) -> tuple[bool, bool, bool]:
            is_custom = bool(entry.live and not is_built_in(entry.live))
            return not is_custom, bool(entry.live), entry.address.startswith(_HOLDERS)

        entries = sorted((each for each in changes.leftovers if each.address not in self.begun), key=turn)
        for entry in entries:
            if not entry.live:
                ReleaseSteps(changes).uninstall(entry.address)
            elif self._live.find(entry.live):
                only_this = {"preconditions": {"uid": entry.live["metadata"]["uid"]}, "propagationPolicy": "Background"}
                self._write("DELETE", self._live.path_of(entry.live), only_this)
        for _ in attempts(_PATIENCE, 0.1, longest=2):
            if not (entries := [each for each in entries if each.live and self._live.find(each.live)]):
                return
        raise KubestrataError(f"{entries[0].address} is still being deleted. See its finalizers, and run this again.")

    def _write(self, method: str, path: str, body: Object, **query: str) -> None:
        try:
            self._live.kube.request(method, path, body, **query)
        except ApiError as error:
            if error.status != 404:
                raise KubestrataError(self.update.changes.masker.message(str(error))) from None

    def before_delete(self, urn: str, outputs: Mapping[str, Any]) -> None:
        """Lets a deletion through if the gate has passed it, or does so now. For a release, this is the deletion."""
        address, is_preview = name_of(urn).removeprefix(FORGOTTEN), self.update.ctx.is_preview
        changes = self._of_a_destroy() if self._is_destroy(urn, address) else self.update.changes
        entry = (_by_resource(changes) if self._destruction else self.entries).get(address)
        if address.startswith("release/"):
            if entry and entry.action == "delete" and not is_preview:
                ReleaseSteps(changes).uninstall(address)
            elif address in self.update.survey.record.install_only and not is_preview:
                set_mark(self._live.kube, address, None)
        elif address.startswith("patch/"):
            if not is_preview:
                self._put_back(changes, address, named(dict(outputs)))
        elif entry and entry.action == "forget":
            raise Refused(_let_go_first(entry))
        elif "metadata" in outputs and (
            not entry or not entry.takes_away or (address.startswith(_HOLDERS) and not is_preview)
        ):
            self._judge_now(changes, address, named(dict(outputs)))

    def _judge_now(self, changes: ChangeSet, name: str, body: Object) -> None:
        """For a deletion that nothing announced, and for a holder, which may have gained content since."""
        if not (found := self._live.find(body)):
            return
        entry, survey = Entry(address_of(found), "delete", live=found), changes.ground.survey
        if "/" in name and not survey.ownership.may_rewrite(found):
            raise Refused(f"{name} is not this stack's any more. Run `kubestrata up` again, which leaves it as it is.")
        within = [found["metadata"]["name"]] if found["kind"] == "Namespace" else []
        passed = {each.address for each in changes.entries if each.takes_away}
        following = changes.cascade([*changes.entries, entry]).of([entry], within)
        entries = [entry, *(each for each in following if each.address not in passed)]
        if reasons := list(gate.refusals(entries, changes.ground.spec.apps, survey.declared.objects)):
            raise Refused(*reasons)

    def _is_destroy(self, urn: str, address: str) -> bool:
        """The engine does not tell a program that it is destroying, but only then does it delete what is declared."""
        if (
            address == INTERRUPTED
        ):  # an update deletes it too, but only after it has dealt with what the killed run made
            unsaved = (each for each in self.update.survey.adopted if each not in self.begun)
            return not self.update.ctx.is_preview and (any(unsaved) or (bool(self.to_repair) and not self.has_repaired))
        return self._destruction is not None or (urn in self.registered and address not in self.begun)

    def _of_a_destroy(self) -> ChangeSet:
        """Holds the whole destroy against the gate before its first deletion."""
        with self._lock:
            if not self._destruction:
                ctx, inputs = self.update.ctx, self.update.inputs
                changes = work_out(
                    ctx, LiveObjects(self._live.kube), inputs.owner, sandbox=inputs.sandbox, is_destroy=True
                ).changes
                staying = (each for each in _by_resource(changes).values() if each.action == "forget")
                if reasons := [
                    _let_go_first(each)
                    for each in staying
                    if each.address in ctx.saved and not each.address.startswith("release/")
                ]:
                    raise Refused(*reasons)
                if not ctx.is_preview:
                    self._remove_leftovers(changes)
                self._destruction = changes
            return self._destruction


def _by_resource(changes: ChangeSet) -> dict[str, Entry]:
    return {each.address: each for each in changes.entries if not each.release and not each.goes_with}


def _let_go_first(entry: Entry) -> str:
    return (
        f"plain `pulumi destroy` would delete {entry.address}. {entry.note} Run `kubestrata destroy`, which leaves it."
    )
