"""Workers for one validator on this machine's cores."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Protocol

from streamcorpus.matrix.cell import Cell
from streamcorpus.matrix.job import Job, Setup
from streamcorpus.matrix.supervisor import Supervisor


class Pending(Protocol):
    def result(self) -> tuple[list[Cell], float]: ...


class Pool(Protocol):
    width: int

    def submit(self, job: Job) -> Pending: ...

    def close(self) -> None: ...


class LocalPool:
    """A thread watches each worker. The work itself is all in the workers."""

    def __init__(self, setup: Setup, width: int) -> None:
        self.width = width
        self._supervisors = [Supervisor(setup) for _ in range(width)]
        self._idle: SimpleQueue[Supervisor] = SimpleQueue()
        for supervisor in self._supervisors:
            self._idle.put(supervisor)
        self._threads = ThreadPoolExecutor(width)

    def submit(self, job: Job) -> Pending:
        return self._threads.submit(self._run, job)

    def _run(self, job: Job) -> tuple[list[Cell], float]:
        supervisor = self._idle.get()
        try:
            return supervisor.run(job)
        finally:
            self._idle.put(supervisor)

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        self._threads.shutdown(cancel_futures=True)
        for supervisor in self._supervisors:
            supervisor.close()
