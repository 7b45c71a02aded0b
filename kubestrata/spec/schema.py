"""The JSON Schema of a cluster file, and the reference page and the Python types that are made from it.

`python -m kubestrata.spec.schema` rewrites all three in a checkout.
"""

import ast
import inspect
import json
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from kubestrata.base.layout import PACKAGE
from kubestrata.spec.base import Model
from kubestrata.spec.load import ClusterFile
from kubestrata.spec.scaffold import SCHEMA
from kubestrata.spec.shapes import SHAPES_FILE, shapes_text

SCHEMA_FILE = PACKAGE / "spec" / SCHEMA
REFERENCE_FILE = PACKAGE.parent / "docs" / "reference.md"
Schema = dict[str, Any]

_INTRODUCTION = """# Reference

Every key of a cluster file, generated from the models by `python -m kubestrata.spec.schema`.
[Cluster files](cluster-files.md) explains merging and substitution.
"""


@cache
def _docstrings(model: type) -> dict[str, str]:
    """The text under each field that the class itself declares."""
    body = next(node for node in ast.parse(inspect.getsource(model)).body if isinstance(node, ast.ClassDef)).body
    return {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(below.value))
        if isinstance(below, ast.Expr)
        else ""
        for field, below in pairwise([*body, None])
        if isinstance(field, ast.AnnAssign)
    }


class _Described(GenerateJsonSchema):
    """Adds the fields' docstrings here, since pydantic would read them from the source at every start."""

    def model_schema(self, schema: Any) -> Schema:
        described = super().model_schema(schema)
        model = schema["cls"]
        texts: dict[str, str] = {}
        for each in reversed(model.__mro__):
            texts |= _docstrings(each) if issubclass(each, Model) else {}
        for name, field in model.model_fields.items():
            if texts.get(name) and (key := field.alias or name) in described["properties"]:
                described["properties"][key]["description"] = texts[name]
        return described


def _strict() -> Schema:
    return ClusterFile.model_json_schema(schema_generator=_Described)


def json_schema() -> Schema:
    """Returns the schema for editors. They see one file and not what it extends, so any key may be absent or null."""
    schema = _strict()
    for model in (schema, *schema["$defs"].values()):
        model.pop("required", None)
        for field in model.get("properties", {}).values():
            field.pop("title", None)
            notes = {key: field.pop(key) for key in ("description", "default") if key in field}
            choices = [choice for choice in field.get("anyOf", [dict(field)]) if choice != {"type": "null"}]
            field.clear()
            field.update(notes, anyOf=[*choices, {"type": "null"}, {"$ref": "#/$defs/Variable"}])
    schema["patternProperties"] = {"^x-": {"description": "Ignored: a place for anchors."}}
    schema["$defs"]["Variable"] = {"type": "string", "pattern": r"\$\{var\."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def schema_text() -> str:
    return json.dumps(json_schema(), indent=1) + "\n"


def types_text() -> str:
    return shapes_text(_strict())


def reference_text() -> str:
    schema = _strict()
    models = {"ClusterFile": schema, **schema["$defs"]}
    order = ["ClusterFile"]
    lines = [_INTRODUCTION]
    for name in order:  # grows as further models are mentioned
        model = models[name]
        lines += [
            f"## {name}\n",
            f"{_sentence(model)}\n",
            "| Key | Type | Default | Meaning |",
            "| --- | --- | --- | --- |",
        ]
        for key, field in model.get("properties", {}).items():
            order += [each for each in dict.fromkeys(_mentioned(field)) if each not in order]
            default = "required" if key in model.get("required", ()) else _default(field)
            meaning = _sentence(field) or next((_sentence(models[each]) for each in _mentioned(field)), "")
            lines.append(f"| `{key}` | {_type(field)} | {default} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def _sentence(schema: Schema) -> str:
    return " ".join(schema.get("description", "").split()).replace("|", r"\|")


def _default(field: Schema) -> str:
    value = field.get("default")
    return "" if value is None or value in ([], "") or isinstance(value, dict) else f"`{json.dumps(value)}`"


def _mentioned(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and "$ref" in schema:
        yield schema["$ref"].rpartition("/")[2]
    elif isinstance(schema, dict | list):
        for item in schema.values() if isinstance(schema, dict) else schema:
            yield from _mentioned(item)


def _type(schema: Any) -> str:
    if not isinstance(schema, dict) or not schema.keys() - {"title", "description", "default"}:
        return "anything"
    if "$ref" in schema:
        name = next(_mentioned(schema))
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(_type(choice) for choice in schema["anyOf"] if choice != {"type": "null"})
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    kind = schema["type"]
    if kind == "array":
        return f"list of {_type(schema.get('items'))}"
    if kind == "object":
        return f"mapping to {_type(schema.get('additionalProperties'))}"
    return schema.get("format") or (
        "text" if "string" in kind else " or ".join(kind) if isinstance(kind, list) else kind
    )


if __name__ == "__main__":
    SCHEMA_FILE.write_text(schema_text(), encoding="utf-8")
    REFERENCE_FILE.write_text(reference_text(), encoding="utf-8")
    SHAPES_FILE.write_text(types_text(), encoding="utf-8")
