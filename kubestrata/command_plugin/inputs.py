"""The inputs of `local.Command` that the stand-in serves."""

from collections.abc import Callable, Iterator
from typing import Any

from kubestrata.base.data import Object
from kubestrata.command_plugin.values import is_unknown, revealed

LOGGED_STREAMS = {"stdoutAndStderr": ("stdout", "stderr"), "stdout": ("stdout",), "stderr": ("stderr",), "none": ()}
WAY_OUT = (
    "Install the maker's plugin into your own Pulumi home (~/.pulumi/plugins/resource-command-v1.2.1/) or on PATH, "
    "and leave KUBESTRATA_COMMAND_PLUGIN unset."
)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


_SHAPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(("create", "update", "delete", "stdin", "dir"), ("a string", _is_text)),
    "addPreviousOutputInEnv": ("true or false", lambda value: isinstance(value, bool)),
    "environment": ("a map of strings", lambda value: isinstance(value, dict) and all(map(_is_text, value.values()))),
    "interpreter": ("a list of strings", lambda value: isinstance(value, list) and all(map(_is_text, value))),
    "logging": (f"one of {', '.join(LOGGED_STREAMS)}", lambda value: _is_text(value) and value in LOGGED_STREAMS),
    "triggers": ("a list", lambda value: isinstance(value, list)),
}


def declared(properties: Object) -> Object:
    """Returns the properties without null values and without the engine's own `__` keys."""
    return {key: value for key, value in properties.items() if value is not None and not key.startswith("__")}


def faults(inputs: Object) -> Iterator[tuple[str, str]]:
    for key, value in revealed(inputs).items():
        if key not in _SHAPES:
            yield key, f"kubestrata's stand-in command plugin does not support {key}. {WAY_OUT}"
        elif value is not None and not is_unknown(value) and not _SHAPES[key][1](value):
            yield key, f"{key} must be {_SHAPES[key][0]}"
