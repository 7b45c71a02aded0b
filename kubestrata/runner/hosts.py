"""Gets machines ready for playbooks."""

from collections.abc import Collection, Sequence
from pathlib import Path

from kubestrata.base.errors import KubestrataError
from kubestrata.base.waiting import attempts
from kubestrata.lifecycle.state import Member
from kubestrata.runner.live import LiveCluster


def prepare(live: LiveCluster, members: Sequence[Member], newcomers: Collection[str] = ()) -> None:
    """Waits for SSH, cloud-init and the package lock, and stops at a newcomer that already runs Kubernetes."""
    if not members:
        return
    timeout = live.record.options.ssh_timeout
    variables = {
        "kubestrata_timeout": timeout,
        "kubestrata_claims": {member.name: claim(live, member) for member in members if member.name in newcomers},
        "kubestrata_vms": [member.name for member in members if member.vm_id],
    }
    for _ in attempts(timeout, 2):
        played = live.playbooks.ours("prepare.yml", members, variables)
        silent = {failure.host: failure.message for failure in played.failures if failure.unreachable}
        if len(silent) < len(played.failures) or not silent:
            played.require()
        if not (members := [member for member in members if member.name in silent]):
            return
        for member in members:
            if "Host key verification failed" in silent[member.name]:
                raise KubestrataError(
                    f"{member.name} shows another SSH host key than the one that was pinned, so nothing was run. "
                    "If the machine was reinstalled, raise its generation. If only its key was renewed, run "
                    f"`pulumi up -s {live.record.cluster}-cluster --replace '**::host-key/{member.name}'`."
                )
            # Only a VM is worth waiting for: cloud-init may not have written its keys yet.
            if "Permission denied" in silent[member.name] and not member.vm_id:
                raise _no_ssh(member, silent[member.name], played.log)
        live.say(f"waiting for SSH on {', '.join(silent)}")
    raise _no_ssh(members[0], silent[members[0].name], played.log)


def _no_ssh(member: Member, said: str, log: Path) -> KubestrataError:
    gone = "If it is gone for good, remove it in an update of its own."
    way = "Check ssh.user and your key." if "denied" in said else gone
    return KubestrataError(f"{member.name} cannot be reached over SSH: {said}\n{way}\n  log: {log}")


def claim(live: LiveCluster, member: Member) -> str:
    return f"{live.job.cluster_id} {member.name} {member.generation}"


def answers_as_ours(live: LiveCluster, member: Member) -> bool:
    """Whether the machine bears our claim, and so may be wiped. One whose join stopped may be another cluster's."""
    answer = live.playbooks.ours("claim.yml", [member]).results.get("claim", {}).get(member.name)
    return answer is not None and claim(live, member) in map(str.strip, answer["stdout"].splitlines())
