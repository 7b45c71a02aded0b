"""Reads saved state from inside a running program."""

from weakref import WeakKeyDictionary

import pulumi

from kubestrata.base import sdk
from kubestrata.base.errors import KubestrataError
from kubestrata.base.state import SavedResource, Snapshot
from kubestrata.base.waiting import attempts

_AT_THE_START: WeakKeyDictionary[pulumi.Resource, Snapshot] = WeakKeyDictionary()


def qualified(stack: str) -> str:
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{stack}"


def this_run() -> pulumi.Resource:
    """The stack's own resource. One process may run several programs in turn, and each has another."""
    root = pulumi.runtime.get_root_resource()
    assert root
    return root


def own_state() -> Snapshot:
    """The running stack's, as it was before its first component."""
    if (run := this_run()) not in _AT_THE_START:
        _AT_THE_START[run] = _saved_state(pulumi.get_stack())
    return _AT_THE_START[run]


def _saved_state(stack: str) -> Snapshot:
    for _ in attempts(5, 0.25):
        try:
            found = sdk.saved_resources(qualified(stack))
            return Snapshot([SavedResource({**each, "urn": urn}) for urn, each in found.items()])
        except Exception as error:  # the SDK has no narrower type
            # The engine saves state as the program starts, and a file backend cannot be read during that write.
            if "failed to load checkpoint" not in str(failure := error):
                break
    raise failure


def saved_state_if_any(stack: str) -> Snapshot:
    """Returns another stack's state, which is empty if that stack was never made."""
    try:
        return _saved_state(stack)
    except Exception as error:  # the SDK has no narrower type
        if any(words in str(error) for words in ("unknown stack", "no stack named", "not found")):
            return Snapshot()
        raise KubestrataError(f"{stack} cannot be read: {error}") from None


def part_of(state: Snapshot, urn: str, address: str) -> Snapshot:
    """The component that had this URN, under `address`, and its resources under theirs."""
    _, _, types, name = urn.split("::", 3)
    found = [SavedResource(each.raw, address) for each in state.resources if each.urn == urn]
    for each in state.resources:
        if each.name.startswith(f"{name}:") and each.urn.split("::")[2].startswith(f"{types}$"):
            found.append(SavedResource(each.raw, each.name.removeprefix(f"{name}:")))
    return Snapshot(found)


def users_objects(state: Snapshot) -> list[SavedResource]:
    """The Kubernetes resources that no component of ours made, under names that are nobody's address."""
    theirs = (each for each in state.in_kubernetes if "kubestrata:" not in each.urn.split("::")[2])
    return [SavedResource(each.raw, f"the program's {number}") for number, each in enumerate(theirs)]
