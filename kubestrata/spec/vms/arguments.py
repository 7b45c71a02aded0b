"""Checks `vm.extra` against the arguments that the provider's SDK declares."""

import functools
import inspect
import re
import typing
from collections.abc import Iterator
from typing import Any

from kubestrata.base.errors import Fault, KeyPath
from kubestrata.spec.base import nearest
from kubestrata.spec.vms.extra import RESERVED, dotted_path

_SCALARS: dict[str, tuple[tuple[type, ...], str]] = {
    "bool": ((bool,), "true or false"),
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "str": ((str,), "text. Put it in quotes"),
}


def check_extra(extra: dict[str, Any], key: KeyPath) -> Iterator[Fault]:
    for fault in _check_block(extra, "VmLegacyArgs", ()) if extra else ():
        yield Fault((*key, *fault.key), fault.message)


@functools.cache
def _parameters(block: str) -> dict[str, inspect.Parameter]:
    import pulumi_proxmoxve  # slow, and most files have no extra

    return dict(list(inspect.signature(getattr(pulumi_proxmoxve, block).__init__).parameters.items())[1:])


def argument_names(block: str) -> list[str]:
    """Returns the SDK's argument names for a block such as `Cpu`, or for the VM itself if `block` is empty."""
    return list(_parameters(f"VmLegacy{block}Args"))


def _check_block(data: Any, block: str, key: KeyPath) -> Iterator[Fault]:
    if not isinstance(data, dict):
        yield Fault(key, "must be a mapping.")
        return
    parameters = _parameters(block)
    for name, parameter in parameters.items():
        is_ours = dotted_path((*key, name)) in RESERVED
        if parameter.default is parameter.empty and name not in data and not is_ours:
            yield Fault(key, f"needs {name}.")
    for name, value in data.items():
        here = (*key, name)
        if dotted_path(here) in RESERVED:
            yield Fault(here, RESERVED[dotted_path(here)])
        elif name not in parameters:
            hint = nearest(name, parameters) or f" Valid here: {', '.join(parameters)}."
            yield Fault(here, f"is no argument of the provider.{hint}")
        elif value is not None:
            yield from _check_value(value, typing.get_args(parameters[name].annotation)[0], here)


def _check_value(value: Any, kind: Any, key: KeyPath) -> Iterator[Fault]:
    """`kind` is the first member of the SDK's `Input[...]` union, which is the plain type."""
    if typing.get_origin(kind):
        if not isinstance(value, list):
            yield Fault(key, "must be a list.")
            return
        for index, item in enumerate(value):
            yield from _check_value(item, typing.get_args(typing.get_args(kind)[0])[0], (*key, index))
    elif block := re.search(r"VmLegacy\w+Args", str(kind)):
        yield from _check_block(value, block[0], key)
    elif type(value) not in _SCALARS[kind.__name__][0]:
        yield Fault(key, f"must be {_SCALARS[kind.__name__][1]}.")
