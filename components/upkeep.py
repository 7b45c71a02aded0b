"""The Stashes that stand for what the provider cannot do: repairs, letting go, and undoing a patch."""

from collections.abc import Iterator, Mapping

import pulumi

from kubestrata.apps.saved import FORGOTTEN, PROVIDERS_RELEASE, STAND_IN
from kubestrata.components.place import Place
from kubestrata.updates.steps import Steps

REPAIR = "repair"


def repair(place: Place, steps: Steps, resources: Mapping[str, pulumi.Resource]) -> pulumi.Stash | None:
    """One resource for all repairs and leftovers. It changes only if there are some, so any preview shows them."""
    changes, last = steps.update.changes, steps.update.ctx.saved.outputs(REPAIR).get("input")
    if not steps.to_repair:
        return place.stash(REPAIR, last) if last else None
    first = {*(each.release or each.address for each in changes.repairs), *changes.releases.runs}
    action = place.hook("repair", lambda *_: steps.repair())
    options = pulumi.ResourceOptions(
        depends_on=[resources[address] for address in sorted(first & resources.keys())],
        hooks=pulumi.ResourceHookBinding(before_create=[action], before_update=[action]),
    )
    return place.stash(REPAIR, {"number": (last or {}).get("number", 0) + 1, "objects": steps.to_repair}, options)


def let_go(place: Place, steps: Steps) -> Iterator[pulumi.Stash]:
    """A Stash takes each resource's place through an alias. It goes with the next update that changes anything."""
    saved, survey = steps.update.ctx.saved, steps.update.survey
    unmark = place.hook("let-go", lambda name, _: steps.let_go(name.removeprefix(FORGOTTEN)))
    for address in (each for each in survey.leaving if each not in steps.share.skipped):
        entry, kind = steps.entries.get(address), saved[address].type
        is_deleted_by_a_hook = address.startswith("release/") and (
            kind != PROVIDERS_RELEASE or address in survey.record.install_only
        )
        if kind == STAND_IN or (entry and entry.action == "forget" and not is_deleted_by_a_hook):
            options = pulumi.ResourceOptions(aliases=[saved[address].urn])
            if survey.apps.forgets(address):
                options.hooks = pulumi.ResourceHookBinding(before_create=[unmark], before_update=[unmark])
            yield place.stash(FORGOTTEN + address, address, options)
    for name in (name for name in saved if name.startswith(FORGOTTEN) and not steps.entries):
        yield place.stash(name, name.removeprefix(FORGOTTEN))
