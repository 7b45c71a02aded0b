"""Kubernetes objects, one resource each."""

import base64
from collections.abc import Sequence
from typing import Any

import pulumi

from components.context import Context
from components.guards import Guards
from components.saved import Saved
from kubestrata.apps.kinds import NEED_PODS
from kubestrata.apps.model import CRD, Item, Object
from kubestrata.apps.namespaces import TOKEN_TYPE
from kubestrata.apps.ownership import OWNER
from kubestrata.apps.survey import Survey
from kubestrata.apps.values import merge
from kubestrata.spec.strings import fill_secrets, secret_keys


class Objects(pulumi.ComponentResource):
    """The one parent of them all: a parent is part of a URN, which must not depend on the section of the file."""

    def __init__(self, ctx: Context, survey: Survey, saved: Saved, guards: Guards, *, sandbox: bool) -> None:
        super().__init__("kubestrata:apps:Objects", "objects")
        self._ctx, self._survey, self._saved, self._guards, self._sandbox = ctx, survey, saved, guards, sandbox
        self.register_outputs({})

    def add(self, item: Item, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource:
        version = item.body["apiVersion"]
        token = f"kubernetes:{version if '/' in version else f'core/{version}'}:{item.kind}{'Patch' * item.patch}"
        body, hidden = self._filled(item)
        before = self._saved.get(item.address)
        options = pulumi.ResourceOptions(
            parent=self,
            provider=self._ctx.provider,
            depends_on=list(after),
            # A new apiVersion is a new type to Pulumi, and would otherwise delete the object.
            aliases=[pulumi.Alias(type_=before.type)] if before and before.type != token else None,
            ignore_changes=["spec.replicas"] if item.address in self._survey.autoscaled else None,
            additional_secret_outputs=hidden,
            hooks=self._guards.of(item.address),
        )
        return pulumi.CustomResource(token, item.address, body, options)

    def _filled(self, item: Item) -> tuple[Object, list[str]]:
        """The inputs, and the names of those that are secret."""
        body: dict[str, Any] = fill_secrets(item.body, self._ctx.secrets.require)
        hidden = {field for field, value in item.body.items() if secret_keys(value)}
        if (body["apiVersion"], item.kind) == ("v1", "Secret"):
            # The server keeps no stringData, so a changed or removed key would go unseen.
            texts = {key: base64.b64encode(text.encode()).decode() for key, text in body.pop("stringData", {}).items()}
            body |= {"data": body.get("data", {}) | texts} if texts else {}
            hidden = {"data"}
        body = merge({"metadata": {"annotations": self._annotations(item)}}, body)
        if not item.patch:
            body["metadata"]["annotations"][OWNER] = self._survey.ownership.owner
        return body | {field: pulumi.Output.secret(body[field]) for field in hidden & body.keys()}, sorted(hidden)

    def _annotations(self, item: Item) -> dict[str, str]:
        # Without force, a field that someone changed by hand is a conflict instead of a difference.
        marks = {"pulumi.com/patchForce": "true"}
        if item.patch:
            marks["pulumi.com/patchFieldManager"] = "kubestrata-patch"
        needs_pods = item.kind in NEED_PODS
        wait_for = "condition=Established" if item.kind == CRD else item.wait_for
        if wait_for and not (needs_pods and self._sandbox):
            marks["pulumi.com/waitFor"] = wait_for
        # The provider gives a token five seconds to appear, which a busy cluster may miss.
        elif (needs_pods and (self._sandbox or not item.wait)) or item.body.get("type") == TOKEN_TYPE:
            marks["pulumi.com/skipAwait"] = "true"
        if item.timeout:
            marks["pulumi.com/timeoutSeconds"] = str(item.timeout)
        return marks
