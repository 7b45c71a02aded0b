"""The environment under which plain `pulumi` finds the engine, its language host and the plugins."""

import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from kubestrata.base.console import say
from kubestrata.base.errors import ToolError
from kubestrata.toolchain import cache, conda, gobuild, interpreter, makers, on_path, pins, pulumi_home, tools
from kubestrata.toolchain import plugins as resource_plugins
from kubestrata.toolchain.download import install_release
from kubestrata.toolchain.host import this_host
from kubestrata.toolchain.sources import Offer, acquire, allowed
from kubestrata.toolchain.threads import together


def engine_environment(plugins: Iterable[str]) -> dict[str, str]:
    """Installs the engine and the named plugins, and returns the variables to add to the environment."""
    versions = {name: resource_plugins.sdk_version(name) for name in plugins}
    forced = _stand_in_forced()
    jobs = [functools.partial(resource_plugins.ensure_plugin, name) for name in versions if name != "command"]
    wants_command = "command" in versions
    together(_ensure_cli, *jobs, *([resource_plugins.try_command_plugin] if wants_command and not forced else []))

    stand_in = forced or resource_plugins.makers_plugin("command") is None
    home = pulumi_home.ours(stand_in)
    for name in resource_plugins.PLUGINS:
        _place(name, home, stand_in)
    if stand_in and wants_command:
        _announce_stand_in(forced)
    for client in tools.CLIENTS:
        if executable := tools.present(client):
            on_path.publish(executable)

    folders = [str(on_path.links_dir()), str(Path(sys.executable).parent), *os.get_exec_path()]
    environment = {
        "PATH": os.pathsep.join(dict.fromkeys(filter(None, folders))),
        "PULUMI_HOME": str(home),
        pulumi_home.USERS_VARIABLE: str(pulumi_home.users()),
        "PULUMI_CREDENTIALS_PATH": os.environ.get("PULUMI_CREDENTIALS_PATH") or str(pulumi_home.users()),
        "PULUMI_PYTHON_CMD": str(interpreter.launcher()),
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }
    if not allowed("maker"):
        environment["PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"] = "true"
    if stand_in and any(on_path.candidates(resource_plugins.file_name("command"))):
        environment["PULUMI_IGNORE_AMBIENT_PLUGINS"] = "true"
    return environment


def _ensure_cli() -> None:
    on_path.publish(_cli_on_path() or _install_cli())


def _cli_on_path() -> Path | None:
    for cli in on_path.candidates("pulumi") if allowed("path") else ():
        has_host = cli.resolve().with_name("pulumi-language-python").exists()
        if has_host and on_path.version_of(cli, ["version"]) >= on_path.parse(pins.PULUMI_OLDEST):
            return cli
    return None


def _install_cli() -> Path:
    def build(folder: Path) -> None:
        conda.install_executables("pulumi-sdk-python", pins.LANGUAGE_HOST, makers.LANGUAGE_HOST_FILES, folder)
        gobuild.build_pulumi(folder)

    name = f"pulumi-{pins.PULUMI}"
    download = functools.partial(install_release, makers.pulumi(pins.PULUMI, this_host()))
    offers = [Offer("maker", name, download), Offer("registries", name, build)]
    way_out = f"Put pulumi {pins.PULUMI_OLDEST} or newer on PATH, with pulumi-language-python beside it."
    return acquire("The Pulumi CLI", offers, way_out) / "pulumi"


def _place(name: str, home: Path, stand_in: bool) -> None:
    """Puts a plugin into the Pulumi home. Pulumi ignores a folder that is a link, so the files are linked instead."""
    folder = pulumi_home.plugin_folder(home, name, resource_plugins.sdk_version(name))
    entry = folder / resource_plugins.file_name(name)
    if name == "command" and stand_in:
        cache.write(entry, _launcher("kubestrata.command_plugin"), 0o755)
    elif executable := resource_plugins.present(name):
        # On macOS a program sees the link as its own path, so its schema must be beside the link too.
        if (schema := executable.with_name("schema.json")).exists():
            cache.link(folder / schema.name, schema)
        cache.link(entry, executable)
    else:
        cache.write(entry, _launcher(f"kubestrata.toolchain.late_plugin {name}"), 0o755)


def _launcher(module: str) -> str:
    """Returns a script that runs the module. -P keeps files in the user's project from shadowing Python's modules."""
    return f'#!/bin/sh\nexec "${{PULUMI_PYTHON_CMD:-python3}}" -P -m {module} "$@"\n'


def _stand_in_forced() -> bool:
    choice = os.environ.get("KUBESTRATA_COMMAND_PLUGIN", "")
    if choice not in ("", "builtin"):
        raise ToolError(f"KUBESTRATA_COMMAND_PLUGIN is {choice!r}. Set it to 'builtin', or unset it.")
    return bool(choice)


@functools.cache
def _announce_stand_in(forced: bool) -> None:
    reason = "KUBESTRATA_COMMAND_PLUGIN asks for it" if forced else "the maker's command plugin could not be had"
    say(f"note: kubestrata's stand-in serves local.Command, because {reason}.")
