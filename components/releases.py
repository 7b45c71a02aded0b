"""Helm releases."""

import json
from collections.abc import Sequence

import pulumi
from pulumi import dynamic

from components.guards import hook
from kubestrata.apps.record import STAND_IN
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.data import Object
from kubestrata.providers.adopted_release import AdoptedReleaseProvider
from kubestrata.spec.declare.model import HelmRelease
from kubestrata.spec.strings import secret_keys
from kubestrata.updates.releases import ReleaseInputs

_TYPE = "kubernetes:helm.sh/v3:Release"
# The provider saves every omitted input as its zero value, and would take a missing one for a change.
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


class Releases(pulumi.ComponentResource):
    def __init__(
        self,
        survey: AppsSurvey,
        inputs: ReleaseInputs,
        provider: pulumi.ProviderResource,
        kubeconfig: pulumi.Input[str],
    ) -> None:
        super().__init__("kubestrata:apps:Releases", "releases")
        self._survey, self._inputs, self._provider, self._kubeconfig = survey, inputs, provider, kubeconfig
        prepare = hook("prepare-release", lambda step: inputs.prepare(survey.declared.releases[step.name]))
        self._hooks = pulumi.ResourceHookBinding(before_create=[prepare], before_update=[prepare])
        self.register_outputs({})

    def add(self, release: HelmRelease, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource:
        identity = f"{release.namespace}/{release.name}"
        inputs: Object = {"name": release.name, "namespace": release.namespace}
        options = pulumi.ResourceOptions(
            parent=self, provider=self._provider, depends_on=list(after), additional_secret_outputs=["values"]
        )
        if self._survey.needs_a_stand_in(release):
            return self._stand_in(release, inputs, after)
        if self._survey.is_handed_over(release):
            # Reading a resource by its own id makes the engine let go of it. Given `__inputs`, the provider
            # does not copy the live values into the state's plain inputs.
            options.id = identity
            inputs["__inputs"] = pulumi.Output.secret(dict(inputs))
        else:
            inputs |= self._inputs.of(release)
            inputs |= {"values": pulumi.Output.secret(inputs["values"])} if secret_keys(release.values) else {}
            options.aliases = [pulumi.Alias(type_=STAND_IN)] if release.address in self._survey.stand_ins else None
            options.hooks = self._hooks
            options.retain_on_delete = release.settings.install_only
            options.import_ = identity if release.address in self._survey.adopted else None
        return pulumi.CustomResource(_TYPE, release.address, inputs | {"status": None}, options)

    def _stand_in(self, release: HelmRelease, inputs: Object, after: Sequence[pulumi.Resource]) -> AdoptedRelease:
        options = pulumi.ResourceOptions(
            parent=self, depends_on=list(after), retain_on_delete=release.settings.install_only
        )
        if not release.settings.install_only:
            inputs = inputs | self._inputs.of(release)
        version = self._survey.revisions[release.address].content["chart"]["metadata"]["version"]
        return AdoptedRelease(release.address, inputs, version, self._kubeconfig, options)
