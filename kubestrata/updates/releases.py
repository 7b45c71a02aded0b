"""Has Helm carry out what the change set holds for a release."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubestrata.apps.ownership import OWNER
from kubestrata.base.data import Object, listed
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.changes import gate
from kubestrata.changes.changeset import ChangeSet
from kubestrata.changes.releases import ReleaseChanges, Run
from kubestrata.helm import revisions
from kubestrata.helm.client import HelmError
from kubestrata.helm.edits import Fields, edited
from kubestrata.helm.manifests import with_marks
from kubestrata.kube.live import DEFINITIONS, LiveObjects
from kubestrata.kube.reading import Reader
from kubestrata.spec.apps import Release
from kubestrata.spec.declare.model import address_of

_PATIENCE = Release().timeout


@dataclass(frozen=True)
class ReleaseSteps:
    changes: ChangeSet

    @property
    def _live(self) -> LiveObjects:
        return self.changes.ground.live

    def apply(self, address: str) -> None:
        ground, kube = self.changes.ground, self._live.kube
        wanted = self.changes.releases.wanted.get(address)
        if not wanted or not wanted.is_due:
            revisions.set_mark(kube, address, ground.inputs.owner if wanted else None)
            return
        if (last := revisions.latest_revision(kube, address)) and last.is_stuck:
            revisions.mark_failed(kube, last)
        if last and wanted.release.settings.upgrade_crds:
            for body in wanted.definitions:
                kube.apply(f"{DEFINITIONS}/{body['metadata']['name']}", body)
        run = self._as_things_stand(address)
        contents, settings = run.contents, wanted.release.settings
        self.mend_record(run)
        for found in contents.taken_over:
            marks = with_marks({"metadata": {"annotations": {OWNER: None}}}, address)
            kube.patch(self._live.path_of(found), marks)
        # Undoing a failed run would delete the objects that the release has only inherited.
        atomic = settings.atomic and wanted.wait and not contents.inherits
        mark = revisions.mark_of(ground.inputs.owner)
        with self._explained(run):
            as_rendered = ground.helm.apply(
                wanted.order,
                mark,
                wanted.description,
                contents.edits,
                wait=wanted.wait,
                hooks=wanted.hooks,
                atomic=atomic,
            )
        self._live.forget_kinds()
        if as_rendered and (made := revisions.latest_revision(kube, address)):  # `drift` compares with the record
            revisions.rewrite(kube, made, manifest=as_rendered)
        # The record holds a placeholder as the chart wrote it, or its next content would count as drift.
        blanks = {
            name: [(path, "") for path, _ in fields if path[0] != "spec"]
            for name, fields in contents.edits.fields.items()
        }
        self._edit_record(address, None, {name: fields for name, fields in blanks.items() if fields}, set())
        self._require_gone(run)

    def _as_things_stand(self, address: str) -> Run:
        """Renders once more if the steps before may have changed the outcome, and holds that against the gate."""
        changes, planned = self.changes, self.changes.releases.runs[address]
        wanted = changes.releases.wanted[address]
        is_alone = all(address in (each.address, each.root.release) for each in changes.entries)
        if is_alone or not (wanted.order.is_upgrade or planned.contents.taken_over or planned.entry.unknown):
            return planned
        self._live.forget_kinds()
        ground = replace(changes.ground, thorough=False)
        again = ReleaseChanges(
            ground, replace(changes.creations, ground=ground), Reader(self._live), {}, changes.releases.moving
        )
        run = again.render(wanted, [])
        if run.entry.tried.rejection:
            raise KubestrataError(f"{changes.masker.message(run.entry.tried.rejection)}.")
        again.fill(run, wanted, changes.releases.free)
        announced = {each.address for each in changes.entries if each.takes_away}
        more = [each for each in run.inner if each.takes_away and each.address not in announced]
        if not planned.entry.unknown and (unshown := [each.address for each in more if each.action == "delete"]):
            raise Refused(f"{address} would now delete {listed(unshown)}, which the plan did not show. Plan again.")
        more += changes.cascade([*changes.entries, *more]).of(more)
        if reasons := [*run.contents.refusals, *gate.refusals(more, ground.spec.apps, ground.survey.declared.objects)]:
            raise Refused(*reasons)
        return run

    def uninstall(self, address: str) -> None:
        planned, saved = self.changes.releases.runs[address], self.changes.ground.survey.saved_releases.get(address)
        if not (last := revisions.latest_revision(self._live.kube, address)):
            return
        self._live.forget_kinds()
        again = replace(self.changes.releases, reader=Reader(self._live))
        again.fill(run := again.uninstall(address, last), None, ())
        self.mend_record(run)
        settings, hooks = saved.settings if saved else {}, any(each.action == "run" for each in planned.inner)
        with self._explained(run):
            timeout = int(settings.get("timeout") or _PATIENCE)
            self.changes.ground.helm.uninstall(address, timeout, wait=bool(settings.get("wait")), hooks=hooks)
        self._require_gone(run)

    def mend_record(self, run: Run) -> None:
        """Takes out of Helm's record what Helm must not delete, and replaces API versions that have gone."""
        without, versions = set(run.contents.spared), {}
        for address, body in run.contents.before.items():
            if not (served := self._live.served_in_any_version(body)):
                without.add(address)
            elif served.api_version != body["apiVersion"]:
                versions[address] = [(["apiVersion"], served.api_version)]
        for status in (None, "deployed"):
            self._edit_record(run.entry.address, status, versions, without)

    def _edit_record(self, address: str, status: str | None, fields: Fields, without: set[str]) -> None:
        if (fields or without) and (revision := revisions.latest_revision(self._live.kube, address, status)):
            manifest = edited(revision.manifest, address.split("/")[1], fields, without)
            if manifest != revision.manifest:
                revisions.rewrite(self._live.kube, revision, manifest=manifest)

    def _require_gone(self, run: Run) -> None:
        """Helm only logs a deletion that fails."""
        self._live.forget_kinds()
        deleted = [each.live for each in run.inner if each.action == "delete" and each.live]
        found = (each for each in Reader(self._live).require(deleted) if each)
        uids = {each["metadata"]["uid"] for each in found if not each["metadata"].get("deletionTimestamp")}
        if left := [address_of(each) for each in deleted if each["metadata"]["uid"] in uids]:
            raise KubestrataError(f"Helm has not deleted {listed(left)}. See what `kubectl delete` says to that.")

    @contextlib.contextmanager
    def _explained(self, run: Run) -> Iterator[None]:
        try:
            yield
        except HelmError as error:
            cause = self.changes.masker.message(str(error)).rstrip(".")
            hooks = (each.after for each in run.inner if each.action == "run" and each.after)
            pods = (each for each in hooks if each["kind"] in ("Job", "Pod"))
            waited = [address_of(each) for each in pods if _is_unfinished(self._live.find(each))]
            if waited:
                cause += f". The hook {listed(waited)} has not finished: see its pods, or raise the release's timeout"
            elif "deadline exceeded" in cause or "timed out" in cause:
                cause += ". Its objects were not ready in time: see their events, or raise the release's timeout"
            raise KubestrataError(f"{cause}.") from None


def _is_unfinished(hook: Object | None) -> bool:
    status = (hook or {}).get("status") or {}
    is_complete = any(each["type"] == "Complete" for each in status.get("conditions") or ())
    return bool(hook) and not is_complete and status.get("phase") != "Succeeded"
