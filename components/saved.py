"""Reads what a stack saved in its last update, so that the program can refuse a change before anything runs."""

from dataclasses import dataclass
from typing import Any

import pulumi


@dataclass(frozen=True)
class SavedResource:
    type: str
    outputs: dict[str, Any]
    """Secrets come unmarked: never pass one on without marking it again."""


Saved = dict[str, SavedResource]


def qualified(stack: str) -> str:
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{stack}"


def saved_resources(stack: str | None = None) -> Saved:
    """By resource name, which is the address. Of this stack, unless another of the project is named."""
    arguments = {"stackName": qualified(stack or pulumi.get_stack())}
    answer = pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", arguments).value
    return {
        urn.split("::", 3)[3]: SavedResource(resource["type"], resource.get("outputs") or {})
        for urn, resource in (answer.get("outputs") or {}).items()
    }
