"""Writes the types of the components' arguments, from the cluster file's schema."""

from collections.abc import Iterable, Iterator
from typing import Any

from kubestrata.base.layout import PACKAGE

SHAPES_FILE = PACKAGE / "components" / "shapes.py"
_HEAD = '''"""The cluster file's keys as Python types. `python -m kubestrata.spec.schema` writes this file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from pulumi import Input
'''
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_OF_MACHINES = ("proxmox", "ssh", "node_pools", "nodes", "allow_delete")
_NOT_OF_A_CLUSTER = ("kubeconfig", "context", "identity", "backup", "python", "proxmox", "allow_delete")


def shapes_text(schema: dict[str, Any]) -> str:
    models, used = schema["$defs"], list[str]()

    def annotation(field: Any) -> str:
        if not isinstance(field, dict):
            return "Any"
        if "$ref" in field:
            used.append(name := field["$ref"].rpartition("/")[2])
            return f"{name}Dict"
        if "anyOf" in field:
            return " | ".join(dict.fromkeys(annotation(each) for each in field["anyOf"] if each != {"type": "null"}))
        if "enum" in field or "const" in field:
            return f"Literal{field.get('enum') or [field['const']]}".replace("'", '"')
        kind = field.get("type")
        if kind in ("array", "object"):
            inner = field.get("items") or field.get("additionalProperties")
            inner = inner or next(iter(field.get("patternProperties", {}).values()), None)
            item = "Any" if annotation(inner) == "Any" else f"Input[{annotation(inner)}]"
            return f"Sequence[{item}]" if kind == "array" else f"Mapping[str, {item}]"
        return " | ".join(_SCALARS[each] for each in ([kind] if isinstance(kind, str) else kind)) if kind else "Any"

    def arguments(name: str, model: dict[str, Any], keys: Iterable[str]) -> Iterator[str]:
        yield f"\n\n@dataclass(kw_only=True)\nclass {name}Keys:"
        yield from (f"    {key}: Input[{annotation(model['properties'][key])}] | None = None" for key in keys)

    cluster, apps = models["Cluster"], models["Apps"]
    lines = [
        *arguments("Shared", schema, ("vars", "drift")),
        *arguments("Machines", cluster, _OF_MACHINES),
        *arguments("Cluster", cluster, (key for key in cluster["properties"] if key not in _NOT_OF_A_CLUSTER)),
        *arguments("Apps", apps, (key for key in apps["properties"] if key != "python")),
    ]
    for number, name in enumerate(used):  # grows
        if name not in used[:number]:
            lines.append(f"\n\nclass {name}Dict(TypedDict, total=False):")
            lines += [f"    {key}: Input[{annotation(field)}]" for key, field in models[name]["properties"].items()]
    return _HEAD + "\n".join(lines) + "\n"
