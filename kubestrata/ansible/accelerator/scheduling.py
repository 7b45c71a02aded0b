"""Stops the main process from polling for results a thousand times a second, and workers from collecting its heap."""

import gc
import importlib
import os
import threading
import time
from collections import deque
from typing import Any

from ansible import constants

from .journal import Journal

LONGEST_WAIT = 0.05  # The same loop also watches for dead workers and for an interrupt.
WORKER_SLOT_WAIT = 0.002


def install(journal: Journal) -> None:
    strategy: Any = importlib.import_module("ansible.plugins.strategy")
    initialise, poll_interval = strategy.StrategyBase.__init__, constants.DEFAULT_INTERNAL_POLL_INTERVAL
    arrived = threading.Event()

    class Results(deque[object]):
        def append(self, result: object) -> None:
            super().append(result)
            arrived.set()

    class Clock:
        """Stands in for the `time` module in the strategy base class only."""

        def __getattr__(self, name: str) -> Any:
            return getattr(time, name)

        def sleep(self, seconds: float) -> None:
            if seconds == poll_interval:
                arrived.wait(LONGEST_WAIT)
                arrived.clear()
            else:
                time.sleep(max(seconds, WORKER_SLOT_WAIT))

    def initialise_with_signal(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        self._results = Results(self._results)

    strategy.StrategyBase.__init__ = initialise_with_signal
    strategy.time = Clock()
    gc.set_threshold(50_000, 20, 20)
    # A collection in a worker writes to every inherited object, and so copies the pages that they are on.
    os.register_at_fork(after_in_child=gc.freeze)
