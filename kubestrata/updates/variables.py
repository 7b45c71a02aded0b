"""Decides for each changed variable what applies it, and words that for the plan."""

from collections.abc import Iterator
from functools import cache

from kubestrata.base.data import listed
from kubestrata.hosts import surroundings
from kubestrata.kubespray import review
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.effects import Effects
from kubestrata.lifecycle.state import ClusterState
from kubestrata.spec.load import Spec


def judge(spec: Spec, current: ClusterState, desired: ClusterState) -> tuple[Effects, list[str]]:
    """Returns the effects, less the refusals that the file waives, and the plan's notes on them."""
    change = ClusterDifference(current, desired)
    effects = change.effects
    if change.changed_variables and (checkout := review.checkout_of(spec)):
        from kubestrata.kubespray.effects import effects_of  # slow to import

        effects = effects_of(change, checkout.root)
    mentioned = set()
    for mark, name in _mentions(spec, change):
        effects.reruns.add(mark)
        mentioned.add(name)
    busy = mentioned | effects.unapplied.keys()
    idle = [name for name, playbooks in effects.playbooks.items() if not playbooks and name not in busy]
    notes = [f"No running node keeps anything of {listed(idle)}, so no step is needed for that."] if idle else []
    for name in spec.cluster.kubespray.applied_by_hand:
        if problems := effects.unapplied.pop(name, None):
            notes.append(f"{name} is left to you, by applied_by_hand: {'; '.join(problems)}.")
        elif current.installed and not current.unfinished:
            notes.append(f"Remove {name} from applied_by_hand, where it would let a later change pass unapplied.")
    return effects, notes


def _mentions(spec: Spec, change: ClusterDifference) -> Iterator[tuple[str, str]]:
    """Yields the mark of each of the user's playbooks that mentions a changed variable, with that variable."""
    words = cache(lambda file: surroundings.playbook_words(spec.root / file))
    for old in change.kept:
        new = change.new[old.name]
        for name in change.changed_on(old) if new.before or new.after else ():
            for moment in ("before", "after") if not name.startswith("ansible_") else ():
                yield from (
                    (f"{moment}:{new.name}:{file}", name) for file in getattr(new, moment) if name in words(file)
                )
