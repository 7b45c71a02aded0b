"""Fits an inventory's groups onto kubestrata's own: one order of nodes, and variables by group and by node."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import pairwise
from typing import Any, Self

from kubestrata.base.data import leaves
from kubestrata.importing.inventory.listing import OLD_NAMES, VAULTED, Listing
from kubestrata.spec.kubespray import variables
from kubestrata.spec.kubespray.templates import is_template, references
from kubestrata.spec.kubespray.variables import ROLE_GROUPS, Variables

GROUPS = tuple(group for group in variables.GROUPS if group != "standalone")
MISSING: Any = object()


def same(one: Any, other: Any) -> bool:
    """Unlike ==, this tells 1 from true, and minds the order of keys, which kubespray reads meaning into."""
    return one is other or (MISSING not in (one, other) and json.dumps(one) == json.dumps(other))


def joining_order(listing: Listing) -> tuple[list[str], list[str]]:
    """Returns one node order that preserves each group's own order, and the groups whose order conflicts with it."""
    members = {host for group in ROLE_GROUPS.values() for host in listing.groups[group].hosts}
    names = [host for host in listing.hosts if host in members]
    order, lost = names, []
    kept: list[tuple[str, str]] = []
    for group in ROLE_GROUPS.values():
        pairs = [*kept, *pairwise(listing.groups[group].hosts)]
        try:
            order, kept = _sorted(names, pairs), pairs
        except CycleError:
            lost.append(group)
    return order, lost


def _sorted(names: list[str], pairs: list[tuple[str, str]]) -> list[str]:
    place = {name: index for index, name in enumerate(names)}
    graph: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(place.values(), ()))
    for before, after in pairs:
        graph.add(place[after], place[before])
    graph.prepare()
    order: list[str] = []
    ready: list[int] = []
    while graph.is_active():
        for index in graph.get_ready():
            heappush(ready, index)
        order.append(names[index := heappop(ready)])
        graph.done(index)
    return order


@dataclass
class VariableLayers:
    """Group and host variables that give each node what Ansible gave it. A node added later gets its groups' ones."""

    roles: dict[str, list[str]]
    groups: dict[str, Variables]
    hosts: dict[str, Variables]

    @classmethod
    def of(cls, listing: Listing, order: list[str]) -> Self:
        members = {role: set(listing.groups[group].hosts) for role, group in ROLE_GROUPS.items()}
        roles = {name: [role for role in ROLE_GROUPS if name in members[role]] for name in order}
        seen = {name: listing.variables(name) for name in order}
        layers = cls(roles, {}, {name: {} for name in order})
        spoken_for = {name for group in GROUPS for name in _names_of(group)}
        # A group of the user's that holds the whole cluster is where its settings are, also for a node added later.
        whole = {name for name, group in listing.groups.items() if len(order) > 1 and set(group.hosts) >= set(order)}
        for group in GROUPS:
            own = [name for name in _names_of(group) if name in listing.groups]
            above = {parent for name in own for parent in listing.groups[name].inside}
            above = (above | whole if group == "all" else above) - spoken_for
            inside = [name for name in order if group in variables.groups_of(roles[name])]
            values = listing.group_variables([*own, *above])
            layers.groups[group] = {k: v for k, v in values.items() if all(k in seen[name] for name in inside)}
        for name in order:
            inherited = layers.variables(name)
            layers.hosts[name] = {k: v for k, v in seen[name].items() if not same(v, inherited.get(k, MISSING))}
        return layers

    def variables(self, host: str) -> Variables:
        return variables.effective({}, self.groups, self.roles[host], self.hosts[host], {})

    def resolved(self, value: Any, host: str) -> Any:
        """What a template comes to on this host, or None if it needs a fact, a lookup or a vaulted value."""
        if not is_template(value):
            return value
        known = {name: each for name, each in self.variables(host).items() if not _is_vaulted(each)}
        names = {"inventory_hostname": host, "inventory_hostname_short": host.partition(".")[0]}
        return variables.resolved(value, known | names)

    def values(self, name: str) -> dict[str, Any]:
        """Returns the variable's value for each node that has it set."""
        found = {}
        for host, roles in self.roles.items():
            for layer in (*(self.groups[group] for group in variables.groups_of(roles)), self.hosts[host]):
                if name in layer:
                    found[host] = layer[name]
        return found

    def common(self, name: str) -> Any:
        """The value that every Kubernetes node has, or MISSING."""
        values = self.values(name)
        first, *rest = (values.get(host, MISSING) for host, roles in self.roles.items() if roles != ["etcd"])
        return first if all(same(first, other) for other in (*rest, *values.values())) else MISSING

    def take(self, *names: str) -> dict[str, Any]:
        """Removes a variable from all layers and returns its value by node. Of several spellings, the last wins."""
        found = {host: value for name in names for host, value in self.values(name).items()}
        for _, layer in self:
            for name in names:
                layer.pop(name, None)
        return found

    def keep_for_templates(self, name: str) -> str | None:
        """Before a variable goes, has the templates that name it use a copy. Returns the copy's name, if any does."""
        if not self.values(name) or not any(name in references(layer) for _, layer in self):
            return None
        copy = f"imported_{name}"

        def renamed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: renamed(item) for key, item in value.items()}
            if isinstance(value, list):
                return [renamed(item) for item in value]
            return re.sub(rf"\b{name}\b", copy, value) if is_template(value) else value

        self.rewrite(lambda _, value: renamed(value))
        for _, layer in self:
            layer |= {copy: layer[name]} if name in layer else {}
        return copy

    def rewrite(self, change: Callable[[str, Any], Any]) -> None:
        for _, layer in self:
            layer.update({name: change(name, value) for name, value in layer.items()})

    def __iter__(self) -> Iterator[tuple[str, Variables]]:
        yield from self.groups.items()
        yield from self.hosts.items()


def _is_vaulted(value: Any) -> bool:
    return any(leaf == VAULTED for _, leaf in leaves([value]))


def _names_of(group: str) -> list[str]:
    return [group, *(old for old, new in OLD_NAMES.items() if new == group)]
