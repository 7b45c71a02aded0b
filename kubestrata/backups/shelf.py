"""One cluster's backups in their store: their names, the last good one, when the next is due, and which go."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubestrata.backups.stores import Folder, Store, deliver, store_at
from kubestrata.base.finding import Finding
from kubestrata.spec.cluster import BackupPolicy
from kubestrata.spec.load import Spec
from kubestrata.spec.project import Project

STAMP = "%Y%m%dT%H%M%SZ"
_ZIP_END, _ZIP_END_BYTES = b"PK\x05\x06", 22
# Shares of `every`. A timer with that very period comes a little early or late, and must not miss a turn.
_DUE, _OVERDUE = 0.9, 1.5


@dataclass(frozen=True, order=True)
class StoredBackup:
    taken: datetime.datetime
    name: str
    owner: str
    """The beginning of the cluster's id. A cluster that was built anew under the same name has another."""

    @property
    def age(self) -> float:
        return (datetime.datetime.now(datetime.UTC) - self.taken).total_seconds()


def spoken(seconds: float) -> str:
    size, unit = next((each for each in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * each[0]), (1, "s"))
    return f"{max(seconds, 0) / size:.0f}{unit}"


def local_folder(project: Project, cluster: str) -> Folder:
    return Folder(project.make_private(cluster) / "backups")


@dataclass(frozen=True)
class Shelf:
    store: Store
    cluster: str
    policy: BackupPolicy | None
    called: str = ""
    """The cluster's name today, if it was renamed."""

    @classmethod
    def of(cls, spec: Spec) -> Self:
        policy = spec.cluster.backup
        name = spec.original_name
        store = store_at(policy.to, spec.root) if policy and policy.to else local_folder(Project(spec.root), name)
        return cls(store, name, policy, spec.name)

    def entries(self, cluster_id: str | None = None) -> list[StoredBackup]:
        """The newest first. Any other file in the store is none of ours."""
        pattern = re.compile(rf"{re.escape(self.cluster)}-(\d{{8}}T\d{{6}}Z)-([0-9a-f]{{8}})\.zip")
        found = filter(None, map(pattern.fullmatch, self.store.names()))
        entries = (StoredBackup(datetime.datetime.fromisoformat(each[1]), each[0], each[2]) for each in found)
        return sorted((each for each in entries if not cluster_id or cluster_id.startswith(each.owner)), reverse=True)

    def is_good(self, entry: StoredBackup) -> bool:
        """It was checked in full before it got its name. This finds one that was cut short since, or dated ahead."""
        return entry.age > -3600 and self.store.end_of(entry.name, _ZIP_END_BYTES).startswith(_ZIP_END)

    def last_good(self, cluster_id: str) -> StoredBackup | None:
        return next(filter(self.is_good, self.entries(cluster_id)), None)

    def is_due(self, cluster_id: str) -> bool:
        if not self.policy:
            return False
        last = self.last_good(cluster_id)
        return not last or last.age >= _DUE * self.policy.every

    def add(self, file: Path, cluster_id: str, taken: datetime.datetime) -> str:
        """Stores a backup that was checked, and only then prunes. Returns where it is."""
        name = f"{self.cluster}-{taken:{STAMP}}-{cluster_id[:8]}.zip"
        deliver(self.store, name, file)
        if self.policy:
            older = [each for each in self.entries(cluster_id) if each.name != name and self.is_good(each)]
            for entry in older[self.policy.keep - 1 :]:
                self.store.delete(entry.name)
        return self.store.where(name)

    def findings(self, cluster_id: str) -> Iterator[Finding]:
        if not self.policy:
            return
        last = self.last_good(cluster_id)
        if not last or last.age > _OVERDUE * self.policy.every:
            facts = "taken", f"every {spoken(self.policy.every)}", f"{spoken(last.age)} ago" if last else "never"
            name = self.called or self.cluster
            advice = f"It is overdue. Run `kubestrata backup {name}`, and see that `kubestrata check` runs."
            yield Finding("cluster", "Backup", None, "latest", *facts, "backup/latest", advice=advice)
