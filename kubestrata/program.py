"""The entry point that a project's `__main__.py` calls."""

import importlib
import sys

from kubestrata.base.layout import PROGRAM
from kubestrata.base.startup import be_quick


def run() -> None:
    """Declares the resources of the stack that Pulumi is running."""
    be_quick()
    sys.path.insert(0, str(PROGRAM))
    importlib.import_module("stacks").run()
