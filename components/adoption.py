"""What adopting takes beside the resources themselves."""

import asyncio
import json
from collections.abc import Mapping

import pulumi
from pulumi import dynamic

from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.errors import KubestrataError
from kubestrata.kube.managers import become_sole_manager
from kubestrata.providers.adopted_release import AdoptedReleaseProvider
from kubestrata.spec.declare.model import Object
from stacks.saved import Saved

STAND_IN = "pulumi-python:dynamic/kubestrata:AdoptedRelease"
# The provider writes every input that is not given as its zero, and would take a missing one for a change.
UNSET: Object = {"keyring": ""} | dict.fromkeys(
    (
        "cleanupOnFail", "createNamespace", "dependencyUpdate", "devel", "disableOpenapiValidation", "forceUpdate",
        "lint", "recreatePods", "renderSubchartNotes", "reuseValues", "skipCrds", "takeOwnership", "verify",
    ),
    False,
)  # fmt: skip


class AdoptedRelease(dynamic.Resource, module="kubestrata", name="AdoptedRelease"):
    def __init__(
        self, address: str, inputs: Object, version: str, kubeconfig: pulumi.Input[str], opts: pulumi.ResourceOptions
    ) -> None:
        """`inputs` are those of the real resource, with their secrets unmarked."""
        outputs = UNSET | inputs | {"version": version, "__inputs": inputs}
        props = {"release": pulumi.Output.secret(json.dumps(outputs)), "kubeconfig": kubeconfig}
        hidden = pulumi.ResourceOptions(additional_secret_outputs=["__inputs", "values", *props])
        super().__init__(AdoptedReleaseProvider(), address, props, opts.merge(hidden))


def stand_ins(saved: Saved) -> set[str]:
    return {address for address, each in saved.items() if each.type == STAND_IN}


def take_fields(survey: AppsSurvey, resources: Mapping[str, pulumi.Resource]) -> pulumi.Output[object]:
    """Of each adopted object, as soon as it is applied: an update that fails later must not leave that undone."""

    def after(address: str, resource: pulumi.CustomResource) -> pulumi.Output[None]:
        async def take(_: object) -> None:
            try:
                await asyncio.to_thread(become_sole_manager, survey.live, survey.declared.objects[address])
            except KubestrataError as error:
                raise pulumi.RunError(f"{address}: {error}") from None

        return resource.id.apply(take)

    adopted = (
        () if pulumi.runtime.is_dry_run() else (each for each in survey.adopted if each in survey.declared.objects)
    )
    return pulumi.Output.all(
        *(after(address, each) for address in adopted if isinstance(each := resources[address], pulumi.CustomResource))
    )
