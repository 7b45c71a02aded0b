"""Locates the user's Pulumi home and our separate ones, which keep our plugins out of the user's other projects."""

import os
from pathlib import Path

from kubestrata.toolchain.cache import cache_dir

USERS_VARIABLE = "KUBESTRATA_USER_PULUMI_HOME"
_HOMES = "pulumi-homes"


def users() -> Path:
    """Returns the user's own Pulumi home, even under the engine's environment, where PULUMI_HOME names one of ours."""
    named = os.environ.get("PULUMI_HOME")
    if named and Path(named).parent.name == _HOMES:
        named = os.environ.get(USERS_VARIABLE)
    return Path(named or Path.home() / ".pulumi").absolute()


def ours(stand_in: bool) -> Path:
    """Returns kubestrata's Pulumi home. Each command plugin has its own, so that runs with either can overlap."""
    return cache_dir() / _HOMES / ("stand-in" if stand_in else "makers")


def plugin_folder(home: Path, name: str, version: str) -> Path:
    return home / "plugins" / f"resource-{name}-v{version}"
