"""What the program hands the runner, and the names under which the stack saves it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from kubestrata.base.errors import KubestrataError
from kubestrata.base.state import name_of
from kubestrata.hosts.ssh import Target
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.lifecycle.state import Member

RECORD = "record"
COMMAND = "command/kubespray"
GENERATION_VARIABLE = "KUBESTRATA_GENERATION"
CLUSTER_ID_VARIABLE = "KUBESTRATA_CLUSTER_ID"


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
    def from_state(cls, name: str, resources: Sequence[Mapping[str, Any]]) -> Self:
        """The last update, whether or not it finished."""
        saved = {name_of(resource["urn"]): resource for resource in resources}
        if RECORD not in saved:
            raise KubestrataError(
                f"kubestrata has not installed {name}, so it knows no machines of it. Run `up` first."
            )
        prefix = host_key_address("")
        keys = {each.removeprefix(prefix): saved[each]["outputs"]["key"] for each in saved if each.startswith(prefix)}
        return cls(ClusterRecord.decode(saved[RECORD]["outputs"]["input"]), keys, saved[RECORD]["id"])
