"""A row in the table of VM keys: all that kubestrata knows of one setting, beside its type in the cluster file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel


@dataclass(frozen=True)
class Setting:
    argument: str
    """The provider's argument, with a dot after a block's name. bpg's Tofu provider has it at the same place."""
    config: str | None
    """Its key in Proxmox's configuration of the VM, or its option in a device. None if it is read from the VM list."""
    read: Callable[[Any], Any] = lambda value: value
    """Turns Proxmox's value into the argument's, which is what the drift check compares."""
    absent: Any = None
    """What Proxmox takes the value to be when it has none."""
    restart: bool = True
    """Whether a running VM takes a new value up only when it restarts."""
    compared_unset: Literal["never", "always", "unless adopted"] = "never"
    """Whether the VM must have the `absent` value while the file does not set one."""
    send: Callable[[Any], Any] = lambda value: value
    """Turns the file's value into the argument's."""
    imported_with: str | None = None
    """Tofu's state of a clone leaves out what it inherited. Import the value only if the state has this key."""

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.argument.split("."))

    def value_in(self, config: Mapping[str, Any]) -> Any:
        return self.read(config.get(self.config or "", self.absent))


@cache
def settings_of(model: type[BaseModel]) -> dict[str, Setting]:
    """The rows that are attached to the model's fields, by key."""
    fields = model.model_fields.items()
    return {key: each for key, field in fields for each in field.metadata if isinstance(each, Setting)}


def options(value: object, first: str) -> dict[str, str]:
    """Reads `a,b=c`. The one value that may come without its key is that of `first`."""
    pairs = (part.partition("=") for part in str(value).split(",") if part)
    return dict((key, text) if equals else (first, key) for key, equals, text in pairs)


def is_on(value: object) -> bool:
    return str(value).lower() in ("1", "on", "yes", "true")


def words(value: object) -> list[str]:
    return re.findall(r"[^;, ]+", str(value))


def number_or_none(value: Any) -> int | None:
    return int(value or 0) or None
