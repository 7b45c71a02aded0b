"""A cluster's two stacks, with the tools that they need."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pulumi import automation

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.engine.backend import executable
from kubestrata.engine.environment import environment
from kubestrata.engine.stack import Stack
from kubestrata.hosts.ssh import open_tunnel
from kubestrata.proxmox.connection import trust_variables
from kubestrata.spec.load import Layer, Spec, load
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
    _stacks: dict[Layer, Stack] = field(default_factory=dict)

    @classmethod
    def open(cls, project: Project, name: str | None, settings: Sequence[str] = ()) -> "Session":
        spec = load(project, project.choose(name), settings)
        for warning in spec.warnings:
            say(f"warning: {warning}")
        return cls(project, spec, settings)

    @cached_property
    def _variables(self) -> dict[str, str]:
        return environment(self.project, plugins(self.spec)) | trust_variables(self.spec)

    def _workspace(self) -> automation.LocalWorkspace:
        """One for each stack, so that both can be previewed at once."""
        variables = dict(self._variables)
        # PulumiCommand's constructor looks only on this process's PATH, and the toolchain has checked the version.
        command = object.__new__(automation.PulumiCommand)
        command.command = executable(variables)
        command.version = automation._cmd.sdk_version  # type: ignore[attr-defined]
        return automation.LocalWorkspace(work_dir=str(self.project.root), env_vars=variables, pulumi_command=command)

    def stack(self, layer: Layer) -> Stack:
        if layer not in self._stacks:
            self._stacks[layer] = Stack(self.project, self.spec.stack(layer), self._workspace())
        return self._stacks[layer]

    def cluster_outputs(self) -> dict[str, Any]:
        """Empty before the first `up`. Opens the tunnel, if the kubeconfig needs one."""
        stack = self.stack("cluster")
        outputs = stack.outputs()
        if outputs.get("tunnel") and self.spec.cluster.ssh.bastion:
            open_tunnel(self.spec, stack.secrets(), outputs["tunnel"])
        return outputs

    def kubeconfig(self) -> str:
        kubeconfig = self.cluster_outputs().get("kubeconfig")
        if not isinstance(kubeconfig, str):
            name = self.spec.name
            hint = f"Run `kubestrata up {name}` first." if self.spec.has_kubernetes else "None of its nodes has a role."
            raise KubestrataError(f"{name} has no kubeconfig yet. {hint}")
        return kubeconfig
