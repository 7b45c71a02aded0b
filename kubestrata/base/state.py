"""Reads a stack's saved state. The CLI and the program fetch it in different ways, and both end up with a Snapshot."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from kubestrata.base.data import reachable
from kubestrata.base.errors import Refused

SECRET_MARK = "4dabf18193072939515e22adb298388d"  # the key by which Pulumi marks a secret value
WIRE_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"  # what stands for a value that a preview cannot know
DELETION_HOOK = "check-contents"
"""The name of the hook through which both stacks' deletions pass the gate."""


def name_of(urn: str) -> str:
    """A resource's name. For our own resources this is the address, such as `vm/cp-1`."""
    return urn.split("::", 3)[3]


def require_known_format(holder: str, record: str, found: float, known: int) -> None:
    """Call this before reading anything else of a record: a newer format may give the same keys another meaning."""
    if found > known:
        raise Refused(
            f"{holder} was written by a newer kubestrata ({record} format {found:g}; this release reads up to "
            f"{known}). Upgrade kubestrata."
        )


class SavedResource:
    """`inputs` and `outputs` have secrets in the clear and unmarked, or None for each that was not decrypted."""

    def __init__(self, raw: Mapping[str, Any], name: str = "") -> None:
        self.raw = raw
        self.urn: str = raw["urn"]
        self.type: str = raw["type"]
        self.name = name or name_of(self.urn)

    @property
    def needs(self) -> set[str]:
        """The names of the resources that it depends on."""
        return set(map(name_of, self.raw.get("dependencies") or ()))

    @cached_property
    def inputs(self) -> dict[str, Any]:
        return _opened(self.raw.get("inputs")) or {}

    @cached_property
    def outputs(self) -> dict[str, Any]:
        return _opened(self.raw.get("outputs")) or {}


@dataclass(frozen=True)
class Snapshot(Mapping[str, SavedResource]):
    """The resources by name. The user's Python may give several one name, and `resources` lists them all."""

    resources: Sequence[SavedResource] = field(default=(), repr=False)
    is_busy: bool = False
    """Whether an update had begun operations and not ended them."""
    written: str = ""

    @classmethod
    def of(cls, deployment: Mapping[str, Any]) -> Self:
        resources = [SavedResource(each) for each in deployment.get("resources") or ()]
        return cls(
            resources, bool(deployment.get("pending_operations")), deployment.get("manifest", {}).get("time", "")
        )

    @cached_property
    def _by_name(self) -> dict[str, SavedResource]:
        return {each.name: each for each in reversed(self.resources)}

    def __getitem__(self, name: str) -> SavedResource:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return reversed(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def outputs(self, name: str) -> dict[str, Any]:
        """Empty if there is no such resource."""
        return self[name].outputs if name in self else {}

    def of_kind(self, kind: str) -> dict[str, dict[str, Any]]:
        """The outputs of each resource named `kind/NAME`, by NAME."""
        return {name.partition("/")[2]: self[name].outputs for name in self if name.startswith(f"{kind}/")}

    def dependents(self, names: Iterable[str]) -> set[str]:
        """These names, and those of all resources that depend on them, however indirectly."""
        return reachable(names, lambda name: self._dependents.get(name, ()))

    @cached_property
    def _dependents(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for each in self.resources:
            for name in each.needs:
                found.setdefault(name, []).append(each.name)
        return found

    @property
    def in_kubernetes(self) -> list[SavedResource]:
        return [each for each in self.resources if each.type.startswith("kubernetes:")]

    @property
    def stack_outputs(self) -> dict[str, Any]:
        return next((each.outputs for each in self.resources if each.type == "pulumi:pulumi:Stack"), {})


def drop_resources(deployment: dict[str, Any], is_dropped: Callable[[str], bool]) -> None:
    """Takes the resources with such a URN out of an exported state, with all that a dropped provider made."""
    gone: set[str] = set()
    resources, deployment["resources"] = deployment["resources"], []
    for resource in resources:  # each comes after all that it refers to
        if is_dropped(resource["urn"]) or resource.get("provider", "").rpartition("::")[0] in gone:
            gone.add(resource["urn"])
            continue
        for link in ("parent", "deletedWith"):
            if resource.get(link) in gone:
                del resource[link]
        for needs in (resource.get("dependencies"), *resource.get("propertyDependencies", {}).values()):
            if needs:
                needs[:] = [urn for urn in needs if urn not in gone]
        deployment["resources"].append(resource)


def _opened(value: Any) -> Any:
    if isinstance(value, dict):
        if SECRET_MARK in value:
            return _opened(json.loads(value.get("plaintext", "null")))
        return {key: _opened(item) for key, item in value.items()}
    return [_opened(item) for item in value] if isinstance(value, list) else value
