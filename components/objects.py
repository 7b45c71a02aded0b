"""Kubernetes objects, one resource each."""

from collections.abc import Sequence

import pulumi

from components.guards import Guards
from kubestrata.apps.inputs import Inputs
from kubestrata.apps.replacement import UNTRIED, cannot_be_tried
from kubestrata.apps.survey import AppsSurvey
from kubestrata.drift.applied import HOLDER
from kubestrata.spec.declare.model import Item
from kubestrata.updates.repairs import Drift
from stacks.context import Context
from stacks.saved import Saved


class Objects(pulumi.ComponentResource):
    """The one parent of them all: a parent is part of a URN, which must not depend on the section of the file."""

    def __init__(
        self,
        ctx: Context,
        survey: AppsSurvey,
        saved: Saved,
        guards: Guards,
        *,
        sandbox: bool,
        drift: Drift | None = None,
    ) -> None:
        """With `drift`, the outputs are left for it to register."""
        super().__init__("kubestrata:apps:Objects", HOLDER)
        self._ctx, self._survey, self._saved, self._guards, self._drift = ctx, survey, saved, guards, drift
        self._inputs = Inputs(survey.ownership.owner, sandbox, ctx.secrets.require)
        if drift is None:
            self.register_outputs({})

    def add(self, item: Item, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource:
        body, hidden = self._inputs.of(item)
        is_previewed = pulumi.runtime.is_dry_run() and not item.patch
        if is_previewed and self._drift and cannot_be_tried(body, self._drift.live(item.address)):
            body["metadata"]["annotations"][UNTRIED] = pulumi.output.UNKNOWN
        body |= {field: pulumi.Output.secret(body[field]) for field in hidden if field in body}
        before = self._saved.get(item.address)
        ignored = self._drift.ignored_paths(item.address) if self._drift else []
        options = pulumi.ResourceOptions(
            parent=self,
            provider=self._ctx.provider,
            depends_on=list(after),
            # A new apiVersion is a new type to Pulumi, and would otherwise delete the object.
            aliases=[pulumi.Alias(type_=before.type)] if before and before.type != item.token else None,
            ignore_changes=ignored + ["spec.replicas"] * (item.address in self._survey.autoscaled) or None,
            additional_secret_outputs=hidden,
            hooks=self._guards.of(item.address),
        )
        return pulumi.CustomResource(item.token, item.address, body, options)
