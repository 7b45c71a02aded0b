"""Takes a cluster's backup outside an update, and finds the one that a user names."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from kubestrata.backend import locks
from kubestrata.backups import archive, passphrases
from kubestrata.backups.archive import Backup
from kubestrata.backups.shelf import Shelf
from kubestrata.backups.stores import Bucket, Folder, deliver
from kubestrata.base import guardian
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.engine.machines import live_cluster
from kubestrata.engine.session import Session
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.runner import job
from kubestrata.runner.backup import Taker, stack_files
from kubestrata.spec.load import LAYERS


def take(session: Session, out: Path | None = None) -> str:
    """Returns where the backup is."""
    stack, name, shelf = session.stack("cluster"), session.spec.name, Shelf.of(session.spec)
    saved = stack.snapshot()
    require_no_restore(name, saved)  # an empty cluster must not become the last good backup
    for layer in LAYERS:
        locks.require_free(session.stack(layer).saved)
    with live_cluster(session, saved, "backup") as live:
        if not (state := job.applied_state(session.project, saved)).installed:
            raise KubestrataError(f"{name} has no Kubernetes installed, so there is nothing to back up.")
        stacks = stack_files(live, stack.saved.variables)
        passphrase = passphrases.for_writing(session.project, may_generate=not (shelf.policy and shelf.policy.to))
        taker = Taker(live, state, live.record.target.members, stacks, passphrase)
        backup = taker.take()
        assert backup.about
        if out:
            deliver(Folder(out.absolute().parent), out.name, backup.file)
        where = str(out or shelf.add(backup.file, backup.about.cluster_id, backup.about.taken))
        taker.tidy_up()
    if taker.reminder:
        say(f"The backup is encrypted. {taker.reminder}")
    return where


def take_if_due(session: Session) -> str | None:
    cluster_id = session.stack("cluster").snapshot().stack_outputs.get("cluster_id")
    shelf = Shelf.of(session.spec)
    is_in_the_clone = isinstance(shelf.store, Folder) and shelf.store.path.resolve().is_relative_to(session.spec.root)
    if is_in_the_clone and os.environ.get("GITHUB_ACTIONS") == "true":
        raise KubestrataError("it would go with this job's clone. Set cluster.backup.to to a bucket or another folder.")
    return take(session) if cluster_id and shelf.is_due(cluster_id) else None


@contextlib.contextmanager
def opened(session: Session, place: str) -> Iterator[Backup]:
    """`place` is a file, or an object's URL. That may leave out the options which `cluster.backup.to` has."""
    with contextlib.ExitStack() as stack:
        file = Path(place)
        if place.startswith("s3://"):
            url, store = urlsplit(place), Shelf.of(session.spec).store
            folder, _, name = url.path.rpartition("/")
            bucket = Bucket(url._replace(path=folder))
            if isinstance(store, Bucket) and not url.query:
                bucket = store if store.where(name) == place else Bucket(bucket.url._replace(query=store.url.query))
            file = stack.enter_context(guardian.guarded_folder()) / "backup"
            with archive.lack_of_room_explained(file), bucket.opened(name) as source, file.open("wb") as target:
                shutil.copyfileobj(source, target)
        elif not file.is_file():
            raise KubestrataError(f"{place} is not a file. `kubestrata backup {session.spec.name} --list` shows some.")
        session.stack("cluster")  # which settles whose passphrase counts
        known = passphrases.for_reading(session.project) if archive.is_encrypted(file) else []
        yield archive.read(file, known, place)
