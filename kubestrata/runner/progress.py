"""How far an update got. It lives on the machine that ran it; without it, the planner assumes the worst."""

import hashlib

from kubestrata.lifecycle.record import ClusterRecord, Progress
from kubestrata.spec.project import Project


class ProgressFile:
    def __init__(self, project: Project, record: ClusterRecord) -> None:
        self._project, self._cluster = project, record.cluster
        self._file = project.workdir(record.cluster) / "progress"
        self._about = hashlib.sha256(record.encode().encode()).hexdigest()

    def read(self) -> Progress | None:
        try:
            about, _, progress = self._file.read_text().partition(" ")
            return Progress.model_validate_json(progress) if about == self._about else None
        except (OSError, ValueError):
            return None

    def write(self, progress: Progress) -> None:
        new = self._project.make_private(self._cluster) / "progress.new"
        new.write_text(f"{self._about} {progress.model_dump_json()}")
        new.replace(self._file)
