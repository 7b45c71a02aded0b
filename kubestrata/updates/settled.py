"""Whether the program of a cluster with nodes would declare just what its state has."""

import hashlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubestrata import __version__
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.runner import job
from kubestrata.updates.cluster import Decision, decide, desired_state
from kubestrata.updates.machines import survey_vms
from kubestrata.updates.situation import Situation
from kubestrata.updates.values import command_change, vm_changes

if TYPE_CHECKING:
    from kubestrata.proxmox.survey import VmSurvey


def judge(ctx: Situation) -> tuple[bool, str]:
    """Raises what the program would. With VMs, it also returns a digest of all that their provider gets to see."""
    last, stack = job.last_record(ctx.saved), ctx.spec.stack("cluster")
    require_no_restore(ctx.spec.name, ctx.saved)
    if not last or not job.is_finished(ctx.saved):
        return False, ""
    survey = survey_vms(ctx, has_provider=True)
    nodes = survey.nodes if survey else ctx.spec.nodes
    if (survey and any(vm_changes(stack, survey))) or any(
        command_change(stack, last.target, desired_state(ctx, nodes, last.target))
    ):
        return False, ""
    decision = decide(ctx, nodes)
    if decision.is_new or not _is_all_there(ctx, decision):
        return False, ""
    if not survey:
        return True, ""
    return True, hashlib.sha256(json.dumps(list(_seen(ctx, survey)), default=repr).encode()).hexdigest()


def _is_all_there(ctx: Situation, decision: Decision) -> bool:
    """An update may have failed after its command, in a deletion; and a file may have been edited by hand."""
    saved, record = ctx.saved, decision.record
    files = {name: each["content"] for name, each in saved.of_kind("file").items()}
    on_disk = ((ctx.project.root / each["path"], each["content"]) for each in saved.of_kind("file").values())
    return (
        files == decision.files
        and all(not path.is_file() or path.read_text("utf-8", "replace") == text for path, text in on_disk)
        and len(saved.of_kind("host-key"))
        == sum(not each.local for each in record.target.members) + bool(record.options.bastion)
        and not any(each.raw.keys() & {"delete", "initErrors", "taint"} for each in saved.resources)
        and saved.stack_outputs.get("kubeconfig") == job.last_outputs(saved).get("kubeconfig")
    )


def _seen(ctx: Situation, survey: "VmSurvey") -> Iterator[object]:
    from kubestrata.proxmox.api import ProxmoxApi

    spec = ctx.spec
    yield __version__, spec.cluster.model_dump(mode="json"), spec.drift.model_dump(mode="json")
    yield [each.raw for each in ctx.saved.resources]
    yield [each.live and (each.live.guest, sorted(each.live.config.items())) for each in survey.machines.values()]
    for host, storage in sorted({tuple(name.split("/")[:2]) for name in ctx.saved.of_kind("image")}):
        with ProxmoxApi.of(spec, ctx.secrets) as api:
            listed = api.get(f"/nodes/{host}/storage/{storage}/content", content="import")
        yield sorted((each["volid"], each.get("size")) for each in listed)
