"""The Kubernetes provider, and one resource for each object."""

import os
from collections.abc import Sequence

import pulumi
import pulumi_kubernetes as kubernetes

from kubestrata.apps.patches import ORIGINALS
from kubestrata.apps.replacement import UNTRIED
from kubestrata.base import sdk
from kubestrata.components.guards import Guards
from kubestrata.components.place import Place
from kubestrata.kube.fields import FieldDifference
from kubestrata.spec.declare.model import Item
from kubestrata.spec.declare.values import merge
from kubestrata.updates.steps import Steps


def kubernetes_provider(
    place: Place, kubeconfig: pulumi.Output[str], identity: str | None, after: Sequence[pulumi.Resource]
) -> kubernetes.Provider:
    # The SDK would copy these into the inputs. The plugin reads them too, for any setting that is left out below.
    ambient = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PULUMI_K8S_")}
    provider = kubernetes.Provider(
        place.name("cluster"),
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
        opts=pulumi.ResourceOptions(parent=place.top, depends_on=list(after)),
    )
    os.environ.update(ambient)
    return provider


class Objects:
    """Every object has one parent. A parent is part of a URN, which must not depend on the section of the file."""

    def __init__(self, place: Place, steps: Steps, guards: Guards, provider: pulumi.ProviderResource) -> None:
        self._place, self._steps, self._guards, self._kubernetes = place, steps, guards, provider
        originals = steps.update.changes.originals
        # What patches are about to overwrite is saved before they do.
        is_needed = originals.records or ORIGINALS in steps.update.ctx.saved
        self._originals = [place.stash(ORIGINALS, pulumi.Output.secret(originals.as_saved()))] if is_needed else []

    def add(self, item: Item, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource:
        update, entry = self._steps.update, self._steps.entries.get(item.address)
        body, hidden = update.inputs.of(item)
        body = update.changes.objects.with_drift.get(item.address, body)
        if update.ctx.is_preview and entry and (entry.action == "replace" or entry.unknown):
            body = merge(body, {"metadata": {"annotations": {UNTRIED: sdk.UNKNOWN}}})
        body = body | {field: pulumi.Output.secret(body[field]) for field in hidden if field in body}
        before, left_alone = update.ctx.saved.get(item.address), update.changes.objects.left_alone.get(item.address, ())
        options = pulumi.ResourceOptions(
            parent=self._place.component,
            provider=self._kubernetes,
            depends_on=[*after, *(self._originals if item.patch else ())],
            # A new apiVersion is a new type to Pulumi, and would otherwise delete the object.
            aliases=[pulumi.Alias(type_=before.type)] if before and before.type != item.token else None,
            ignore_changes=sorted(
                {*map(_property_path, left_alone), *["spec.replicas"] * (item.address in update.survey.autoscaled)}
            )
            or None,
            additional_secret_outputs=hidden,
            hooks=self._guards.of(item.address),
        )
        return pulumi.CustomResource(item.token, self._place.name(item.address), body, options)


def _property_path(each: FieldDifference) -> str:
    path = each.path[:-1] if each.change == "removed" and isinstance(each.path[-1], int) else each.path
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" if step.isalnum() else f'["{step}"]' for step in path)
    return "".join(steps).removeprefix(".")
