"""Keeps secrets out of findings."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from kubestrata.base.data import Object
from kubestrata.base.finding import MASK
from kubestrata.kube.fields import FieldDifference


def shown(each: FieldDifference, live: Object, secrets: Sequence[str] | None, *, with_secrets: bool) -> tuple[Any, Any]:
    """Returns the declared and the live value, masked if need be. `secrets` is None if their values are unknown.

    A chart may have put a secret anywhere, in any form. So of a release or object that was given one, only numbers,
    switches, labels and images are shown.
    """
    values = each.declared, each.live
    text = json.dumps(values)
    forms = (form for secret in secrets or () for form in (json.dumps(secret)[1:-1], _base64(secret)))
    is_harmless = secrets is not None and (each.path[-1] == "image" or "labels" in each.path[-2:])
    is_content = live["kind"] == "Secret" and each.path[:2] != ("metadata", "labels") and each.path[0] != "type"
    if is_content or (with_secrets and not is_harmless) or any(form in text for form in forms):
        return _masked(each.declared), _masked(each.live)
    return values


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _masked(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float) else MASK
