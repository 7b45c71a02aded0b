"""After the last resource: checks on the cluster what the update has done, and records it for the next drift check."""

from collections.abc import Iterator
from dataclasses import replace

from kubestrata.apps.permissions import broken_promises
from kubestrata.base.channel import ProgramReport, tell_cli
from kubestrata.base.data import abridged, listed
from kubestrata.base.errors import KubestrataError
from kubestrata.drift.applied import CLUSTER_WIDE, Applied
from kubestrata.drift.apps import Observation
from kubestrata.drift.wording import describe
from kubestrata.kube.managers import become_sole_manager
from kubestrata.spec.declare import storage
from kubestrata.updates.due import written_with
from kubestrata.updates.steps import Steps

_GRANTING = ("role/", "clusterrole/", "rolebinding/", "clusterrolebinding/", "release/", "namespace/")
_WRITES = ("create", "update", "replace", "adopt")
_SHOWN = 20


def take_fields(steps: Steps, address: str) -> None:
    survey = steps.update.survey
    try:
        if address in steps.begun:
            become_sole_manager(survey.live, survey.declared.objects[address])
    except KubestrataError as error:
        raise KubestrataError(f"{address}: {error}") from None


def settle(steps: Steps) -> Applied:
    """Returns the baseline. It is the earlier one for whatever the engine was not asked to update, as in a refresh."""
    update, survey = steps.update, steps.update.survey
    repaired = set(steps.to_repair) if steps.has_repaired else set()
    written = {address for address, entry in steps.entries.items() if entry.action in _WRITES}
    passed_over = written - steps.begun - repaired
    tell_cli(ProgramReport(passed_over=sorted(passed_over)))
    if passed_over and not update.ctx.secrets.has_cli:  # a project's Pulumi.yaml always refreshes
        update.ctx.log.warn(f"not applied: {listed(sorted(passed_over))}. That takes `pulumi up --refresh`.")
    passed_over |= steps.share.behind
    is_partial = bool(passed_over) or repaired != set(steps.to_repair)
    inherited = update.recorded.inherited
    # Only what existed before this update can carry fields that others added.
    taken_over = (update.next.addresses - inherited.keys() - passed_over) & {*survey.saved, *survey.adopted}
    applied = replace(update.next, inherited=inherited, secret_products=_products(steps), kept=_kept(steps))
    survey.live.forget_kinds()
    if not steps.begun.isdisjoint(survey.declared.releases):
        _unmark_other_defaults(steps)
    seen = replace(update.observer, applied=applied).look(steps.begun | taken_over)
    if wrong := list(_not_as_planned(steps, seen)):
        raise KubestrataError("\n".join(abridged(wrong, _SHOWN)))
    now = {address: list(inherited.get(address, ())) for address in applied.addresses}
    for verdict in seen.verdicts:
        if verdict.expected.owner in taken_over:
            now[verdict.expected.owner] += verdict.added
    applied = replace(
        applied,
        releases={address: seen.revisions.get(address) for address in applied.releases},
        inherited=now | {CLUSTER_WIDE: inherited.get(CLUSTER_WIDE, seen.cluster_wide)},
        definitions=_definitions(steps),
        leaving=survey.leaving,
    )
    applied = applied.but_as_in(update.recorded, {*passed_over, *survey.leaving})
    if is_partial:
        return replace(applied, access=update.recorded.access, written_with=update.recorded.written_with)
    if not update.changes.left_out:
        _verify_access(steps)
    return replace(applied, written_with=written_with(survey.live.kube.kubeconfig))


def _not_as_planned(steps: Steps, seen: Observation) -> Iterator[str]:
    """Yields what was written and is not so now: a controller has undone it, or a hook."""
    written = (each for each in steps.update.changes.entries if each.action in _WRITES)
    planned = {each.address: each for each in written if (each.release or each.address) in steps.begun}
    unread = (steps.begun & steps.update.next.objects.keys()) - {each.expected.owner for each in seen.verdicts}
    yield from (f"the update cannot be read back: {error}" for error in (seen.errors if unread else ()))
    for finding in seen.findings:
        if not (entry := planned.get(finding.address)) or finding.declared is None:
            continue
        is_gone = finding.field is None and finding.live is None
        is_undone = entry.action != "create" and any(each.field == finding.field for each in entry.diff)
        if is_gone or is_undone or finding.field == "status":
            advice = "Stop what changes it, or add a drift.ignore rule."
            yield f"the update has not held. {describe(replace(finding, advice=advice))}"


def _products(steps: Steps) -> dict[str, list[str]]:
    products = dict(steps.update.recorded.secret_products)
    for address, run in steps.update.changes.releases.runs.items():
        if address in steps.begun and run.rendering:
            products.pop(address, None)
            products |= {} if run.rendering.products is None else {address: run.rendering.products}
    return {address: made for address, made in products.items() if address in steps.update.next.releases}


def _kept(steps: Steps) -> dict[str, list[str]]:
    update, changes = steps.update, steps.update.changes
    now = {address: [f"{address} {name}" for name in fields] for address, fields in changes.objects.kept.items()}
    for release, run in changes.releases.runs.items():
        by_hand = run.contents.edits.by_hand.items()
        now[release] = [f"{address} {name}" for address, (_, fields) in by_hand for name in fields]
    kept = update.recorded.kept | {address: now.get(address, []) for address in steps.begun}
    return {address: fields for address, fields in kept.items() if fields and address in update.next.addresses}


def _definitions(steps: Steps) -> dict[str, list[str]]:
    known, wanted = steps.update.recorded.definitions, steps.update.changes.releases.wanted
    fresh = {
        address: [body["metadata"]["name"] for body in each.definitions]
        for address, each in wanted.items()
        if address in steps.begun or address not in known
    }
    there = steps.update.survey.live.definitions() if any(fresh.values()) else set()
    return {
        address: sorted(there.intersection(fresh[address])) if address in fresh else known[address]
        for address in wanted
    }


def _unmark_other_defaults(steps: Steps) -> None:
    """A release of this very update may have brought a storage class that calls itself the default."""
    survey = steps.update.survey
    if name := survey.apps.default_storage_class:
        for patch in storage.earlier_defaults(name, survey.live.kube.items(storage.CLASSES), ()):
            survey.live.kube.patch(f"{storage.CLASSES}/{patch.name}", patch.body)


def _verify_access(steps: Steps) -> None:
    survey = steps.update.survey
    broken = "\n".join(broken_promises(survey.live, survey.apps.access))
    # The engine deletes only after the program has ended well, and a deletion may mend or break a promise.
    if any(address.startswith(_GRANTING) for address in survey.leaving):
        tell_cli(ProgramReport(verify_access=True))
        if broken:
            steps.update.ctx.log.info(f"Before this update's deletions: {broken}")
    elif broken:
        raise KubestrataError(broken)
