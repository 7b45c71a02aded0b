"""What a stack's program, and the user's own Python in it, works with."""

from dataclasses import dataclass, field
from typing import Self

import pulumi

from kubestrata.base import sdk
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets, in_namespace
from kubestrata.base.state import SavedResource, Snapshot
from kubestrata.base.waiting import attempts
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
        secrets = Secrets(spec.name, in_namespace(sdk.configuration()))
        return cls(project, spec, secrets, saved_state(pulumi.get_stack()), pulumi.log, pulumi.runtime.is_dry_run())

    def secret(self, key: str) -> pulumi.Output[str]:
        """The value of `${secret.KEY}`."""
        return pulumi.Output.secret(self.secrets.require(key))


def qualified(stack: str) -> str:
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{stack}"


def saved_state(stack: str) -> Snapshot:
    for _ in attempts(5, 0.25):
        try:
            found = sdk.saved_resources(qualified(stack))
            return Snapshot([SavedResource({**each, "urn": urn}) for urn, each in found.items()])
        except Exception as error:  # the SDK has no narrower type
            # The engine saves state as the program starts, and a file backend cannot be read during that write.
            if "failed to load checkpoint" not in str(failure := error):
                break
    raise failure


def saved_state_if_any(stack: str) -> Snapshot:
    """Returns another stack's state, which is empty if that stack was never made."""
    try:
        return saved_state(stack)
    except Exception as error:  # the SDK has no narrower type
        if any(words in str(error) for words in ("unknown stack", "no stack named", "not found")):
            return Snapshot()
        raise KubestrataError(f"{stack} cannot be read: {error}") from None
