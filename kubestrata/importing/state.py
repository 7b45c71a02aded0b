"""Reads Tofu's state, as `terraform.tfstate` or as `tofu show -json` prints it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubestrata.base.errors import KeyPath, KubestrataError
from kubestrata.importing.draft import TofuResource
from kubestrata.spec.text import decode

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 200
_IS_MANAGED = {"managed": True, "data": False, "ephemeral": False}
_EXPORT = "`tofu show -json > state.json`"


@dataclass
class TofuState:
    file: Path
    resources: list[TofuResource] = field(default_factory=list)
    left: list[tuple[str, str]] = field(default_factory=list)
    """The instances that nobody should take over, and why."""

    def add(self, resource: TofuResource, *, tainted: bool, deposed: bool) -> None:
        names = (resource.address, resource.type, *resource.depends_on)
        if not isinstance(resource.values, dict) or not all(isinstance(name, str) for name in names):
            raise TypeError
        if deposed:
            reason = "is the remains of a replacement, which Tofu has yet to destroy. Run `tofu apply` first."
            self.left.append((f"{resource.address} (deposed)", reason))
        elif tainted:
            reason = "is tainted, so it may be half made. Run `tofu apply` or `tofu untaint`, and import again."
            self.left.append((resource.address, reason))
        else:
            self.resources.append(resource)


def read_state(file: Path) -> TofuState:
    """Reads the managed resources from a state file. Data sources are skipped, because they own nothing."""
    if file.is_dir():
        file = file / "terraform.tfstate"
    with file.open("rb") as stream:
        return parse_state(stream.read(MAX_BYTES + 1), file)


def parse_state(data: bytes, file: Path) -> TofuState:
    document, state = _document(data, file), TofuState(file)
    try:
        if "format_version" in document:
            _read_shown(state, (document.get("values") or {}).get("root_module") or {})
        else:
            for block in document.get("resources") or ():
                _read_block(state, block)
    except (KeyError, TypeError, AttributeError):
        raise KubestrataError(f"{file} is not laid out as Tofu's state is. Make it anew with {_EXPORT}.") from None
    return state


def _document(data: bytes, file: Path) -> dict[str, Any]:
    def refusal(problem: str) -> KubestrataError:
        return KubestrataError(f"{file} {problem}")

    if len(data) > MAX_BYTES:
        raise refusal(f"is larger than {MAX_BYTES // 2**20} MiB. Split it with `tofu state mv`.")
    text = decode(data, str(file))
    if not text.strip():
        raise refusal(f"is empty. If the state is in a remote backend, use {_EXPORT}.")
    try:
        document = json.loads(text)
        _check(document)
    except json.JSONDecodeError as error:
        raise refusal(f"is not JSON: {error.msg}, on line {error.lineno}. Make it anew with {_EXPORT}.") from None
    except RecursionError:
        raise refusal(f"is nested deeper than {MAX_DEPTH} levels, which no state of Tofu's is.") from None
    except ValueError:
        raise refusal(f"holds a character or number that Tofu never writes. Make it anew with {_EXPORT}.") from None
    keys = document.keys() if isinstance(document, dict) else set()
    if "encrypted_data" in keys or "sops" in keys:
        raise refusal(f"is encrypted. Where Tofu has the key, run {_EXPORT}, import that file, and delete it.")
    if "planned_values" in keys:
        raise refusal(f"is a plan, not a state. Run {_EXPORT}, without a plan file.")
    if "backend" in keys and "resources" not in keys:
        raise refusal(f"only names the backend that holds the state. Run {_EXPORT}, and import that file.")
    if not keys & {"format_version", "version"}:
        raise refusal(f"is not Tofu's state. Give terraform.tfstate, or what {_EXPORT} writes.")
    if "format_version" not in keys and str(document["version"]) != "4":
        raise refusal(f"is state of version {document['version']}, and only version 4 is read. Use {_EXPORT}.")
    return dict(document)


def _check(data: Any, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(data, str):
        data.encode()  # JSON can spell half a surrogate pair, which no file can hold
    elif isinstance(data, dict | list):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            _check(item, depth + 1)


def _read_block(state: TofuState, block: dict[str, Any]) -> None:
    if not _IS_MANAGED[block["mode"]]:
        return
    address = ".".join(filter(None, (block.get("module"), block["type"], block["name"])))
    provider = re.sub(r'provider\["[^"]*?([^"/]*)"\]', r"\1", block.get("provider") or "") or None
    for instance in block.get("instances") or ():
        key = f"[{_quoted(instance['index_key'])}]" if instance.get("index_key") is not None else ""
        values = {name: _untyped(value) for name, value in (instance.get("attributes") or {}).items()}
        marks = frozenset(tuple(map(_step, path)) for path in instance.get("sensitive_attributes") or ())
        needs = tuple(instance.get("dependencies") or ())
        resource = TofuResource(state.file, address + key, block["type"], values, marks, needs, provider)
        state.add(resource, tainted=instance.get("status") == "tainted", deposed=bool(instance.get("deposed")))


def _quoted(key: str | int) -> str:
    """Returns an instance key as HCL spells it in an address."""
    return json.dumps(key, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")


def _untyped(value: Any) -> Any:
    """Unwraps an attribute of dynamic type, which Tofu stores together with its type."""
    is_dynamic = isinstance(value, dict) and value.keys() == {"value", "type"} and isinstance(value["type"], list)
    return value["value"] if is_dynamic else value


def _step(step: dict[str, Any]) -> str | int:
    key = step["value"]["value"] if step["type"] == "index" else step["value"]
    return key if isinstance(key, str | int) else "*"  # a member of a set has no key


def _read_shown(state: TofuState, module: dict[str, Any]) -> None:
    for each in module.get("resources") or ():
        if _IS_MANAGED[each["mode"]]:
            marks = frozenset(_marked(each.get("sensitive_values"), ()))
            needs = tuple(each.get("depends_on") or ())
            resource = TofuResource(state.file, each["address"], each["type"], each.get("values") or {}, marks, needs)
            state.add(resource, tainted=bool(each.get("tainted")), deposed=bool(each.get("deposed_key")))
    for child in module.get("child_modules") or ():
        _read_shown(state, child)


def _marked(marks: Any, path: KeyPath) -> Iterator[KeyPath]:
    if marks is True:
        yield path
    elif isinstance(marks, dict | list):
        for key, below in marks.items() if isinstance(marks, dict) else enumerate(marks):
            yield from _marked(below, (*path, key))
