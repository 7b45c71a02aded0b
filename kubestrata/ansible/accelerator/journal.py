"""Carries what a worker has learned back to the main process, from which later workers inherit it.

Ansible forks a worker for every task on every host, and all that the worker caches dies with it. The journal is
anonymous shared memory, never a file, since a template's source may hold a secret.
"""

import marshal
import mmap
import multiprocessing
import os
import struct
from collections import Counter
from collections.abc import Callable
from typing import Any

CAPACITY = 256 << 20  # Address space; only the pages written to take memory.
END = struct.Struct("Q")


class Journal:
    def __init__(self) -> None:
        self.learned: Counter[str] = Counter()
        self._memory = mmap.mmap(-1, CAPACITY)
        self._lock = multiprocessing.get_context("fork").Lock()
        self._handlers: dict[str, Callable[..., object]] = {}
        self._owner = os.getpid()
        self._position = END.size
        self._jammed = False
        END.pack_into(self._memory, 0, END.size)

    @property
    def in_worker(self) -> bool:
        return os.getpid() != self._owner

    def subscribe(self, topic: str, handler: Callable[..., object]) -> None:
        self._handlers[topic] = handler

    def publish(self, topic: str, *arguments: Any) -> None:
        """From a worker, have the topic's handler called in the main process. A lost record costs only time."""
        if not self.in_worker:
            return
        try:
            body = marshal.dumps((topic, arguments))
        except ValueError:
            return
        record = END.pack(len(body)) + body
        if self._acquire():
            try:
                (end,) = END.unpack_from(self._memory)
                if end + len(record) <= CAPACITY:
                    self._memory[end : end + len(record)] = record
                    END.pack_into(self._memory, 0, end + len(record))
            finally:
                self._lock.release()

    def replay(self) -> None:
        if not self._acquire():
            return
        (end,) = END.unpack_from(self._memory)
        self._lock.release()
        while self._position < end:
            start = self._position + END.size
            self._position = start + END.unpack_from(self._memory, self._position)[0]
            topic, arguments = marshal.loads(self._memory[start : self._position])
            self.learned[topic] += 1
            self._handlers[topic](*arguments)

    def replay_before_workers(self) -> None:
        from ansible.executor.process.worker import WorkerProcess

        start = WorkerProcess.start

        def replay_and_start(worker: object) -> Any:
            self.replay()
            return start(worker)

        WorkerProcess.start = replay_and_start

    def _acquire(self) -> bool:
        """A worker killed while it holds the lock must not hang the run."""
        self._jammed = not self._lock.acquire(timeout=0 if self._jammed else 1)
        return not self._jammed
