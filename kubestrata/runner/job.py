"""What the program hands the runner, and what the stack and this machine keep of it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from kubestrata.base.errors import KubestrataError
from kubestrata.base.state import Snapshot
from kubestrata.hosts.ssh import Target
from kubestrata.lifecycle.record import ClusterRecord, Progress, settle
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.spec.project import Project

RECORD = "record"
COMMAND = "command/kubespray"
GENERATION_VARIABLE = "KUBESTRATA_GENERATION"
CLUSTER_ID_VARIABLE = "KUBESTRATA_CLUSTER_ID"
OWNER_VARIABLE = "KUBESTRATA_OWNER"
"""`project/cluster`, for a component in someone's own program. That has no cluster file, and no stacks of ours."""


def host_key_address(name: str) -> str:
    return f"host-key/{name}"


def ssh_target(member: Member) -> Target:
    return Target(member.name, member.ssh_address or member.ip or member.name, member.port, member.user)


@dataclass(frozen=True)
class Job:
    record: ClusterRecord
    host_keys: Mapping[str, str]
    cluster_id: str
    """The id of the record's resource. It is new for each new state, and marks the machines as that state's."""

    @classmethod
    def from_command(cls, stdin: str, cluster_id: str) -> Self:
        keys, _, text = stdin.partition("\n")
        record = ClusterRecord.decode(text)
        return cls(record, record.departing_host_keys | json.loads(keys), cluster_id)

    @classmethod
    def from_state(cls, name: str, saved: Snapshot) -> Self:
        """Rebuilds the job of the last update from state, whether or not that update finished."""
        if not (record := last_record(saved)):
            raise KubestrataError(
                f"kubestrata has not installed {name}, so it knows no machines of it. Run `up` first."
            )
        return cls(record, pinned_host_keys(saved), saved[RECORD].raw["id"])


def last_record(saved: Snapshot) -> ClusterRecord | None:
    return ClusterRecord.decode(saved.outputs(RECORD)["input"]) if RECORD in saved else None


def last_variables(saved: Snapshot) -> dict[str, str]:
    """The variables of the command's last successful run."""
    return saved.outputs(COMMAND).get("environment") or {}


def last_outputs(saved: Snapshot) -> dict[str, Any]:
    """What the command's last successful run gave. It is empty in a state that was not decrypted."""
    return dict(json.loads(saved.outputs(COMMAND).get("stdout") or "{}"))


def is_finished(saved: Snapshot) -> bool:
    last = last_record(saved)
    return last is not None and last_variables(saved).get(GENERATION_VARIABLE) == str(last.generation)


def applied_state(project: Project, saved: Snapshot) -> ClusterState:
    """The cluster as the last update left it, whether or not that update finished."""
    if not (last := last_record(saved)):
        return ClusterState()
    return last.target if is_finished(saved) else settle(last, ProgressFile(project, last).read(), saved.of_kind("vm"))


def pinned_host_keys(saved: Snapshot) -> dict[str, str]:
    return {name: outputs["key"] for name, outputs in saved.of_kind("host-key").items()}


class ProgressFile:
    """How far an update got. It lives on the machine that ran it; without it, the planner assumes the worst."""

    def __init__(self, project: Project, record: ClusterRecord) -> None:
        self._project, self._cluster = project, record.cluster
        self._file = project.workdir(record.cluster) / "progress"
        self._about = hashlib.sha256(record.encode().encode()).hexdigest()

    def read(self) -> Progress | None:
        try:
            about, _, progress = self._file.read_text(encoding="utf-8").partition(" ")
            return Progress.model_validate_json(progress) if about == self._about else None
        except (OSError, ValueError):
            return None

    def write(self, progress: Progress) -> None:
        new = self._project.make_private(self._cluster) / "progress.new"
        new.write_text(f"{self._about} {progress.model_dump_json()}", encoding="utf-8")
        new.replace(self._file)
