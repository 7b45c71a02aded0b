"""What differs between the applied and the declared state."""

from functools import cached_property

from kubestrata.lifecycle.effects import Effects
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.spec.kubespray import variables
from kubestrata.spec.kubespray.templates import references


class ClusterDifference:
    def __init__(self, current: ClusterState, desired: ClusterState, effects: Effects | None = None) -> None:
        self.current, self.desired, self._effects = current, desired, effects
        self.old, self.new = current.by_name, desired.by_name
        self.removed = [member for member in current.members if member.name not in self.new]
        kept = [member for member in current.members if member.name in self.new]
        self.replaced = [member for member in kept if self.new[member.name].generation > member.generation]
        self.kept = [member for member in kept if self.new[member.name].generation <= member.generation]
        self.staying = [member for member in self.kept if current.is_settled(member)]
        settled = {member.name for member in (*self.staying, *self.replaced)}
        self.joining = [member for member in desired.members if member.roles and member.name not in settled]

    @property
    def new_version(self) -> bool:
        return (self.current.version, self.current.release) != (self.desired.version, self.desired.release)

    @cached_property
    def changed_variables(self) -> dict[str, list[Member]]:
        """Maps each variable whose value changes to the members on which it changes."""
        changed: dict[str, list[Member]] = {}
        for member in self.staying:
            for name in self.changed_on(member):
                changed.setdefault(name, []).append(member)
        return changed

    def changed_on(self, member: Member) -> list[str]:
        old, new = self.current.variables(member), self.desired.variables(self.new[member.name])
        if old == new:
            return []
        old, new = (variables.filled_in(variables.FIXED | side, {}) for side in (old, new))
        found = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)} - {"kube_version"}
        # A template that only a run can resolve changes with what it names.
        named = {name: {word.partition(".")[0] for word in references(value)} for name, value in new.items()}
        while more := {name for name, words in named.items() if words & found} - found:
            found |= more
        return sorted(found)

    @cached_property
    def effects(self) -> Effects:
        return self._effects or Effects.by_name(self.changed_variables)

    def variables_that(self, effect: variables.Effect) -> list[str]:
        """Returns the changed variables with this effect, except those of a new API address, which has own steps."""
        return [
            name
            for name in self.changed_variables
            if effect in self.effects.playbooks[name]
            and not (self.gains_address and variables.serves_api_address(name))
        ]

    @cached_property
    def gains_address(self) -> bool:
        return self.current.installed and not self.current.stable_address and bool(self.desired.stable_address)

    @cached_property
    def control_is_unsteady(self) -> bool:
        """Whether an etcd or control-plane member is halfway through joining or leaving, or is being replaced."""
        control = [member for member in self.current.members if member.is_control]
        return not all(map(self.current.is_settled, control)) or sum(member.is_etcd for member in control) % 2 == 0
