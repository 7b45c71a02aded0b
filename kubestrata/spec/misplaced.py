"""Finds keys of the cluster file in a stack's configuration, where they would have no effect."""

import re
from collections.abc import Iterable
from typing import get_args

from kubestrata.base.errors import KubestrataError
from kubestrata.spec.base import Model
from kubestrata.spec.load import ClusterFile, Spec

_NAMESPACES = ("kubestrata", "kubernetes", "proxmoxve")


def _word(text: str) -> str:
    return re.sub(r"[-_]", "", text.lower())


def _places() -> list[list[str]]:
    """Every key that is no entry of a list or mapping, the outermost first."""
    found: list[list[str]] = []
    models: list[tuple[list[str], type[Model]]] = [([], ClusterFile)]
    for path, model in models:  # grows
        for name, field in model.model_fields.items():
            found.append([*path, name])
            kinds = get_args(field.annotation) if type(None) in get_args(field.annotation) else [field.annotation]
            models += [(found[-1], kind) for kind in kinds if isinstance(kind, type) and issubclass(kind, Model)]
    return found


def require_none(spec: Spec, project: str, keys: Iterable[str]) -> None:
    """A key that the user's own Python names is that Python's."""
    if not (keys := [key for key in keys if not key.startswith(("secret:", "pulumi:"))]):
        return
    python = b"".join((spec.root / file).read_bytes() for file in (*spec.cluster.python, *spec.apps.python))
    places, reasons = _places(), []
    for key in keys:
        namespace, _, name = key.partition(":")
        is_a_providers = namespace in _NAMESPACES[1:]
        if (python and is_a_providers) or re.search(rb"['\":]%s['\"]" % re.escape(name.encode()), python):
            continue
        words = [*[namespace] * (namespace not in (project, *_NAMESPACES)), *name.split(".")]
        wanted = list(map(_word, words))
        if place := next((each for each in places if list(map(_word, each[-len(wanted) :])) == wanted), None):
            file = spec.document.file if spec.document else "the cluster file"
            reasons.append(
                f"the configuration key {key} has no effect. Set {'.'.join(place)} in {file}, "
                f"and run `pulumi config rm {key}`."
            )
    if reasons:
        raise KubestrataError("\n".join(reasons))
