"""Runs installations side by side."""

import threading
from collections.abc import Callable
from queue import SimpleQueue


def together(*jobs: Callable[[], object]) -> None:
    """Waits for all jobs, or raises the first error.

    Unlike an executor's, these threads do not hold up the exit: an error or Ctrl-C need not wait for a long build.
    """
    results: SimpleQueue[BaseException | None] = SimpleQueue()

    def work(job: Callable[[], object]) -> None:
        try:
            job()
        except BaseException as error:
            results.put(error)
        else:
            results.put(None)

    for job in jobs:
        threading.Thread(target=work, name="install", args=(job,), daemon=True).start()
    for _ in jobs:
        if (error := results.get()) is not None:
            raise error
