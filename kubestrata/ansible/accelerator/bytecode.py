"""Sends modules with their bytecode, to hosts whose Python can use it.

A host imports each module from a zip of sources, and compiles all of them, twice, for every task. The sources stay in
the zip, and a Python of another version ignores the bytecode.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import marshal
import sys
import warnings
import zipfile
from typing import Any

from .journal import Journal

UNCHECKED_HASH = (1).to_bytes(4, "little")  # PEP 552


def install(journal: Journal) -> None:
    builder: Any = importlib.import_module("ansible.executor.module_common")
    build, add_module = builder._find_module_utils, builder._add_module_to_zip
    signature = inspect.signature(build)
    cache: dict[tuple[str, bytes], bytes] = {}
    wanted = False

    # Ansible builds a module's zip once per run, so the first host to need the module decides for all.
    def build_for_host(*args: Any, **kwargs: Any) -> Any:
        nonlocal wanted
        wanted = _runs_our_python(signature.bind(*args, **kwargs).arguments.get("task_vars"))
        return build(*args, **kwargs)

    def add_module_and_bytecode(archive: zipfile.ZipFile, *args: Any, **kwargs: Any) -> None:
        add_module(archive, *args, **kwargs)
        for entry in [entry for entry in archive.infolist() if wanted and entry.filename.endswith(".py")]:
            key = (str.__str__(entry.filename), archive.read(entry))
            with contextlib.suppress(SyntaxError, ValueError):  # For the host to report, if it imports the file.
                if key not in cache:
                    cache[key] = _pyc(*key)
                    journal.publish("bytecode", key, cache[key])
                archive.writestr(
                    zipfile.ZipInfo(f"{entry.filename}c", entry.date_time), cache[key], entry.compress_type
                )

    journal.subscribe("bytecode", cache.__setitem__)
    builder._find_module_utils, builder._add_module_to_zip = build_for_host, add_module_and_bytecode


def _runs_our_python(task_vars: Any) -> bool:
    try:
        version = task_vars["ansible_facts"]["python"]["version"]
        return bool((version["major"], version["minor"]) == sys.version_info[:2])
    except (KeyError, TypeError):
        return False


def _pyc(name: str, source: bytes) -> bytes:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code = compile(source, name, "exec", dont_inherit=True, optimize=0)
    return importlib.util.MAGIC_NUMBER + UNCHECKED_HASH + importlib.util.source_hash(source) + marshal.dumps(code)
