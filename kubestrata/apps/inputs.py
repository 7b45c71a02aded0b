"""An object as it is sent to the cluster: with its secrets filled in, and with our marks."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field

from kubestrata.apps.ownership import OWNER
from kubestrata.base.data import Object
from kubestrata.kube.writers import PATCHES
from kubestrata.spec.declare.kinds import NEED_PODS
from kubestrata.spec.declare.model import CRD, Item
from kubestrata.spec.declare.namespaces import TOKEN_TYPE
from kubestrata.spec.declare.values import merge
from kubestrata.spec.strings import fill_secrets, secret_keys


@dataclass(frozen=True)
class Inputs:
    owner: str
    sandbox: bool
    secret: Callable[[str], str]
    _made: dict[str, tuple[Object, list[str]]] = field(default_factory=dict, repr=False)

    def of(self, item: Item) -> tuple[Object, list[str]]:
        """Returns the object's body and the names of its secret fields. The body is shared, so do not change it."""
        if item.address not in self._made:
            self._made[item.address] = self._make(item)
        return self._made[item.address]

    def _make(self, item: Item) -> tuple[Object, list[str]]:
        hidden = {name for name, value in item.body.items() if secret_keys(value)}
        body: Object = fill_secrets(item.body, self.secret)
        if (body["apiVersion"], item.kind) == ("v1", "Secret"):
            # The server keeps no stringData, so a changed or removed key would go unseen.
            texts = {key: base64.b64encode(text.encode()).decode() for key, text in body.pop("stringData", {}).items()}
            body |= {"data": body.get("data", {}) | texts} if texts else {}
            hidden = {"data"}
        body = merge({"metadata": {"annotations": self._annotations(item)}}, body)
        if not item.patch:
            body["metadata"]["annotations"][OWNER] = self.owner
        return body, sorted(hidden)

    def _annotations(self, item: Item) -> dict[str, str]:
        # Without force, a field that someone changed by hand is a conflict instead of a difference.
        marks = {"pulumi.com/patchForce": "true"}
        if item.patch:
            marks["pulumi.com/patchFieldManager"] = PATCHES
        needs_pods = item.kind in NEED_PODS
        wait_for = "condition=Established" if item.kind == CRD else item.wait_for
        if wait_for and not (needs_pods and self.sandbox):
            marks["pulumi.com/waitFor"] = wait_for
        # The provider gives a token five seconds to appear, which a busy cluster may miss.
        elif (needs_pods and (self.sandbox or not item.wait)) or item.body.get("type") == TOKEN_TYPE:
            marks["pulumi.com/skipAwait"] = "true"
        if item.timeout:
            marks["pulumi.com/timeoutSeconds"] = str(item.timeout)
        return marks
