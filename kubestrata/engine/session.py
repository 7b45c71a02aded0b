"""A cluster's two stacks, with the tools that they need."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from kubestrata.apps.identity import require_file_agrees
from kubestrata.apps.record import AppsRecord
from kubestrata.backend.environment import environment
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.engine.stack import Stack
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.proxmox.connection import trust_variables
from kubestrata.spec.load import LAYERS, Layer, Spec, load
from kubestrata.spec.project import Project


def plugins(spec: Spec) -> list[str]:
    wanted = {"command": spec.nodes, "kubernetes": spec.has_kubernetes, "proxmoxve": spec.cluster.proxmox}
    return [name for name, needed in wanted.items() if needed]


@dataclass
class Session:
    project: Project
    spec: Spec
    settings: Sequence[str] = ()
    """The what-if settings that `spec` was loaded with."""

    @classmethod
    def open(cls, project: Project, name: str | None, settings: Sequence[str] = ()) -> "Session":
        spec = load(project, project.choose(name), settings)
        for warning in spec.warnings:
            say(f"warning: {warning}")
        return cls(project, spec, settings)

    @cached_property
    def _variables(self) -> dict[str, str]:
        return environment(self.project, plugins(self.spec)) | trust_variables(self.spec)

    def stack(self, layer: Layer) -> Stack:
        return self._stacks[layer]

    @cached_property
    def _stacks(self) -> dict[Layer, Stack]:
        return {layer: Stack(self.project, self.spec, layer, self._variables) for layer in LAYERS}

    @contextlib.contextmanager
    def reading_once(self) -> Iterator[None]:
        with self.stack("cluster").reading_once(), self.stack("apps").reading_once():
            yield

    @property
    def described_cluster(self) -> str:
        """The identity of the cluster that the apps' state describes, if it describes one."""
        return AppsRecord.read(self.stack("apps").snapshot()).cluster

    def kubeconfig(self) -> str:
        stack, name = self.stack("cluster"), self.spec.name
        if kubeconfig := usable_kubeconfig(self.spec, stack.secrets(), stack.snapshot(decrypted=True).stack_outputs):
            require_file_agrees(self.spec, stack.secrets(), kubeconfig, lambda: self.described_cluster)
            return kubeconfig
        hint = f"Run `kubestrata up {name}` first." if self.spec.has_kubernetes else "None of its nodes has a role."
        raise KubestrataError(f"{name} has no kubeconfig yet. {hint}")
