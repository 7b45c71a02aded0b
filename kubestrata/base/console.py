"""Progress on standard error: lines that stay, and one status line that a terminal rewrites."""

import shutil
import sys
import threading
import time

_lock = threading.Lock()
_CLEAR = "\r\x1b[K"


def say(text: str) -> None:
    with _lock:
        print(f"{_CLEAR if sys.stderr.isatty() else ''}{text}", file=sys.stderr, flush=True)


def status(text: str = "") -> None:
    """With no text, clears the line."""
    with _lock:
        if sys.stderr.isatty():
            line = " ".join(text.split())[: shutil.get_terminal_size().columns - 1]
            print(f"{_CLEAR}{line}", end="", file=sys.stderr, flush=True)
        elif text:
            print(f"  {text}", file=sys.stderr, flush=True)


class Ticker:
    """Lets a line through every so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = time.monotonic()

    def tick(self, line: str) -> None:
        if time.monotonic() - self._last >= self._seconds:
            self._last = time.monotonic()
            say(line)
