"""Helm releases. Each is a Stash of its chart and values, whose hooks run the Helm CLI.

The provider's own resource cannot serve. It turns whole numbers into floats, treats nulls differently from one version
to the next, and saves Helm's errors in plain state, with any secret that they quote.
"""

from collections.abc import Sequence

import pulumi

from kubestrata.apps.saved import PROVIDERS_RELEASE, SavedRelease
from kubestrata.components.guards import Guards
from kubestrata.components.place import Place
from kubestrata.spec.declare.model import HelmRelease
from kubestrata.updates.steps import Steps


class Releases(pulumi.ComponentResource):
    def __init__(self, place: Place, steps: Steps, guards: Guards, provider: pulumi.ProviderResource) -> None:
        options = pulumi.ResourceOptions(parent=place.top)
        super().__init__("kubestrata:apps:Releases", place.name("releases"), None, options)
        self._place, self._steps, self._survey = place, steps, steps.update.survey
        self._kubernetes, self._deletion = provider, guards.deletion
        self._hooks = pulumi.ResourceHookBinding(
            before_create=[place.hook("install-release", lambda name, _: steps.before_release(name, is_create=True))],
            before_update=[place.hook("upgrade-release", lambda name, _: steps.before_release(name, is_create=False))],
            before_delete=[guards.deletion],
        )
        self.register_outputs({})

    def add(self, release: HelmRelease, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource:
        address, saved = release.address, self._survey.saved_releases.get(release.address)
        wanted = self._steps.update.changes.releases.wanted.get(address)
        options = pulumi.ResourceOptions(parent=self, depends_on=[*after, self._kubernetes], hooks=self._hooks)
        if not wanted and (not saved or saved.resource.type == PROVIDERS_RELEASE):
            return self._handed_over(release, options)
        if saved and saved.resource.type == PROVIDERS_RELEASE and wanted and address not in self._steps.entries:
            saved.require_chart(wanted.chart, self._steps.update.ctx.project.root)
            return self._as_the_provider_has_it(saved, options)
        if saved and saved.is_the_providers and address not in self._survey.record.install_only:
            options.aliases = [saved.resource.urn]
        if wanted and (not saved or saved.is_the_providers or address in self._steps.entries):
            return self._place.stash(address, wanted.as_saved(), options)
        assert saved
        return self._place.stash(address, saved.settings | {"install_only": not wanted}, options)

    def _handed_over(self, release: HelmRelease, options: pulumi.ResourceOptions) -> pulumi.CustomResource:
        """Reads a release that manages itself. Given `__inputs`, the provider keeps its values out of plain state."""
        names = {"name": release.name, "namespace": release.namespace}
        options.hooks, options.provider, options.id = None, self._kubernetes, f"{release.namespace}/{release.name}"
        options.additional_secret_outputs = ["values"]
        inputs = names | {"__inputs": pulumi.Output.secret(names), "status": None}
        return pulumi.CustomResource(PROVIDERS_RELEASE, self._place.name(release.address), inputs, options)

    def _as_the_provider_has_it(self, saved: SavedRelease, options: pulumi.ResourceOptions) -> pulumi.CustomResource:
        """Keeps what 0.1.0 saved, so that a preview stays clean. The provider neither upgrades nor uninstalls it."""
        options.hooks = pulumi.ResourceHookBinding(before_delete=[self._deletion])
        options.provider, options.ignore_changes, options.retain_on_delete = self._kubernetes, ["*"], True
        options.additional_secret_outputs = ["values"]
        inputs = {key: saved.resource.outputs[key] for key in ("name", "namespace", "chart")}
        return pulumi.CustomResource(PROVIDERS_RELEASE, saved.resource.name, inputs | {"status": None}, options)
