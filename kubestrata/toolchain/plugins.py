"""Finds and gets the resource plugins, each at its Python SDK's version."""

import functools
import os
import time
from pathlib import Path

from kubestrata.base.errors import ToolError
from kubestrata.toolchain import cache, gobuild, makers, on_path, pins, pulumi_home
from kubestrata.toolchain.download import install_release
from kubestrata.toolchain.host import this_host
from kubestrata.toolchain.sources import Offer, Unavailable, acquire, allowed, installed

PLUGINS = tuple(makers.PLUGIN_OWNERS)
_RETRY_SECONDS = 24 * 3600


def file_name(name: str) -> str:
    return f"pulumi-resource-{name}"


@functools.cache
def sdk_version(name: str) -> str:
    from importlib import metadata

    if name not in PLUGINS:
        raise ToolError(f"{name!r} is not a plugin that kubestrata installs. It installs: {', '.join(PLUGINS)}.")
    return metadata.version(f"pulumi-{name}")


def makers_plugin(name: str) -> Path | None:
    """The maker's plugin if it is here: on PATH, in the user's Pulumi home, or downloaded earlier."""
    folder = pulumi_home.plugin_folder(pulumi_home.users(), name, sdk_version(name))
    if allowed("path"):
        if found := next(on_path.candidates(file_name(name)), None):
            return found
        # Pulumi keeps a .partial file beside a plugin until it is installed in full.
        if os.access(folder / file_name(name), os.X_OK) and not Path(f"{folder}.partial").exists():
            return folder / file_name(name)
    downloaded = installed(_offers(name)[:1])
    return downloaded / file_name(name) if downloaded else None


def present(name: str) -> Path | None:
    if found := makers_plugin(name):
        return found
    built = installed(_offers(name))
    return built / file_name(name) if built else None


def ensure_plugin(name: str) -> Path:
    if found := present(name):
        return found
    version = sdk_version(name)
    way_out = (
        f"Get {file_name(name)} {version} from {makers.GITHUB}/{makers.PLUGIN_OWNERS[name]}/pulumi-{name} "
        f"on another machine, and put it into {pulumi_home.plugin_folder(pulumi_home.users(), name, version)}."
    )
    return acquire(f"The {name} plugin {version}", _offers(name), way_out) / file_name(name)


def try_command_plugin() -> None:
    """Tries to install the command plugin. It has a stand-in, so a failed download is not retried for a day."""
    failure = cache.cache_dir() / f"command-{sdk_version('command')}.unavailable"
    if not allowed("maker") or (failure.exists() and time.time() - failure.stat().st_mtime < _RETRY_SECONDS):
        return
    try:
        ensure_plugin("command")
    except Unavailable as error:
        cache.write(failure, f"{error}\n")
        failure.touch()


def _offers(name: str) -> list[Offer]:
    version = sdk_version(name)
    release = makers.plugin(name, version, this_host())
    offers = [Offer("maker", f"{file_name(name)}-{version}", functools.partial(install_release, release))]
    if name == "kubernetes":
        built = f"{file_name(name)}-{pins.KUBERNETES_PLUGIN_BUILT}"
        offers.append(Offer("registries", built, gobuild.build_kubernetes_plugin))
    return offers
