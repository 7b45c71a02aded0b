"""What the last `up` of the apps stack left, as the observer's baseline.

The resources' own inputs cannot serve: a refresh overwrites them with the live values. So this is kept in the outputs
of a component, which no refresh touches and no plan counts as a change.
"""

import base64
import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

from kubestrata.apps.inputs import Inputs
from kubestrata.base.data import Object
from kubestrata.base.masking import Masker
from kubestrata.base.state import Snapshot, require_known_format
from kubestrata.spec.apps import Apps
from kubestrata.spec.declare.model import Declared
from kubestrata.spec.strings import secret_keys

FORMAT = 2
HOLDER = "objects"
"""The name of the component whose outputs hold the baseline."""
PLAIN, SECRET = "applied", "applied_secrets"
"""The names of that component's two outputs: the plain part of the baseline, and the secret part."""
PYTHON = "python/"
"""The prefix of the keys in `objects` of what the user's Python made."""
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
    leaving: list[str] = field(default_factory=list)
    """What that `up` was about to delete. Deletions come after the record, so these count while the state has them."""
    implicit: list[str] | None = None
    """The namespaces that were made for a release. Format 1 does not tell."""
    definitions: dict[str, list[str]] = field(default_factory=dict)
    """For each release, the names of the CRDs in its chart's `crds/` that the cluster had."""
    kept: dict[str, list[str]] = field(default_factory=dict)
    """For each address, the drift that `--keep-drift` wrote back, in the form of `inherited`. It looks like ours."""
    written_with: str = ""
    """A digest of the kubestrata and the kubeconfig with which the engine last saw every resource."""
    secret_fields: dict[str, Object] | None = None
    """The secret fields of each object by address, or None if the state was not decrypted."""
    secret_values: list[str] | None = None
    secret_products: dict[str, list[str]] = field(default_factory=dict)
    """For each release that Helm has run with secrets, the values that its chart made of them, such as a hash."""

    @classmethod
    def declared(cls, cluster: str, declared: Declared, apps: Apps, inputs: Inputs) -> Self:
        """Returns the baseline that an `up` of the file would leave."""
        objects, secret_fields, keys = {}, {}, set()
        for address, item in declared.objects.items():
            body, hidden = inputs.of(item)
            objects[address] = {name: value for name, value in body.items() if name not in hidden}
            if parts := {name: body[name] for name in hidden if name in body}:
                secret_fields[address] = parts
                keys |= secret_keys(item.body)
        managed = {address: each for address, each in declared.releases.items() if not each.settings.install_only}
        used = {address: found for address, each in managed.items() if (found := secret_keys(each.values))}
        return cls(
            cluster,
            objects,
            dict.fromkeys(managed),
            {name: entry.model_dump(mode="json") for name, entry in apps.access.items() if entry.can or entry.cannot},
            sorted([*secret_fields, *used]),
            implicit=[address for address, item in declared.objects.items() if item.if_missing],
            secret_fields=secret_fields,
            secret_values=[inputs.secret(key) for key in sorted(keys.union(*used.values()))],
        )

    @property
    def addresses(self) -> set[str]:
        return {*self.objects, *self.releases}

    @cached_property
    def masker(self) -> Masker:
        return Masker([*(self.secret_values or ()), *(each for made in self.secret_products.values() for each in made)])

    def is_blind_for(self, address: str) -> bool:
        """Whether the object or release may hold secrets that `masker` does not know."""
        is_unrecorded = address.startswith(("release/", PYTHON)) and address not in self.secret_products
        return address in self.with_secrets and (self.secret_values is None or is_unrecorded)

    @property
    def made_for_releases(self) -> Collection[str]:
        if self.implicit is not None:
            return self.implicit
        homes = {f"namespace/{address.split('/')[1]}" for address in self.releases} & self.objects.keys()
        return {address for address in homes if "labels" not in self.objects[address]["metadata"]}

    def only(self, addresses: Collection[str]) -> Self:
        return replace(
            self,
            objects={address: body for address, body in self.objects.items() if address in addresses},
            releases={address: number for address, number in self.releases.items() if address in addresses},
        )

    def but_as_in(self, other: "Applied", addresses: Collection[str]) -> Self:
        """This baseline, except that these addresses are as `other` has them, or absent if it lacks them."""

        def mixed(own: Mapping[str, Any] | None, others: Mapping[str, Any] | None) -> dict[str, Any]:
            kept = {address: each for address, each in (own or {}).items() if address not in addresses}
            return kept | {address: each for address, each in (others or {}).items() if address in addresses}

        names = ("objects", "releases", "inherited", "definitions", "secret_fields", "secret_products")
        parts: dict[str, Any] = {name: mixed(getattr(self, name), getattr(other, name)) for name in names}
        with_secrets = [address for address in other.with_secrets if address in addresses]
        return replace(
            self,
            **parts,
            with_secrets=sorted({*self.with_secrets, *with_secrets}),
            implicit=sorted({*(self.implicit or ()), *(each for each in other.made_for_releases if each in addresses)}),
            secret_values=sorted({*(self.secret_values or ()), *(other.secret_values or () if with_secrets else ())}),
        )

    def in_state(self, saved: Collection[str]) -> Self:
        """Leaves out what the last `up` did delete."""
        return self.only(self.addresses - set(self.leaving).difference(saved))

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
        plain = {each.name: getattr(self, each.name) for each in fields(self) if not each.name.startswith("secret_")}
        return _pack({"format": FORMAT} | plain), _pack([self.secret_fields, self.secret_values, self.secret_products])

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
        secret = _unpack(outputs[SECRET]) if isinstance(outputs.get(SECRET), str) else ()
        return cls(**plain, **dict(zip(("secret_fields", "secret_values", "secret_products"), secret, strict=False)))


def _pack(data: Any) -> str:
    """Packs data into one string: the engine's cost grows with the number of values, and it makes integers floats."""
    return base64.b64encode(zlib.compress(json.dumps(data, sort_keys=True).encode())).decode()


def _unpack(text: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(text)))
