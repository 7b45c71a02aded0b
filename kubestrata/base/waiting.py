"""The one way to wait for something with a deadline."""

import time
from collections.abc import Iterator


def attempts(seconds: float, pause: float, longest: float = 0) -> Iterator[None]:
    """Yields at once and after each pause, and ends after the first attempt that runs past the deadline.

    The caller leaves the loop when it succeeds. With `longest`, the pause doubles up to that many seconds.
    """
    deadline = time.monotonic() + seconds
    yield
    while time.monotonic() <= deadline:
        time.sleep(pause)
        pause = max(pause, min(2 * pause, longest))
        yield
