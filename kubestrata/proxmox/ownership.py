"""The guard of `destroy`, which works from state and so passes none of the program's."""

from collections.abc import Iterable, Mapping
from typing import Any

from kubestrata.base.console import say
from kubestrata.base.secrets import Secrets
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.connection import ProxmoxConnection
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.saved import outputs_by_name, recall
from kubestrata.proxmox.survey import Surveyor
from kubestrata.spec.load import Spec


def require_own_vms(spec: Spec, secrets: Secrets, resources: Iterable[Mapping[str, Any]]) -> None:
    """The provider knows a VM by its id alone, and would delete another's that has taken the id of a vanished one."""
    if not spec.cluster.proxmox:
        return
    memory = recall(outputs_by_name(resources))
    with ProxmoxApi(ProxmoxConnection.of(spec.cluster.proxmox), secrets, spec.root) as api:
        surveyor = Surveyor(Datacenter(api), spec.cluster, memory, say)
        for name in memory.tracked:
            surveyor.tracked_vm(name)
