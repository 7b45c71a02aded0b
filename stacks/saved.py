"""Reads what a stack saved in its last update, so that the program can refuse a change before anything runs."""

import time
from dataclasses import dataclass
from typing import Any

import pulumi

from kubestrata.base.state import name_of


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
    answer = _read(qualified(stack or pulumi.get_stack()))
    return {
        name_of(urn): SavedResource(resource["type"], resource.get("outputs") or {})
        for urn, resource in (answer.get("outputs") or {}).items()
    }


def _read(stack: str, tries: int = 20) -> Any:
    try:
        return pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", {"stackName": stack}).value
    except Exception as error:
        # The engine saves state as the program starts, and a file backend cannot be read during that write.
        if tries == 1 or "failed to load checkpoint" not in str(error):
            raise
    time.sleep(0.25)
    return _read(stack, tries - 1)
