"""Workers for one validator on this machine's cores."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import LifoQueue
from typing import Protocol

import psutil

from streamcorpus.core import limits
from streamcorpus.matrix.workers.job import Done, Job, Setup
from streamcorpus.matrix.workers.supervisor import Patience, Supervisor

MOST_WORKERS = 32
_ROOM_FOR_ONE = 400 * limits.MIB


class Pool(Protocol):
    width: int

    def submit(self, job: Job) -> Future[Done]: ...

    def widen(self, width: int) -> None:
        """The cells mostly wait, so this many at once would finish sooner."""

    def close(self) -> None: ...


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalPool:
    """A thread watches each worker. The work itself is all in the workers."""

    def __init__(self, setup: Setup, width: int | None) -> None:
        self._setup, self._is_fixed, self._patience = setup, width is not None, Patience()
        self._supervisors: list[Supervisor] = []
        self._idle: LifoQueue[Supervisor | Future[None]] = LifoQueue()
        self._threads = ThreadPoolExecutor(2 * max(width or cores(), MOST_WORKERS))
        self.width = 0
        self._add(width or cores())

    def _add(self, width: int) -> None:
        for _ in range(width - self.width):
            self._supervisors.append(supervisor := Supervisor(self._setup, self._patience))
            started = self._threads.submit(supervisor.start)
            started.add_done_callback(partial(self._has_started, supervisor))
        self.width = max(width, self.width)

    def _has_started(self, supervisor: Supervisor, started: Future[None]) -> None:
        self._idle.put(started if started.cancelled() or started.exception() else supervisor)

    def widen(self, width: int) -> None:
        if not self._is_fixed and width > self.width:
            self._add(min(width, MOST_WORKERS, self.width + psutil.virtual_memory().available // _ROOM_FOR_ONE))

    def submit(self, job: Job) -> Future[Done]:
        return self._threads.submit(self._run, job)

    def _run(self, job: Job) -> Done:
        supervisor = self._idle.get()
        try:
            if isinstance(supervisor, Future):  # it could not start, which whoever takes it next must hear too
                raise supervisor.exception() or AssertionError
            return supervisor.run(job)
        finally:
            self._idle.put(supervisor)

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        self._threads.shutdown(cancel_futures=True)
        for supervisor in self._supervisors:
            supervisor.close()
