"""A state as it is under another name of its cluster."""

import re
from typing import Any

from kubestrata.base.data import map_leaves

_REFERENCE = "pulumi:pulumi:StackReference"


def renamed(deployment: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """Rewrites the URNs, and the apps' reference to the cluster stack. No value of any other resource changes."""
    stack = rf"{re.escape(old)}(?=-(?:cluster|apps)(?:::|$))"
    in_a_urn = (rf"^(urn:pulumi:){stack}", rf"(::pulumi:pulumi:Stack::.*-){stack}", rf"(::{_REFERENCE}::.*/){stack}")

    def urn(_: object, text: Any) -> Any:
        for place in in_a_urn if isinstance(text, str) else ():
            text = re.sub(place, rf"\g<1>{new}", text)
        return text

    def resource(saved: dict[str, Any]) -> dict[str, Any]:
        own = {key: saved[key] for key in ("id", "inputs", "outputs") if key in saved}
        if saved["type"] == _REFERENCE:
            name = re.sub(rf"/{stack}", f"/{new}", saved["id"])
            own = {key: value | {"name": name} if key != "id" else name for key, value in own.items()}
        return dict(map_leaves({key: saved[key] for key in saved if key not in own}, urn)) | own

    return deployment | {"resources": list(map(resource, deployment.get("resources") or ()))}
