"""Surveys Proxmox before any resource is declared."""

import os
import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kubestrata.base.channel import ProgramReport, cli_orders, tell_cli
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.state import Snapshot
from kubestrata.proxmox.saved import SavedVms
from kubestrata.runner.job import last_record
from kubestrata.updates.approval import require_approved
from kubestrata.updates.situation import Situation
from kubestrata.updates.values import vm_changes

if TYPE_CHECKING:
    from kubestrata.proxmox.survey import VmSurvey


def saved_vms(saved: Snapshot) -> SavedVms:
    record = last_record(saved)
    return SavedVms.read(saved, {member.name: member.keys for member in record.target.members} if record else {})


def survey_vms(ctx: Situation) -> "VmSurvey | None":
    """Surveys the VMs and refuses harm to them. Without VMs it returns None, and never imports the Proxmox client."""
    spec, kept = ctx.spec, sorted(name for name in ctx.saved if name.startswith("vm/"))
    if (
        not kept
        and not (spec.cluster.proxmox and ctx.saved.of_kind("machine"))
        and not any(node.vm for node in spec.nodes)
    ):
        return None
    if not spec.cluster.proxmox:
        raise Refused(f"cluster.proxmox is gone, but {', '.join(kept)} remain. Keep it until they are deleted.")
    from kubestrata.proxmox import api, connection, datacenter, privileges, survey

    if any(name not in os.environ for name in connection.trust_variables(spec)):
        raise KubestrataError('the provider cannot find proxmox.ca_file. Run eval "$(kubestrata env)" first.')
    memory = saved_vms(ctx.saved)
    with api.ProxmoxApi.of(spec, ctx.secrets) as client:
        surveyor = survey.Surveyor(datacenter.Datacenter(client), spec.cluster, memory, ctx.log.warn, spec.drift.ignore)
        found = surveyor.survey(spec.nodes)
        if reasons := found.refusals or list(privileges.refusals(surveyor.datacenter, found.machines.values())):
            raise Refused(*reasons)
    for warning in found.warnings:
        ctx.log.warn(warning)
    changes = list(vm_changes(spec.stack("cluster"), found))
    require_approved(cli_orders(is_preview=ctx.is_preview).approval, changes)
    tell_cli(ProgramReport(changes=changes))
    return found


@dataclass
class DeletionGate:
    """Judges each of the engine's deletions of a VM or of the command."""

    ctx: Situation
    planned: Collection[str] = ()
    """The nodes whose VMs this update is known to delete."""
    _is_passed: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, address: str) -> None:
        """Any other deletion is part of a destroy, which is judged as a whole before its first VM goes."""
        from kubestrata.proxmox.survey import require_deletable

        ctx, name = self.ctx, address.removeprefix("vm/")
        if name in self.planned:
            return require_deletable(ctx.spec, ctx.secrets, ctx.saved, name)  # its id may have changed hands since
        with self._lock:
            if not self._is_passed:
                require_deletable(ctx.spec, ctx.secrets, ctx.saved)
                self._is_passed = True
        return None
