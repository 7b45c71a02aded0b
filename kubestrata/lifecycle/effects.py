"""What applies each changed variable. kubespray/effects.py works it out from a checkout."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from kubestrata.spec.kubespray import variables


@dataclass
class Effects:
    playbooks: dict[str, set[variables.Effect]] = field(default_factory=dict)
    """What has to run for each variable. The set is empty if a running node keeps nothing of it."""
    unapplied: dict[str, list[str]] = field(default_factory=dict)
    """For each variable, what no step would do, and how to do it by hand."""
    stale_files: dict[str, list[str]] = field(default_factory=dict)
    """For each machine, the files that kubespray wrote, would no longer write, and never removes."""
    stale_proxy: set[str] = field(default_factory=set)
    """The machines whose package manager has the old proxy."""
    reloads: set[str] = field(default_factory=set)
    """The control plane's components that would not notice their new configuration file."""
    rollouts: set[str] = field(default_factory=set)
    """The workloads that would not notice their new ConfigMap, as plural/namespace/name."""
    reruns: set[str] = field(default_factory=set)
    """The marks of the user's playbooks that mention a changed variable."""

    @classmethod
    def by_name(cls, names: Iterable[str]) -> Self:
        """What the names alone suggest, where there are no roles to read."""
        return cls({name: {variables.effect(name)} - {"none"} for name in names})
