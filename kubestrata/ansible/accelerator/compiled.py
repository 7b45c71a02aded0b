"""Compiles each Jinja template once per run. Ansible compiles it again at every use of every variable."""

import functools
import importlib
import operator
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

from ansible.plugins import loader
from ansible.release import __version__
from jinja2 import nodes

from .journal import Journal

# All that the lexer and the code generator read from an environment, but for classes and functions.
settings = operator.attrgetter(
    "block_start_string",
    "block_end_string",
    "variable_start_string",
    "variable_end_string",
    "comment_start_string",
    "comment_end_string",
    "line_statement_prefix",
    "line_comment_prefix",
    "trim_blocks",
    "lstrip_blocks",
    "newline_sequence",
    "keep_trailing_newline",
    "optimized",
    "autoescape",
    "is_async",
)


def _plain(value: object) -> object:
    """Without Ansible's string subclasses, which marshal refuses."""
    return str.__str__(value) if isinstance(value, str) else value


def _environment_class() -> tuple[Any, Callable[[], object]]:
    """Ansible's environment, and a function for what its lexer takes from elsewhere."""
    if not __version__.startswith("2.19."):
        return importlib.import_module("ansible.template").AnsibleEnvironment, lambda: None
    bits = importlib.import_module("ansible._internal._templating._jinja_bits")
    current = bits._TemplateCompileContext.current
    return bits.AnsibleEnvironment, lambda: getattr(current(optional=True), "escape_backslashes", None)


def install(journal: Journal) -> None:
    environment_class, lexer_mode = _environment_class()
    compile_anew = environment_class.compile
    fold = nodes._FilterTestCommon.as_const
    filter_folders, test_folders = loader.filter_loader._extra_dirs, loader.test_loader._extra_dirs
    cache: dict[object, CodeType] = {}
    compiling = threading.local()

    # Jinja runs a filter or test with constant arguments while compiling. Such code must not be kept:
    # `{{ 100 | random }}` and `{{ '/some/file' is exists }}` would never change again.
    @functools.wraps(fold)
    def note_folding(node: Any, eval_ctx: Any = None) -> Any:
        value = fold(node, eval_ctx)
        compiling.folds = getattr(compiling, "folds", 0) + 1
        return value

    def compile_once(
        env: Any, source: Any, name: Any = None, filename: Any = None, raw: bool = False, defer_init: bool = False
    ) -> Any:
        if not isinstance(source, str) or raw or defer_init or env.extensions or callable(env.autoescape):
            return compile_anew(env, source, name, filename, raw, defer_init)
        key = (
            _plain(source),
            _plain(name),
            _plain(filename),
            type(env).__name__,
            getattr(env.finalize, "__qualname__", None),
            settings(env),
            lexer_mode(),
            len(filter_folders) + len(test_folders),  # A role included later may bring its own plugins.
        )
        code = cache.get(key)
        if code is None:
            folds = getattr(compiling, "folds", 0)
            code = compile_anew(env, source, name, filename)
            if folds == getattr(compiling, "folds", 0):
                cache[key] = code
                journal.publish("templates", (*key[:5], tuple(map(_plain, key[5])), *key[6:]), code)
        return code

    journal.subscribe("templates", cache.__setitem__)
    nodes._FilterTestCommon.as_const = note_folding  # type: ignore[method-assign,assignment]
    environment_class.compile = compile_once
