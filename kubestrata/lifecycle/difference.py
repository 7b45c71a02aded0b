"""What differs between the applied and the declared state."""

from functools import cached_property

from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.spec.kubespray import variables


class ClusterDifference:
    def __init__(self, current: ClusterState, desired: ClusterState) -> None:
        self.current, self.desired = current, desired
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
            old = variables.FIXED | self.current.variables(member)
            new = variables.FIXED | self.desired.variables(self.new[member.name])
            for name in sorted(old.keys() | new.keys()):
                if old.get(name) != new.get(name) and name != "kube_version":
                    changed.setdefault(name, []).append(member)
        return changed

    def variables_that(self, effect: variables.Effect) -> list[str]:
        """Returns the changed variables with this effect, except those of a new API address, which has own steps."""
        return [
            name
            for name in self.changed_variables
            if variables.effect(name) == effect and not (self.gains_address and variables.serves_api_address(name))
        ]

    @cached_property
    def gains_address(self) -> bool:
        return self.current.installed and not self.current.stable_address and bool(self.desired.stable_address)

    @cached_property
    def control_is_unsteady(self) -> bool:
        """Whether an etcd or control-plane member is halfway through joining or leaving, or is being replaced."""
        control = [member for member in self.current.members if member.is_control]
        return not all(map(self.current.is_settled, control)) or sum(member.is_etcd for member in control) % 2 == 0
