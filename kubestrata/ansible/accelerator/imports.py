"""Scans each file of `module_utils` for its imports once per run, not once for every module that needs it."""

import ast
import importlib
from dataclasses import dataclass
from typing import Any

from .journal import Journal


@dataclass
class Parsed:
    """Stands in for a syntax tree, which is left out if the source is known to parse."""

    source: bytes
    tree: Any


def install(journal: Journal) -> None:
    builder: Any = importlib.import_module("ansible.executor.module_common")
    scan = builder.ModuleDepFinder.__init__
    scans: dict[bytes, dict[tuple[str, bool], Any]] = {}

    def remember(source: bytes, key: tuple[str, bool], found: Any) -> None:
        scans.setdefault(source, {})[key] = found

    def parse_if_new(source: Any, *args: Any, **kwargs: Any) -> Any:
        if type(source) is not bytes or kwargs or args != ("<unknown>", "exec", ast.PyCF_ONLY_AST):
            return compile(source, *args, **kwargs)
        return Parsed(source, None if source in scans else ast.parse(source))

    def scan_if_new(finder: Any, name: str, tree: Any, is_pkg_init: bool = False) -> None:
        if not isinstance(tree, Parsed):
            scan(finder, name, tree, is_pkg_init)
            return
        key = (str.__str__(name), is_pkg_init)
        if key not in scans.get(tree.source, {}):
            scan(finder, name, tree.tree or ast.parse(tree.source), is_pkg_init)
            found = (finder.submodules, finder.optional_imports)
            remember(tree.source, key, found)
            journal.publish("imports", tree.source, key, found)
        finder.submodules, finder.optional_imports = scans[tree.source][key]

    journal.subscribe("imports", remember)
    builder.compile, builder.ModuleDepFinder.__init__ = parse_if_new, scan_if_new
