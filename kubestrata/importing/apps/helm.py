"""Reads a Helm release from a `helm_release` resource, written by version 2 or 3 of Tofu's helm provider."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubestrata.base.data import Object, leaves, map_leaves
from kubestrata.base.errors import KeyPath, SpecError
from kubestrata.importing.draft import NotTaken, TofuResource
from kubestrata.importing.texts import Sensitive, as_secret, is_marked, marked
from kubestrata.spec import reader
from kubestrata.spec.base import free
from kubestrata.spec.declare.model import present
from kubestrata.spec.declare.values import merge, with_key

_DEFAULT_TIMEOUT = 300
_GUARDED_NUMBER = re.compile(r"pass|secret|token|key|pin|code|id$", re.IGNORECASE)
_LACKING = {
    "postrender": "has a post-renderer, whose edits the next upgrade would undo",
    "repository_cert_file": "logs in to its repository with a client certificate, which releases cannot",
    "set_wo_revision": "has write-only values, which the state does not hold",
}


@dataclass
class FoundRelease:
    name: str
    namespace: str
    chart: str
    """The chart's own name."""
    source: Object
    """The chart's source, in the keys of a release entry. Empty if the state does not tell."""
    settings: Object
    values: Object
    resource: TofuResource


def find_release(resource: TofuResource, root: Path) -> FoundRelease:
    values = resource.values
    if (status := values.get("status") or "deployed") != "deployed":
        raise NotTaken(f"is {status}. Repair it with Tofu or helm, and import again.")
    for attribute, problem in _LACKING.items():
        if values.get(attribute):
            raise NotTaken(f"{problem}. Declare it by hand.")
    about = values.get("metadata") or {}
    about = about[0] if isinstance(about, list) else about  # provider 2
    wait = values.get("wait") is not False
    settings = present(
        timeout=values.get("timeout") != _DEFAULT_TIMEOUT and values.get("timeout"), atomic=values.get("atomic")
    )
    settings |= {} if wait or "atomic" in settings else {"wait": False}
    settings |= {"hooks": False} if values.get("disable_webhooks") else {}
    source = _source(resource, root, about.get("version") or values.get("version"))
    chart = about.get("chart") or values["chart"].rpartition("/")[2]
    namespace = values.get("namespace") or "default"
    return FoundRelease(values["name"], namespace, chart, source, settings, _values(resource, about), resource)


def _source(resource: TofuResource, root: Path, version: str | None) -> Object:
    values = marked(resource.values, resource.sensitive)
    chart, repository = values["chart"], values.get("repository") or ""
    if chart.startswith("oci://"):
        source = {"chart": chart.removesuffix(f":{version}")}
    elif "://" in repository:
        source = {"repository": repository, "chart": chart.rpartition("/")[2]}
    else:
        return local_chart(Path(repository, chart), root, resource.state.parent, Path.cwd(), root)
    if any(isinstance(text, Sensitive) or re.match(r"\w+://[^/]*@", text) for text in (chart, repository)):
        raise NotTaken("has a login or a secret in its repository's address. Declare it with username and password.")
    login = present(username=values.get("repository_username"), password=as_secret(values.get("repository_password")))
    authority = values.get("repository_ca_file")
    return source | present(
        version=version, **login, ca_file=authority and os.path.relpath(resource.state.parent / authority, root)
    )


def local_chart(chart: Path, root: Path, *folders: Path) -> Object:
    for path in (folder / chart for folder in folders):
        if os.path.isfile(path if path.suffix == ".tgz" else path / "Chart.yaml"):  # noqa: PTH113 - never raises
            relative = Path(os.path.relpath(path, root)).as_posix()
            return {"chart": relative if relative.startswith("../") else f"./{relative}"}
    return {}


def _values(resource: TofuResource, about: Object) -> Object:
    """Returns the release's values, with the sensitive ones marked.

    Helm's own record has priority, but it hides `set_sensitive` and does not say which other values are sensitive.
    """
    given: Object = {}
    for index, text in enumerate(resource.values.get("values") or ()):
        hidden = is_marked(("values", index), resource.sensitive)
        try:
            document = free(reader.parse(text or "", "values").plain())
        except SpecError:
            if hidden or not about.get("values"):
                raise NotTaken(f"its values[{index}] is not plain YAML. Declare it by hand.") from None
            continue
        given = merge(given, _hidden(document) if hidden else document)
    result = json.loads(about["values"]) or {} if about.get("values") else None
    for key, value, is_cloaked in _assignments(resource):
        given = with_key(given, key, value)
        if is_cloaked and result is not None:
            result = with_key(result, key, value)
    if result is None:
        return given
    plain = {path for path, value in leaves(given) if not isinstance(value, Sensitive)}
    if len(plain) == sum(1 for _ in leaves(given)):
        return dict(result)
    return dict(_hide(result, {path for path, _ in leaves(result)} - plain))  # also hides keys Helm read differently


def _assignments(resource: TofuResource) -> Iterator[tuple[str, Any, bool]]:
    for attribute in ("set", "set_list", "set_sensitive"):
        for index, entry in enumerate(resource.values.get(attribute) or ()):
            key, text, is_cloaked = entry["name"], entry.get("value") or "", attribute == "set_sensitive"
            text = f"{{{','.join(filter(None, text))}}}" if attribute == "set_list" else text
            value = text if entry.get("type") == "literal" else _set_value(text, entry.get("type"))
            if is_cloaked or any(path[:3] == (attribute, index, "value") for path in resource.sensitive):
                value = _hide(value, {path for path, _ in leaves(value)})
            elif is_marked((attribute, index), resource.sensitive):  # provider 2 marks all entries if one is secret
                value = _hidden({key: value})[key]
            yield key, value, is_cloaked


def _set_value(text: str, kind: str | None) -> Any:
    """Parses a value as `helm --set` does."""
    if text.startswith("{") and text.endswith("}"):
        return [_set_value(item, kind) for item in re.split(r"(?<!\\),", text[1:-1])]
    text = re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)
    if kind == "string":
        return text
    if re.fullmatch(r"0|[-+]\d{1,18}|[1-9]\d{0,17}", text, re.ASCII):
        return int(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)


def _hidden(data: Object) -> Any:
    """Hides all text, and numbers under secret-like keys, since Tofu marks a whole document if one value is secret."""
    guarded = (path for path, leaf in leaves(data) if isinstance(leaf, str) or _GUARDED_NUMBER.search(str(path[-1])))
    return _hide(data, set(guarded))


def _hide(data: Any, paths: set[KeyPath]) -> Any:
    return map_leaves(data, lambda path, value: as_secret(value) if path in paths else value)
