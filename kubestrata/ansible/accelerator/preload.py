"""Loads into the main process the plugins that workers have needed, so that later workers find them loaded."""

import contextlib
from typing import Any

from ansible.plugins import loader

from .journal import Journal

CLASS_LOADERS = ("action_loader", "become_loader", "connection_loader", "lookup_loader", "shell_loader")
JINJA_LOADERS = ("filter_loader", "test_loader")


def install(journal: Journal) -> None:
    loaders = {kind: getattr(loader, kind) for kind in (*CLASS_LOADERS, *JINJA_LOADERS)}

    def load(kind: str, name: str) -> None:
        # If this fails, so it will in the worker that asks for the plugin, which reports it as usual.
        with contextlib.suppress(Exception):
            loaders[kind].get(name, class_only=True) if kind in CLASS_LOADERS else loaders[kind].get(name)

    journal.subscribe("plugins", load)
    for kind, plugins in loaders.items():
        (_watch if kind in CLASS_LOADERS else _remember)(journal, kind, plugins)


def _watch(journal: Journal, kind: str, plugins: Any) -> None:
    get, modules = plugins.get_with_context, plugins._module_cache

    def get_and_tell(name: str, *args: Any, **kwargs: Any) -> Any:
        known = len(modules)
        result = get(name, *args, **kwargs)
        if len(modules) > known:
            journal.publish("plugins", kind, str.__str__(name))
        return result

    plugins.get_with_context = get_and_tell


def _remember(journal: Journal, kind: str, plugins: Any) -> None:
    """To find one filter of a collection, Ansible instantiates all of that collection's, for every templar anew."""
    get, folders = plugins.get_with_context, plugins._extra_dirs
    found: dict[tuple[str, int], Any] = {}

    def get_once(name: str, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs:
            return get(name, *args, **kwargs)
        key = (name, len(folders))
        if key not in found:
            result = get(name)
            if result.object is None:
                return result
            found[key] = result
            journal.publish("plugins", kind, str.__str__(name))
        return found[key]

    plugins.get_with_context = get_once
