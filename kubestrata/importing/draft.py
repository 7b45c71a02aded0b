"""What the importers fill in, and what they read from Tofu's state."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class NotTaken(Exception):
    """Says why one resource stays with Tofu."""


@dataclass(frozen=True)
class TofuResource:
    """One instance of a managed resource."""

    state: Path
    address: str
    """The address in the form that `tofu state rm` takes, such as `module.vms.proxmox_vm_qemu.node["cp-1"]`."""
    type: str
    values: dict[str, Any] = field(repr=False)
    sensitive: frozenset[tuple[str | int, ...]] = frozenset()
    """The paths within `values` that Tofu marks as sensitive."""
    depends_on: tuple[str, ...] = ()
    """The addresses of the blocks that this resource depends on, without instance keys."""
    provider: str | None = None
    """Its provider block, such as `helm`, `helm.prod` or `module.a.helm`. `tofu show -json` does not tell."""


@dataclass
class Draft:
    """Collects the importers' results in memory, so that nothing is written until all of them have succeeded."""

    name: str
    root: Path
    cluster: dict[str, Any] = field(default_factory=dict)
    apps: dict[str, Any] = field(default_factory=dict)
    vars: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """Further files, by their path in the project."""
    secrets: dict[str, str | None] = field(default_factory=dict, repr=False)
    """The value of each `${secret.KEY}`, or None where the files do not give it."""
    taken: list[TofuResource] = field(default_factory=list)
    """The resources that must be removed from Tofu's state after the move."""
    left: list[tuple[str, str]] = field(default_factory=list)
    """What was not taken over, and why."""
    notes: list[str] = field(default_factory=list)
    """The choices that were made for the user."""

    def secret(self, key: str, value: str | None) -> str:
        """Records a sensitive value under a key that no other value has, and returns its `${secret.KEY}`."""
        plain = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in key.lower()).strip("_")
        key, number = plain, 1
        while self.secrets.setdefault(key, value) != value:
            number += 1
            key = f"{plain}_{number}"
        return f"${{secret.{key}}}"
