"""Has a host compile each file of a module once, not twice.

A host imports a module from a zip of sources. Python's zip importer compiles a file to learn its name, throws the
code away and compiles it again to run it, which is about a third of the time that a small task takes there.
"""

import importlib
from typing import Any

from .journal import Journal

ANCHOR = "\n    import zipfile\n"
# Runs on the host, with whichever Python is there.
ADDITION = """\
    import functools, zipimport
    if hasattr(zipimport, '_compile_source'):
        zipimport._compile_source = functools.lru_cache(1)(zipimport._compile_source)
"""


def install(journal: Journal) -> None:
    builder: Any = importlib.import_module("ansible.executor.module_common")
    if builder.ACTIVE_ANSIBALLZ_TEMPLATE.count(ANCHOR) != 1:
        raise AttributeError("this Ansible wraps its modules in another way")
    builder.ACTIVE_ANSIBALLZ_TEMPLATE = builder.ACTIVE_ANSIBALLZ_TEMPLATE.replace(ANCHOR, ANCHOR + ADDITION)
