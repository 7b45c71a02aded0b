"""Shows what kubespray will overwrite on nodes that this state has not installed or rolled yet."""

from collections.abc import Sequence

from kubestrata.base.data import abridged, listed
from kubestrata.base.errors import KubestrataError
from kubestrata.hosts import ssh
from kubestrata.kubespray import review
from kubestrata.lifecycle.sequence import INSTALL, UPGRADE
from kubestrata.lifecycle.state import ClusterState, Member, Step
from kubestrata.runner import job, shell
from kubestrata.updates.situation import Situation

_MOST = 30
_ALL = (
    "This cluster was adopted and has not been rolled since. kubespray writes all its files and add-ons anew from the "
    "cluster file, so whatever was edited by hand or passed with -e is lost."
)


def notes(ctx: Situation, current: ClusterState, steps: Sequence[Step]) -> list[str]:
    """Only reads. It compares with the old variables, so that the change which was asked for is left out."""
    touched = {name for step in steps if step.playbook in (INSTALL, UPGRADE) for name in step.touched}
    members = [member for member in current.members if member.name in touched and current.is_settled(member)]
    if current.rolled or not members or not (checkout := review.checkout_of(ctx.spec)):
        return []
    from kubestrata.kubespray.host_change import alike  # slow to import
    from kubestrata.kubespray.rewrites import Rewrites
    from kubestrata.kubespray.tasks import tasks_of

    rewrites: dict[str, Rewrites] = {}
    for group in alike(current.members):
        if group := [member for member in group if member in members]:
            rewrites |= dict.fromkeys(
                (each.name for each in group), Rewrites(tasks_of(checkout.root), current, group[0])
            )
    said = [_ALL] if ctx.spec.cluster.adopted else []
    try:
        answers = _ask(ctx, current, members, {name: each.questions() for name, each in rewrites.items()})
    except KubestrataError as error:
        return [*said, f"What else kubespray will change on the nodes is not known: {error}"]
    found: dict[str, list[str]] = {}
    for name, answer in answers.items():
        for difference in rewrites[name].differences(answer):
            found.setdefault(difference, []).append(name)
    if found:
        said.append("Besides your change, kubespray will change these. To keep one, set its variable first:")
        said += abridged([f"  on {listed(names)}: {what}" for what, names in found.items()], _MOST, "  and {} more")
    elif said and answers:
        said.append("The nodes' configuration files, flags and CoreDNS show nothing else that would change.")
    return said


def _ask(
    ctx: Situation, state: ClusterState, members: list[Member], questions: dict[str, dict[str, str]]
) -> dict[str, dict[str, str]]:
    bastion = ssh.bastion_target(ctx.spec.cluster.ssh)
    with ssh.temporary_access(bastion, job.pinned_host_keys(ctx.saved), ctx.secrets) as access:
        asked = [member for member in members if questions[member.name]]
        return shell.RootShell(access, state, ctx.secrets).ask(asked, lambda member: questions[member.name])
