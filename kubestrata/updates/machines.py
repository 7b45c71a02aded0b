"""Surveys Proxmox before any resource is declared."""

import os
import shlex
import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kubestrata.base.channel import ProgramReport, cli_orders, tell_cli
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.state import Snapshot
from kubestrata.drift.wording import describe
from kubestrata.proxmox.saved import SavedVms
from kubestrata.runner.job import last_record
from kubestrata.spec.drift import not_ignored
from kubestrata.updates.approval import require_approved
from kubestrata.updates.situation import Situation
from kubestrata.updates.values import vm_changes

if TYPE_CHECKING:
    from kubestrata.proxmox.survey import VmSurvey


def saved_vms(saved: Snapshot) -> SavedVms:
    record = last_record(saved)
    return SavedVms.read(saved, {member.name: member.keys for member in record.target.members} if record else {})


def survey_vms(ctx: Situation, *, has_provider: bool = False) -> "VmSurvey | None":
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

    for name, file in connection.trust_variables(spec).items():
        if name not in os.environ and not has_provider:
            export = f"export {name}={shlex.quote(file)}"
            raise KubestrataError(f"the provider finds proxmox.ca_file only through a variable. Run `{export}` first.")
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


def note_lasting_drift(ctx: Situation) -> None:
    """The survey has warned of the drift in the VMs that it does not repair. This finds it as `drift` does."""
    if ctx.saved.of_kind("vm"):
        from kubestrata.drift.machines import observe_machines

        try:
            found = not_ignored(observe_machines(ctx.spec, ctx.secrets, ctx.saved), ctx.spec.drift.ignore)
        except KubestrataError as error:  # this very update may be what removes a VM of a dead host
            ctx.lasting_drift.append(f"the VMs were not looked at for drift: {error}")
            return
        ctx.lasting_drift += [f"drift: {describe(each)}" for each in found if not each.repairable]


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
