"""What `import` tells the user: what stays behind, and the steps that finish the move."""

import shlex
from collections.abc import Collection, Iterator
from pathlib import Path

from kubestrata.importing.draft import Draft


def left_behind(draft: Draft) -> Iterator[str]:
    yield from (f"\n{note}" for note in draft.notes)
    if draft.left:
        yield "\nNot taken over:"
        yield from (f"  {what}: {why}" for what, why in dict.fromkeys(draft.left))


def next_steps(draft: Draft, program: str, storing: str | None, used: Collection[str]) -> Iterator[str]:
    """Yields the steps. `storing` is the command to store the secrets (None if done), `used` the files' secret keys."""
    name = draft.name
    yield "\nNext:"
    if storing and (known := [key for key in used if draft.secrets.get(key)]):
        yield f"  # Encrypts the values of {len(known)} ${{secret.…}} into the stacks, without showing them."
        yield f"  {storing}"
    yield from (f"  {program} secret set {name} {key}" for key in sorted(used) if not draft.secrets.get(key))
    yield f"  {program} plan {name}"
    yield f"  {program} up {name}"
    states: dict[Path, list[str]] = {}
    for resource in draft.taken:
        states.setdefault(resource.state, []).append(resource.address)
    for state, addresses in states.items():
        yield f"\nAfter `up`, in the root module of {state}:"
        yield from (f"  {shlex.join(['tofu', 'state', 'rm', address])}" for address in dict.fromkeys(addresses))
    if states:
        yield (
            "\nThen delete those blocks from the .tf files, or the next `tofu apply` makes them a second time. "
            "Delete no block before its `tofu state rm`: Tofu would destroy what it stands for."
        )
