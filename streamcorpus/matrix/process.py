"""One worker process, watched from outside for silence, death, memory and output."""

import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import msgspec
import psutil

from streamcorpus import system
from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.matrix import strays
from streamcorpus.matrix.cell import Cell, Grade
from streamcorpus.matrix.job import Job, Setup, abridged
from streamcorpus.validators.programs import output_since, output_size

START_SECONDS = 120
OUTPUT_MIB = 64
_POLL_SECONDS = 0.05
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; from streamcorpus.matrix.worker import main; main()"
_decode_cells = msgspec.json.Decoder(Cell).decode_lines


class Failure(NamedTuple):
    grade: Grade
    did: str
    slow: bool  # it cost seconds, not just a restart


class Process:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._mark = setup, os.urandom(8).hex()
        self._output = system.scratch_file()
        self._results = system.scratch_file()
        ours, theirs = socket.socketpair()
        with theirs:
            command, files = ([sys.executable, "-c", _BOOT, *sys.path], (self._output.fileno(), self._results.fileno()))
            self._child = system.spawn_group(command, theirs, *files, os.environ | {strays.MARK: self._mark})
        self._channel = Connection(ours.detach())
        self._channel.send((setup, self._results.fileno()))
        self._last: Job | None = None

    def run(
        self, job: Job, skipped: set[tuple[str, str]], deadline: Callable[[int], float]
    ) -> tuple[list[Cell], Failure | None, float]:
        """The cells that were graded, what stopped the next one, and the seconds spent on the job.

        `deadline` gives the seconds for a cell from its position in the job.
        """
        if not self._last and (failure := self._watch([], lambda _: START_SECONDS)):
            raise StreamcorpusError(f"validator {self._setup.spec.name}: while starting, it {failure.did}")
        cells: list[Cell] = []
        started = time.monotonic()
        self._results.truncate(0)
        with suppress(OSError):
            self._channel.send((abridged(job, self._last), skipped))
        self._last = job
        return cells, self._watch(cells, deadline), time.monotonic() - started

    def _watch(self, cells: list[Cell], deadline: Callable[[int], float]) -> Failure | None:
        read, progress = 0, time.monotonic()
        output, results = self._output.fileno(), self._results.fileno()
        while True:
            spoke = self._channel.poll(_POLL_SECONDS) or self._child.poll() is not None
            fresh = system.read_at(results, max(output_size(results) - read, 0), read)
            if fresh := fresh[: fresh.rfind(b"\n") + 1]:
                cells += _decode_cells(fresh)
                read, progress = read + len(fresh), time.monotonic()
                if output_size(output) > limits.MIB:
                    self._output.truncate(0)
            if spoke:
                return self._hear()
            if output_size(output) > OUTPUT_MIB * limits.MIB:
                return Failure("crashed", f"printed more than {OUTPUT_MIB} MiB, and was stopped", slow=True)
            if time.monotonic() - progress > (seconds := deadline(len(cells))):
                return Failure("hung", f"gave no answer in {seconds:.0f} seconds", slow=True)
            if self._memory(with_children=not fresh) > self._setup.memory_mib * limits.MIB:
                return Failure("crashed", f"used more than {self._setup.memory_mib} MiB, and was stopped", slow=True)

    def _hear(self) -> Failure | None:
        with suppress(EOFError, OSError):
            if self._channel.poll():
                if complaint := self._channel.recv():
                    raise StreamcorpusError(f"validator {self._setup.spec.name}: {complaint}")
                return None
        system.kill_group(self._child.pid)
        status = self._child.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        last_words = " ".join(output_since(0, self._output.fileno()).split())[-200:]
        return Failure("crashed", how + (f"; last output: {last_words}" if last_words else ""), slow=False)

    def _memory(self, with_children: bool) -> int:
        """Polled, because a limit on address space breaks Node. Finding children is the slow part."""
        total = 0
        with suppress(psutil.Error):
            worker = psutil.Process(self._child.pid)
            for process in [worker, *(worker.children(recursive=True) if with_children else ())]:
                total += process.memory_info().rss
        return total

    def kill(self) -> None:
        """End the worker's group, and any descendant that has left it. Safe from any thread."""
        if self._child.returncode is None:
            system.kill_group(self._child.pid)
        strays.kill(self._mark)

    def close(self) -> None:
        self.kill()
        self._child.wait()
        for each in (self._channel, self._output, self._results):
            each.close()
