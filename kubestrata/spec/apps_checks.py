"""Faults in the `apps:` section that no single key shows."""

from collections.abc import Iterator
from pathlib import Path

from kubestrata.errors import Fault
from kubestrata.spec.apps import Apps
from kubestrata.spec.files import missing_files
from kubestrata.spec.strings import Scope, secret_keys


def check_apps(apps: Apps, root: Path, scope: Scope) -> Iterator[Fault]:
    yield from missing_files(root, ("apps", "python"), apps.python)


def apps_secret_keys(apps: Apps, root: Path, scope: Scope) -> set[str]:
    """The secrets that the apps stack needs."""
    return secret_keys(apps)
