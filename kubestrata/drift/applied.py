"""What the last `up` of the apps stack left, as the observer's baseline.

The resources' own inputs cannot serve: a refresh overwrites them with the live values. So this is kept in the outputs
of a component, which no refresh touches and no plan counts as a change.
"""

import base64
import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

from kubestrata.apps.inputs import Inputs
from kubestrata.base.data import Object
from kubestrata.base.state import Snapshot, require_known_format
from kubestrata.spec.apps import Apps
from kubestrata.spec.declare.model import Declared
from kubestrata.spec.strings import secret_keys

FORMAT = 1
HOLDER = "objects"
"""The name of the component whose outputs hold the baseline."""
PLAIN, SECRET = "applied", "applied_secrets"
"""The names of that component's two outputs: the plain part of the baseline, and the secret part."""
CLUSTER_WIDE = "clusterrolebindings"
"""The key in `inherited` of the cluster role bindings that were there before the first `up`."""


@dataclass(frozen=True)
class Applied:
    cluster: str = ""
    """The UID of the cluster's kube-system namespace."""
    objects: dict[str, Object] = field(default_factory=dict)
    """The body of each object by address, without its secret fields."""
    releases: dict[str, int | None] = field(default_factory=dict)
    """The revision of each release by address. `install_only` releases manage themselves and are left out."""
    access: dict[str, Object] = field(default_factory=dict)
    """The `apps.access` entries that have `can` or `cannot`."""
    with_secrets: list[str] = field(default_factory=list)
    """The objects and releases that hold a secret."""
    inherited: dict[str, list[str]] = field(default_factory=dict)
    """For each address that an `up` has recorded, what others had added before it became ours."""
    secret_fields: dict[str, Object] | None = None
    """The secret fields of each object by address, or None if the state was not decrypted."""
    secret_values: list[str] | None = None

    @classmethod
    def declared(cls, cluster: str, declared: Declared, apps: Apps, inputs: Inputs) -> Self:
        """Returns the baseline that an `up` of the file would leave."""
        objects, secret_fields, keys = {}, {}, set()
        for address, item in declared.objects.items():
            body, hidden = inputs.of(item)
            objects[address] = {name: value for name, value in body.items() if name not in hidden}
            if fields := {name: body[name] for name in hidden if name in body}:
                secret_fields[address] = fields
                keys |= secret_keys(item.body)
        managed = {address: each for address, each in declared.releases.items() if not each.settings.install_only}
        used = {address: found for address, each in managed.items() if (found := secret_keys(each.values))}
        return cls(
            cluster,
            objects,
            dict.fromkeys(managed),
            {name: entry.model_dump(mode="json") for name, entry in apps.access.items() if entry.can or entry.cannot},
            sorted([*secret_fields, *used]),
            secret_fields=secret_fields,
            secret_values=[inputs.secret(key) for key in sorted(keys.union(*used.values()))],
        )

    @property
    def addresses(self) -> set[str]:
        return {*self.objects, *self.releases}

    def body(self, address: str) -> Object:
        return self.objects[address] | (self.secret_fields or {}).get(address, {})

    def within(self, saved: Collection[str], file: "Applied") -> Self:
        """Returns this baseline plus, from `file`, the `saved` addresses that a failed `up` did not record."""
        objects = {address: body for address, body in file.objects.items() if address in saved} | self.objects
        new = (objects.keys() - self.objects.keys()) | (file.releases.keys() - self.releases.keys()) & set(saved)
        stand_ins = {address: body for address, body in (file.secret_fields or {}).items() if address in new}
        is_known = self.secret_fields is not None or not self.with_secrets
        return replace(
            self,
            objects=objects,
            releases={address: None for address in file.releases if address in new} | self.releases,
            access=self.access if self.inherited or not new else file.access,
            with_secrets=[*self.with_secrets, *file.with_secrets],
            secret_fields=stand_ins | (self.secret_fields or {}) if is_known else None,
            secret_values=[*(self.secret_values or ()), *(file.secret_values or ())] if is_known else None,
        )

    def as_saved(self) -> tuple[str, str]:
        """Returns the values of the outputs PLAIN and SECRET."""
        plain = {name: value for name, value in vars(self).items() if not name.startswith("secret_")}
        return _pack({"format": FORMAT} | plain), _pack([self.secret_fields, self.secret_values])

    @classmethod
    def read(cls, snapshot: Snapshot, cluster: str) -> Self:
        """Returns the saved baseline, or an empty one if nothing was recorded for this cluster."""
        outputs = snapshot.outputs(HOLDER)
        if not isinstance(outputs.get(PLAIN), str):
            return cls(cluster)
        plain = _unpack(outputs[PLAIN])
        require_known_format("this stack", "applied objects", plain.pop("format"), FORMAT)
        if plain["cluster"] != cluster:
            return cls(cluster)
        fields, values = _unpack(outputs[SECRET]) if isinstance(outputs.get(SECRET), str) else (None, None)
        return cls(**plain, secret_fields=fields, secret_values=values)


def _pack(data: Any) -> str:
    """Packs data into one string: the engine's cost grows with the number of values, and it makes integers floats."""
    return base64.b64encode(zlib.compress(json.dumps(data, sort_keys=True).encode())).decode()


def _unpack(text: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(text)))
