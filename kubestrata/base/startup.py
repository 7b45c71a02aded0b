"""Shortens the start of our own processes, of which one `up` has several."""

import atexit
import gc
import sys


def be_quick() -> None:
    """Call it before the imports that take time."""
    gc.set_threshold(200_000)  # nearly all that is made lives to the end, so collections only cost time
    atexit.register(gc.freeze)  # or the interpreter collects once more as it ends
    # Where rich is installed, httpx imports it for a command line of its own. It does without when that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
