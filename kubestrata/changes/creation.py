"""Tries objects that do not exist yet."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from kubestrata.base.data import Object
from kubestrata.changes.entry import Ground
from kubestrata.kube.trial import Tried, another_name
from kubestrata.kube.writers import OBJECTS


def unserved(ground: Ground, body: Object) -> Tried | None:
    """The server's answer to a body whose kind it lacks, at least in this version."""
    if ground.live.served(body):
        return None
    other = ground.live.served_in_any_version(body)
    way_out = f"Declare {other.api_version}" if other else "Check its apiVersion, or install its CRD first"
    return Tried(rejection=f"the cluster serves no {body['kind']} in {body['apiVersion']}. {way_out}", may_pass=True)


@dataclass
class Creations:
    ground: Ground
    new_namespaces: Collection[str]
    _elsewhere: dict[str, Tried] = field(default_factory=dict)

    def tried(self, body: Object, *, by_helm: bool, beside: bool = False) -> Tried:
        """`beside` says that the object takes the place of one that is still there."""
        if answer := unserved(self.ground, body):
            return answer
        if not self.ground.thorough:
            return Tried()
        if body["metadata"].get("namespace") not in self.new_namespaces:
            return self._in_place_of(body, by_helm) if beside else self._send(body, by_helm)
        # Its content can be tried in any namespace, and many teams declare the same.
        body = body | {"metadata": body["metadata"] | {"namespace": "default"}}
        if (key := json.dumps(body)) not in self._elsewhere:
            self._elsewhere[key] = self._in_place_of(body, by_helm)
        return self._elsewhere[key]

    def _in_place_of(self, body: Object, by_helm: bool) -> Tried:
        """Tries a stand-in. What a quota or a policy says to that does not count."""
        stand_in = another_name(body)
        tried = self._send(stand_in, by_helm)
        rejection = tried.rejection.replace(stand_in["metadata"]["name"], body["metadata"]["name"])
        return replace(tried, after=None, rejection="" if tried.may_pass else rejection, unknown="")

    def _send(self, body: Object, by_helm: bool) -> Tried:
        return self.ground.trial.create(body) if by_helm else self.ground.trial.apply(body, OBJECTS)
