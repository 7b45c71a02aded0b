"""What happens just before each of the engine's deletions in the apps stack."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from kubestrata.apps.saved import FORGOTTEN, INTERRUPTED
from kubestrata.base.data import Object
from kubestrata.base.errors import Refused
from kubestrata.changes import gate
from kubestrata.changes.changeset import ChangeSet
from kubestrata.changes.entry import Entry
from kubestrata.changes.objects import named
from kubestrata.helm.revisions import set_mark
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.model import address_of
from kubestrata.updates.apps import work_out
from kubestrata.updates.releases import ReleaseSteps
from kubestrata.updates.steps import Steps
from kubestrata.updates.undoing import put_back, remove_leftovers


@dataclass
class Deletions:
    steps: Steps
    registered: Collection[str] = ()
    """The URNs of the declared resources, once the engine has answered for all of them."""
    _destruction: ChangeSet | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def before(self, name: str, urn: str, outputs: Mapping[str, Any]) -> None:
        """Lets a deletion through if the gate has passed it, or does so now. For a release, this is the deletion."""
        update, address = self.steps.update, name.removeprefix(FORGOTTEN)
        changes = self._of_a_destroy() if self._is_destroy(urn, address) else update.changes
        entry, is_preview = changes.by_resource.get(address), update.ctx.is_preview
        if name in self.steps.share.skipped:
            raise Refused(f"{name} was to be left alone, and the engine would delete it. Run `up` without options.")
        if address.startswith("release/"):
            if entry and entry.action == "delete" and not is_preview:
                ReleaseSteps(changes).uninstall(address)
            elif address in update.survey.record.install_only and not is_preview:
                set_mark(update.survey.live.kube, address, None)
            elif update.survey.apps.forgets(name) and not is_preview:
                self.steps.let_go(name)
        elif address.startswith("patch/") and not (entry and entry.action == "forget"):
            if not is_preview and name == address:
                put_back(changes, address, named(dict(outputs)))
        elif entry and entry.action == "forget":
            raise Refused(_let_go_first(entry))
        elif "metadata" in outputs:
            # A holder may have gained content since the change set was made.
            is_passed = entry and entry.takes_away and (is_preview or not address.startswith(gate.HOLDERS))
            if not is_passed:
                _judge(changes, address, named(dict(outputs)))

    def _is_destroy(self, urn: str, address: str) -> bool:
        """The engine does not tell a program that it is destroying, but only then does it delete what is declared."""
        steps = self.steps
        if address != INTERRUPTED:
            return self._destruction is not None or (urn in self.registered and address not in steps.begun)
        # An update deletes that mark too, but only after it has dealt with what the killed run made.
        is_dealt_with = steps.begun.issuperset(steps.update.survey.adopted) and (
            steps.has_repaired or not steps.to_repair
        )
        return not is_dealt_with and not steps.update.ctx.is_preview

    def _of_a_destroy(self) -> ChangeSet:
        """Holds the whole destroy against the gate before its first deletion."""
        with self._lock:
            if not self._destruction:
                ctx, inputs = self.steps.update.ctx, self.steps.update.inputs
                live = LiveObjects(self.steps.update.survey.live.kube)
                changes = work_out(ctx, live, inputs.owner, sandbox=inputs.sandbox, is_destroy=True).changes
                objects = (each for name, each in changes.by_resource.items() if not name.startswith("release/"))
                if staying := [each for each in objects if each.action == "forget" and each.address in ctx.saved]:
                    raise Refused(*map(_let_go_first, staying))
                if not ctx.is_preview:
                    remove_leftovers(changes, self.steps.begun)
                self._destruction = changes
            return self._destruction


def _judge(changes: ChangeSet, name: str, body: Object) -> None:
    if not (found := changes.ground.live.find(body)):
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


def _let_go_first(entry: Entry) -> str:
    return (
        f"plain `pulumi destroy` would delete {entry.address}. {entry.note} Run `kubestrata destroy`, which leaves it."
    )
