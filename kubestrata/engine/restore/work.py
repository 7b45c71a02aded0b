"""Carries a restore out. The state says at each point what is left, so that another run can take it from there."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubestrata.backend.environment import project_settings
from kubestrata.backups import archive, passphrases
from kubestrata.backups.archive import Backup
from kubestrata.backups.shelf import STAMP, local_folder
from kubestrata.backups.stores import deliver
from kubestrata.base.console import say, status
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.state import Snapshot, drop_resources, name_of
from kubestrata.engine.restore.case import Case, backed_up_settings, backed_up_state
from kubestrata.engine.stack import Stack
from kubestrata.lifecycle import restoration
from kubestrata.lifecycle.declared import declared_options
from kubestrata.lifecycle.restoration import REBUILD_VARIABLE, Restoration, survivor
from kubestrata.lifecycle.state import ClusterState
from kubestrata.runner import job, keys, mending
from kubestrata.runner.backup import Taker, stack_files
from kubestrata.runner.job import Job
from kubestrata.runner.live import LiveCluster, open_live
from kubestrata.runner.mending import Mender
from kubestrata.spec.load import Layer

Deployment = dict[str, Any]
_OF_A_VM = ("vm", "machine", "host-key", "disks", "pool", "seed")
_IN_THE_CLUSTER = ("kubernetes:", "kubestrata:", "pulumi:")


@dataclass
class Work:
    case: Case
    due: Restoration

    def run(self) -> None:
        case = self.case
        with self._live(case.job, case.state) as live:
            self._save_what_is_there(live)
            self._begin()
            if case.state.sandbox:
                self._put_data(lambda data: mending.put_into_sandbox(live, data, self.due.seen))
            else:
                Mender(live, self.due).make_room(case.sights)
                if self.due.source and not self.due.is_afresh:
                    self._put_data(Mender(live, self.due).put_data)
                    Mender(live, self.due).await_etcd()
        if not case.state.sandbox and (case.due.touches_machines or case.earlier):
            self._rebuild()
            self._finish()
        self._end()

    def _rebuild(self) -> None:
        if self.due.rebuilds:
            say(f"{self._name('cluster')}:")
            with_keys = self._saved_file or self.case.backup.file
            self.case.session.stack("cluster").up(variables={REBUILD_VARIABLE: str(with_keys.absolute())})
            self._note(lost=(), rejoining=())

    def _finish(self) -> None:
        session = self.case.session
        saved = session.stack("cluster").snapshot()
        with self._live(Job.from_state(session.spec.name, saved), job.applied_state(session.project, saved)) as live:
            self._put_data(Mender(live, self.due).put_data)
            try:
                Mender(live, self.due).check()
            except KubestrataError as error:
                self._end()  # or `up` could not replace a node that stays unwell
                problem = str(error).rpartition("\nPut that right")[0] or error
                raise KubestrataError(
                    f"the restore is over, but {problem}\nSee `kubestrata status`. Another `restore` would begin anew."
                ) from None

    def _name(self, layer: Layer) -> str:
        return self.case.session.spec.stack(layer)

    @contextlib.contextmanager
    def _live(self, last: Job, state: ClusterState) -> Iterator[LiveCluster]:
        session = self.case.session
        record = last.record.but(baseline=state, target=state, options=declared_options(session.spec.cluster))
        own = Job(record, {**self.case.job.host_keys, **last.host_keys}, last.cluster_id)
        with open_live(session.project, own, self.case.secrets, status, "restore") as live:
            yield live

    def _save_what_is_there(self, live: LiveCluster) -> None:
        """Only a survivor's data is needed. Otherwise a failure is told, since etcd's old files also stay."""
        case, due, session = self.case, self.due, self.case.session
        source = survivor(case.before, case.sights, case.earlier or Restoration())
        is_done = bool(case.earlier and case.earlier.source and due.saved)
        is_there = bool(source) or (case.state.sandbox and not due.lost)
        if is_done or not is_there or not due.touches_machines:
            return
        answering = [each for each in case.before.members if not case.sights[each.name].silence]
        try:
            stacks = stack_files(live, session.stack("cluster").saved.variables)
            names = (f"state/{session.spec.original_name}-{layer}.json" for layer in case.missing)
            stacks |= {name: case.backup.files[name] for name in names}
            passphrase = passphrases.for_writing(session.project, may_generate=True)
            taken = Taker(live, case.before, answering, stacks, passphrase, source, case.backup.under("keys")).take()
            assert taken.about
            name = f"{session.spec.original_name}-{taken.about.taken:{STAMP}}-before-restore.zip"
            deliver(folder := local_folder(session.project, session.spec.original_name), name, taken.file)
        except KubestrataError as error:
            if due.source == "survivor" or (due.lost and not case.backup.about):
                raise
            return say(f"warning: no backup of the present cluster could be taken: {error}")
        if due.source == "backup" and case.backup.about:
            _require_same_encryption(case.backup, taken)
        say(f"What the cluster holds now is saved in {folder.where(name)}.")
        self.due = due.but(saved=name, seen=max(due.seen, taken.about.revision))

    @property
    def _saved_file(self) -> Path | None:
        session = self.case.session
        file = local_folder(session.project, session.spec.original_name).path / self.due.saved
        return file if file.is_file() else None

    def _begin(self) -> None:
        case, session = self.case, self.case.session
        if "apps" in case.missing:
            self._take_apps_state()
        with self._stack("cluster", is_lost="cluster" in case.missing).edited_state() as deployment:
            if "cluster" in case.missing:
                _overwrite(deployment, backed_up_state(session, case.backup, "cluster"))
            vanished = {
                f"{kind}/{name}" for name in self.due.lost if case.sights[name].is_vanished for kind in _OF_A_VM
            }
            drop_resources(deployment, lambda urn: name_of(urn) in vanished)
            saved = Snapshot.of(deployment)
            pinned = job.pinned_host_keys(saved)
            renewed = {name: key for name, key in case.job.host_keys.items() if pinned.get(name, key) != key}
            for name, key in renewed.items():
                saved[job.host_key_address(name)].raw["outputs"]["key"] = key
            if renewed or case.state != job.applied_state(session.project, saved):
                _leave_unfinished(deployment, case.state)
            self._write_due(deployment)

    def _stack(self, layer: Layer, *, is_lost: bool) -> Stack:
        stack = self.case.session.stack(layer)
        if is_lost:
            stack.saved.create_again(backed_up_settings(self.case.session, self.case.backup, layer))
        return stack

    def _take_apps_state(self) -> None:
        with self._stack("apps", is_lost="apps" in self.case.missing).edited_state() as deployment:
            _overwrite(deployment, backed_up_state(self.case.session, self.case.backup, "apps"))

    def _put_data(self, put: Callable[[Backup], None]) -> None:
        """Does nothing if no data is due."""
        case, is_rollback = self.case, self.due.source == "backup"
        if not self.due.source:
            return
        if is_rollback:
            put(case.backup)
        elif file := self._saved_file:
            put(archive.read(file, passphrases.for_reading(case.session.project)))
        else:
            raise KubestrataError(
                f"this restore saved the surviving data as .kubestrata/{case.session.spec.original_name}/backups/"
                f"{self.due.saved}, which is not here. Put it there, or any other backup under that name."
            )
        old = backed_up_state(case.session, case.backup, "apps") if is_rollback and "apps" not in case.missing else None
        # The apps' state goes back with them, unless it also knows of something that is not rolled back.
        if old and all(map(_is_all_inside, (Snapshot.of(old), case.session.stack("apps").snapshot()))):
            self._take_apps_state()
        self._note(source="", strangers=())

    def _note(self, **changes: object) -> None:
        self.due = self.due.but(**changes)
        with self.case.session.stack("cluster").edited_state() as deployment:
            self._write_due(deployment)

    def _write_due(self, deployment: Deployment) -> None:
        project, kind = project_settings(self.case.session.project)["name"], restoration.TYPE
        urn = f"urn:pulumi:{self._name('cluster')}::{project}::{kind}::{restoration.NAME}"
        drop_resources(deployment, urn.__eq__)
        deployment["resources"].append({"urn": urn, "type": kind, "custom": False, "outputs": self.due.as_saved()})

    def _end(self) -> None:
        session = self.case.session
        with session.stack("cluster").edited_state() as deployment:
            drop_resources(deployment, lambda urn: f"::{restoration.TYPE}::" in urn)
            if self.due.owes_a_roll:
                state = job.applied_state(session.project, Snapshot.of(deployment))
                _leave_unfinished(deployment, state.but(unfinished=tuple(sorted({*state.unfinished, "roll"}))))


def _overwrite(deployment: Deployment, other: Deployment | None) -> None:
    """The backup's secrets are in the clear, and Pulumi encrypts them as the stack does today."""
    assert other
    deployment.update(other | {key: deployment[key] for key in ("secrets_providers",) if deployment.get(key)})
    deployment.pop("pending_operations", None)


def _is_all_inside(saved: Snapshot) -> bool:
    return all(each.type.startswith(_IN_THE_CLUSTER) or not each.raw.get("custom") for each in saved.resources)


def _leave_unfinished(deployment: Deployment, state: ClusterState) -> None:
    """Saves the record of an update that has not run, so that the next one starts from `state`."""
    saved = Snapshot.of(deployment)
    last = job.last_record(saved)
    assert last
    record = last.but(generation=last.generation + 1, baseline=state, target=state, steps=(), held=())
    for side in ("inputs", "outputs"):
        saved[job.RECORD].raw[side]["input"] = record.encode()


def _require_same_encryption(backup: Backup, now: Backup) -> None:
    def secrets_of(each: Backup) -> set[bytes]:
        lines = map(bytes.split, each.under("keys").get(keys.ENCRYPTION, b"").splitlines())
        return {words[-1] for words in lines if b"secret:" in words}

    if not secrets_of(backup) <= secrets_of(now):
        raise Refused(
            "the key that encrypts Secrets was changed after this backup, whose Secrets would be unreadable. Add the "
            f"key from its keys/{keys.ENCRYPTION} to that file on each control-plane node, or use a later backup."
        )
