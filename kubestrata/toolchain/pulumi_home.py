"""The user's own Pulumi home, and ours, which keep our plugins away from the user's other projects."""

import os
from pathlib import Path

from kubestrata.toolchain.cache import cache_dir

USERS_VARIABLE = "KUBESTRATA_USER_PULUMI_HOME"
_HOMES = "pulumi-homes"


def users() -> Path:
    """The same under the engine's environment as outside it."""
    named = os.environ.get("PULUMI_HOME")
    if named and Path(named).parent.name == _HOMES:
        named = os.environ.get(USERS_VARIABLE)
    return Path(named or Path.home() / ".pulumi").absolute()


def ours(stand_in: bool) -> Path:
    """There are two, so that runs with either command plugin can go on at once."""
    return cache_dir() / _HOMES / ("stand-in" if stand_in else "makers")


def plugin_folder(home: Path, name: str, version: str) -> Path:
    return home / "plugins" / f"resource-{name}-v{version}"
