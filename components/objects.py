"""The Kubernetes provider, and one resource for each object."""

import os
from collections.abc import Sequence

import pulumi
import pulumi_kubernetes as kubernetes

from components.guards import Guards
from kubestrata.apps.inputs import Inputs
from kubestrata.apps.replacement import UNTRIED
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base import sdk
from kubestrata.drift.applied import HOLDER
from kubestrata.spec.declare.model import Item
from kubestrata.spec.declare.values import merge
from kubestrata.updates.repairs import Repairs
from kubestrata.updates.situation import Situation


def kubernetes_provider(kubeconfig: pulumi.Output[str], identity: str, record: pulumi.Resource) -> kubernetes.Provider:
    # The SDK would copy these into the inputs. The plugin reads them too, for any setting that is left out below.
    for name in [name for name in os.environ if name.startswith("PULUMI_K8S_")]:
        del os.environ[name]
    return kubernetes.Provider(
        "cluster",
        kubeconfig=kubeconfig,
        cluster_identifier=identity,
        namespace="default",
        delete_unreachable=False,
        skip_update_unreachable=False,
        enable_server_side_apply=True,
        enable_config_map_mutable=True,
        enable_secret_mutable=True,
        # This makes all provider versions behave alike; `Guards` decides what may be taken over.
        upsert_existing_objects=True,
        helm_release_settings=kubernetes.HelmReleaseSettingsArgs(driver="secret"),
        kube_client_settings=kubernetes.KubeClientSettingsArgs(qps=500, burst=1000),
        opts=pulumi.ResourceOptions(depends_on=[record]),
    )


class Objects(pulumi.ComponentResource):
    """The parent of every object. A parent is part of a URN, which must not depend on the section of the file."""

    def __init__(
        self, ctx: Situation, survey: AppsSurvey, inputs: Inputs, repairs: Repairs, provider: pulumi.ProviderResource
    ) -> None:
        """Leaves registering the outputs to the stack, which does it once the repairs are made."""
        self.guards = Guards(survey)
        super().__init__("kubestrata:apps:Objects", HOLDER)
        self._ctx, self._survey, self._inputs, self._repairs, self._provider = ctx, survey, inputs, repairs, provider

    def add(self, item: Item, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource:
        body, hidden = self._inputs.of(item)
        if self._ctx.is_preview and not item.patch and self._repairs.cannot_be_tried(item.address, body):
            body = merge(body, {"metadata": {"annotations": {UNTRIED: sdk.UNKNOWN}}})
        body = body | {field: pulumi.Output.secret(body[field]) for field in hidden if field in body}
        before, ignored = self._ctx.saved.get(item.address), self._repairs.ignored_paths(item.address)
        options = pulumi.ResourceOptions(
            parent=self,
            provider=self._provider,
            depends_on=list(after),
            # A new apiVersion is a new type to Pulumi, and would otherwise delete the object.
            aliases=[pulumi.Alias(type_=before.type)] if before and before.type != item.token else None,
            ignore_changes=ignored + ["spec.replicas"] * (item.address in self._survey.autoscaled) or None,
            additional_secret_outputs=hidden,
            hooks=self.guards.of(item.address),
        )
        return pulumi.CustomResource(item.token, item.address, body, options)
