"""Progress on standard error, in whole lines, so that it reads well from parallel installations and in CI logs."""

import time

from kubestrata.base.console import say


class Ticker:
    """Lets a line through every so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = time.monotonic()

    def tick(self, line: str) -> None:
        if time.monotonic() - self._last >= self._seconds:
            self._last = time.monotonic()
            say(line)
