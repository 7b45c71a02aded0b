"""Renders a release as Helm will, and finds out which of its values are random and which come of a secret."""

import re
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import yaml

from kubestrata.base.changes import GENERATED
from kubestrata.base.data import Object, leaves
from kubestrata.base.masking import Masker
from kubestrata.changes.entry import Veil
from kubestrata.helm.client import Helm, HelmError, Order
from kubestrata.helm.manifests import HOOK, objects_in
from kubestrata.kube.fields import as_stored
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.reading import together
from kubestrata.spec.strings import fill_secrets, secret_keys

_NOT_YET = re.compile("no matches for kind|resource mapping not found|another operation|has no deployed releases")
_CLASSES = ("abcdef", string.ascii_lowercase[6:], "ABCDEF", string.ascii_uppercase[6:], string.digits[1:])
_ANOTHER = str.maketrans("".join(_CLASSES) + "0", "".join(each[1:] + each[0] for each in _CLASSES) + "7")


@dataclass(frozen=True)
class Rendering:
    objects: list[Object] = field(repr=False)
    hooks: list[Object] = field(repr=False)
    veil: Veil
    products: list[str] | None = field(repr=False)
    """The values that the chart made of secrets, other than by an encoding. None if that could not be found out."""


@dataclass(frozen=True)
class Renderer:
    helm: Helm
    live: LiveObjects | None
    secret: Callable[[str], str]
    masker: Masker
    kubernetes: str | None = None
    """The version to render for while there is no cluster."""

    def render(self, order: Order, coming: Sequence[str] = (), *, thorough: bool = True) -> Rendering:
        """`coming` are the API versions and kinds that the cluster will have gained by then. Raises HelmError."""
        orders = [order] * (2 if thorough else 1)
        if thorough and secret_keys(order.release.values):
            orders.append(replace(order, values=fill_secrets(order.release.values, self._decoy)))
        first, *others = together(lambda each: self._attempt(each, coming), orders)
        if isinstance(first, HelmError):
            raise first
        generated = set(_differing(first, others[0])) if others and isinstance(others[0], list) else set()
        products: list[str] | None = None if secret_keys(order.release.values) else []
        if len(others) > 1 and isinstance(others[1], list):
            decoys = Masker(map(self._decoy, secret_keys(order.release.values)))
            known = self.masker.plus(decoys.secrets)
            products = sorted(set(_differing(first, others[1], known.text)) - generated)
        veil = Veil(self.masker.plus(products or ()), Masker(generated, GENERATED), blind=products is None)
        hooks = [body for body in first if HOOK in (body["metadata"].get("annotations") or {})]
        return Rendering([body for body in first if not any(body is hook for hook in hooks)], hooks, veil, products)

    def _decoy(self, key: str) -> str:
        """Another text of the same shape, which passes the same checks."""
        text = self.secret(key)
        return text if text in ("true", "false") else text.translate(_ANOTHER)

    def _attempt(self, order: Order, coming: Sequence[str]) -> list[Object] | HelmError:
        try:
            return list(map(as_stored, objects_in(self._text(order, coming), order.release.namespace, self.live)))
        except yaml.YAMLError:
            return HelmError("its output is not YAML that can be read")
        except HelmError as error:
            return error

    def _text(self, order: Order, coming: Sequence[str]) -> str:
        if not self.live:
            return self.helm.template(order, self.kubernetes, coming)
        try:
            if not coming:
                return self.helm.rehearse(order)
        except HelmError as error:
            if not _NOT_YET.search(str(error)):
                raise
        return self.helm.template(order, self.live.version, [*self.live.capabilities(), *coming])


def _differing(one: list[Object], other: list[Object], plain: Callable[[str], str] = str) -> Iterator[str]:
    """Yields the values of `one`, or their lines, that `other` does not have in the same place."""
    theirs = dict(leaves(other))
    for path, value in leaves(one):
        if value != (counterpart := theirs.get(path)) and not isinstance(value, bool):
            lines, others = str(value).split("\n"), str(counterpart).split("\n")
            pairs = zip(lines, others, strict=True) if len(lines) == len(others) else [(str(value), str(counterpart))]
            yield from (line.strip() for line, another in pairs if plain(line) != plain(another))
