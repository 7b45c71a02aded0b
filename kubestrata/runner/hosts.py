"""Gets machines ready for playbooks."""

import time
from collections.abc import Collection, Sequence

from kubestrata.base.errors import KubestrataError
from kubestrata.lifecycle.state import Member
from kubestrata.runner.live import LiveCluster


def prepare(live: LiveCluster, members: Sequence[Member], newcomers: Collection[str] = ()) -> None:
    """Waits for SSH, cloud-init and the package lock, and stops at a newcomer that already runs Kubernetes."""
    timeout = live.record.options.ssh_timeout
    deadline = time.monotonic() + timeout
    variables = {
        "kubestrata_timeout": timeout,
        "kubestrata_claims": {member.name: claim(live, member) for member in members if member.name in newcomers},
        "kubestrata_vms": [member.name for member in members if member.vm_id],
    }
    while members:
        played = live.playbooks.ours("prepare.yml", members, variables)
        silent = {failure.host: failure for failure in played.failures if failure.unreachable}
        members = [member for member in members if member.name in silent]
        if len(silent) < len(played.failures) or not silent:
            played.require()
        for member in members:
            said = silent[member.name].message
            if "Host key verification failed" in said:
                raise KubestrataError(
                    f"{member.name} shows another SSH host key than the one that was pinned, so nothing was run. "
                    "If the machine was reinstalled, raise its generation. If only its key was renewed, run "
                    f"`pulumi up -s {live.record.cluster}-cluster --replace '**::host-key/{member.name}'`."
                )
            # cloud-init may not have written a new VM's keys yet; no wait will change another machine's mind.
            refused = "Permission denied" in said and not member.vm_id
            if refused or time.monotonic() > deadline:
                way = (
                    "Check ssh.user and your key."
                    if "denied" in said
                    else "If it is gone for good, remove it in an update of its own."
                )
                raise KubestrataError(f"{member.name} cannot be reached over SSH: {said}\n{way}\n  log: {played.log}")
        if members:
            live.say(f"waiting for SSH on {', '.join(silent)}")
            time.sleep(2)


def claim(live: LiveCluster, member: Member) -> str:
    return f"{live.job.cluster_id} {member.name} {member.generation}"


def answers_as_ours(live: LiveCluster, member: Member) -> bool:
    """Only such a machine may be wiped: never one at which a join stopped because it belongs to another cluster."""
    answer = live.playbooks.ours("claim.yml", [member]).results.get("claim", {}).get(member.name)
    return answer is not None and claim(live, member) in map(str.strip, answer["stdout"].splitlines())
