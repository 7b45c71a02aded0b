"""What a stack's program, and the user's own Python in it, works with."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pulumi

from kubestrata.base.secrets import CONFIG_NAMESPACE, Secrets
from kubestrata.spec.load import Spec
from kubestrata.spec.project import Project

if TYPE_CHECKING:
    pass

if TYPE_CHECKING:
    from kubestrata.proxmox.survey import VmSurvey


@dataclass
class Context:
    """The `ctx` of `build(ctx)`."""

    project: Project
    spec: Spec
    secrets: Secrets
    resources: dict[str, pulumi.Resource] = field(default_factory=dict)
    """The resources made so far, by the address that `plan` shows, such as `namespace/team-a` or `vm/cp-1`."""
    provider: pulumi.ProviderResource | None = None
    """The Kubernetes provider in the apps stack; the Proxmox provider in a cluster stack that has VMs."""
    kubeconfig: pulumi.Output[str] | None = None
    survey: "VmSurvey | None" = None
    """What was found in Proxmox, in a cluster stack that has VMs."""

    def secret(self, key: str) -> pulumi.Output[str]:
        """The value of `${secret.KEY}`."""
        return pulumi.Output.secret(self.secrets.require(key))


def stack_secrets(cluster: str) -> Secrets:
    config = pulumi.runtime.config.get_config_env() | pulumi.runtime.config.CONFIG.get()
    prefix = f"{CONFIG_NAMESPACE}:"
    return Secrets(
        cluster, {key.removeprefix(prefix): value for key, value in config.items() if key.startswith(prefix)}
    )
