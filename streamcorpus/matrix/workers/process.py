"""One worker process, watched from outside for silence, death, memory and output."""

import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import msgspec
import psutil
from msgspec.structs import replace

from streamcorpus import system
from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.visible import printable
from streamcorpus.judge.cell import Cell
from streamcorpus.judge.transcript import Outcome
from streamcorpus.judge.words import Scrub
from streamcorpus.matrix.subject import Subject
from streamcorpus.matrix.workers import strays
from streamcorpus.matrix.workers.job import RUNAWAY, Done, Job, Setup, after

START_SECONDS = 120
OUTPUT_MIB = 64
_POLL_SECONDS = 0.05
_BOOT = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; import streamcorpus.matrix.workers.worker as w; w.main()"
)
_decode_cells = msgspec.json.Decoder(Cell).decode_lines


def _died(why: str) -> Outcome:
    return Outcome(False, why=why, stopped="died")


class Process:
    def __init__(self, setup: Setup, scrub: Scrub) -> None:
        self._setup, self._scrub, self._mark = setup, scrub, os.urandom(8).hex()
        self._output = system.scratch_file()
        self._results = system.scratch_file()
        ours, theirs = socket.socketpair()
        with theirs:
            command, files = ([sys.executable, "-c", _BOOT, *sys.path], (self._output.fileno(), self._results.fileno()))
            self._child = system.spawn_group(command, theirs, *files, os.environ | {strays.MARK: self._mark})
        self._channel = Connection(ours.detach())
        self._held: Subject | None = None  # the one that the worker still has
        self._has_started = False
        self.longest_pause = 0.0  # between two requests of one cell

    def start(self) -> None:
        """Kept apart from making the process, because a large setup would block whoever makes them all."""
        with suppress(OSError):
            self._channel.send((self._setup, self._results.fileno()))
        if failure := self._watch(Done(), lambda _: START_SECONDS):
            raise self._error(f"while starting, it {failure.why}")
        self._has_started = True

    def run(self, job: Job, deadline: Callable[[int], float]) -> tuple[Done, Outcome | None]:
        """The cells that were graded, and what stopped the next one.

        `deadline` gives the seconds for which a cell may be silent, from its position in the job.
        """
        if not self._has_started:
            self.start()
        done, started, segments = Done(), time.monotonic(), []
        for segment in job.segments:
            is_held, self._held = segment.subject is self._held, segment.subject
            segments.append(replace(segment, subject=Subject("", (), False)) if is_held else segment)
        self._results.truncate(0)
        with suppress(OSError):
            self._channel.send(replace(job, segments=segments))
        failure = self._watch(done, deadline)
        done.seconds = time.monotonic() - started
        if after(segments, len(done.cells)) and any(each.subject.exchanges for each in segments[1:]):
            self._held = None  # it may have stopped before it came to the last
        return done, failure

    def _watch(self, done: Done, deadline: Callable[[int], float]) -> Outcome | None:
        read, progress = 0, time.monotonic()
        output, results = self._output.fileno(), self._results.fileno()
        while True:
            spoke = self._channel.poll(_POLL_SECONDS) or self._child.poll() is not None
            fresh = system.read_at(results, max(system.size_of(results) - read, 0), read)
            if fresh := fresh[: fresh.rfind(b"\n") + 1]:
                if fresh.startswith(b"\n"):
                    self.longest_pause = max(self.longest_pause, time.monotonic() - progress)
                done.cells += _decode_cells(fresh)
                read, progress = read + len(fresh), time.monotonic()
                if system.size_of(output) > limits.MIB:
                    self._output.truncate(0)
            if spoke:
                return self._hear(done)
            if system.size_of(output) > OUTPUT_MIB * limits.MIB:
                return _died(f"printed more than {OUTPUT_MIB} MiB, and was stopped")
            if time.monotonic() - progress > (seconds := deadline(len(done.cells))):
                return Outcome(False, why=f"gave no answer in {seconds:.0f} seconds", stopped="no_answer")
            memory, is_idle = self._look(with_children=not fresh)
            done.waited += _POLL_SECONDS * (is_idle and not fresh)
            if memory > self._setup.memory_mib * limits.MIB:
                return _died(f"used more than {self._setup.memory_mib} MiB, and was stopped")

    def _error(self, complaint: str) -> StreamcorpusError:
        lines = map(printable, self._scrub(complaint).split("\n"))
        return StreamcorpusError(f"validator {self._setup.spec.name}: " + "\n".join(lines))

    def _hear(self, done: Done) -> Outcome | None:
        with suppress(EOFError, OSError):
            if self._channel.poll():
                if isinstance(message := self._channel.recv(), str):
                    raise self._error(message)
                done.control = message
                return None
        system.kill_group(self._child.pid)
        status = self._child.wait()
        if status in RUNAWAY.values():
            return Outcome(False, stopped="loops" if status == RUNAWAY["loops"] else "still_retrying")
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        last_words = " ".join(self._scrub(system.tail_of(self._output.fileno())).split())[-200:]
        return _died(how + (f"; last output: {last_words}" if last_words else ""))

    def _look(self, with_children: bool) -> tuple[int, bool]:
        """Its memory, and whether it is only waiting. Polled, because a limit on address space breaks Node."""
        memory, is_idle = 0, True
        with suppress(psutil.Error):
            worker = psutil.Process(self._child.pid)
            for process in [worker, *(worker.children(recursive=True) if with_children else ())]:
                memory += process.memory_info().rss
                is_idle = is_idle and process.status() == psutil.STATUS_SLEEPING
        return memory, is_idle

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
