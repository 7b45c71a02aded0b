"""What the user's own Python works with, inside a project's stack."""

from dataclasses import dataclass, field
from typing import Self

import pulumi

from kubestrata.base import sdk
from kubestrata.base.secrets import in_namespace
from kubestrata.components.state import own_state
from kubestrata.spec.load import Spec
from kubestrata.spec.project import Project
from kubestrata.updates.situation import Situation


@dataclass
class Context(Situation):
    """The `ctx` of `build(ctx)`."""

    resources: dict[str, pulumi.Resource] = field(default_factory=dict)
    """The resources made so far, by the address that `plan` shows, such as `namespace/team-a` or `vm/cp-1`."""
    provider: pulumi.ProviderResource | None = None
    """The Kubernetes provider in the apps stack; the Proxmox provider in a cluster stack that has VMs."""
    kubeconfig: pulumi.Output[str] | None = None

    @classmethod
    def of(cls, project: Project, spec: Spec) -> Self:
        secrets = spec.secrets(in_namespace(sdk.configuration()))
        return cls(project, spec, secrets, own_state(), pulumi.log, pulumi.runtime.is_dry_run())

    def secret(self, key: str) -> pulumi.Output[str]:
        """The value of `${secret.KEY}`."""
        return pulumi.Output.secret(self.secrets.require(key))
