"""Run jobs in a worker, so that a hang, an exit, a memory hog or a flood costs one cell."""

import threading
from bisect import bisect_right
from collections import Counter
from concurrent.futures import CancelledError
from itertools import accumulate

from msgspec.structs import replace

from streamcorpus.core.visible import printable
from streamcorpus.matrix import grading
from streamcorpus.matrix.cell import Cell
from streamcorpus.matrix.job import EVERY_CLASS, Expander, Job, Segment, Setup
from streamcorpus.matrix.process import Failure, Process
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.variant import CONTROL

# Per worker. A class is a mutator with an ending; past its cap, its other cells are skipped.
SLOW_FAILURES_PER_CLASS = 2
SLOW_FAILURES = 6
DEATHS_PER_CLASS = 25
DEATHS = 100


class Supervisor:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._lock = threading.Lock()
        self._cancelled = False
        self._process: Process | None = Process(setup)
        self._failures: Counter[tuple[tuple[str, str], bool]] = Counter()
        self._skipped: set[tuple[str, str]] = set()

    def run(self, job: Job) -> tuple[list[Cell], float]:
        """The job's cells, in order, and the seconds that those which ran normally took."""
        cells: list[Cell] = []
        seconds = 0.0
        while job.segments:
            graded, failure, spent = self._attempt(job)
            cells += graded
            rest = _after(job.segments, len(graded))
            if failure is None or not rest:
                return cells, seconds + spent
            cells.append(self._confirm(replace(job, segments=[replace(rest[0], count=1)]), failure))
            job = replace(job, segments=_after(rest, 1))
        return cells, seconds

    def _attempt(self, job: Job) -> tuple[list[Cell], Failure | None, float]:
        with self._lock:
            if self._cancelled:
                raise CancelledError
            process = self._process = self._process or Process(self._setup)
        ends = list(accumulate(segment.count for segment in job.segments))
        settings = self._setup.spec.settings

        def deadline(position: int) -> float:
            segment = job.segments[min(bisect_right(ends, position), len(ends) - 1)]
            mutator = catalogue.mutators(self._setup.configuration).get(segment.mutator) if job.patient else None
            return (
                job.deadline + (mutator.patience if mutator else 0) + (settings.total_timeout or settings.timeout or 0)
            )

        result = process.run(job, self._skipped, deadline)
        if result[1]:
            self.close()
        return result

    def _confirm(self, job: Job, first: Failure) -> Cell:
        """Try the cell once more, in a fresh process."""
        graded, second, _ = self._attempt(job)
        if graded:
            return replace(graded[0], flaky=True, did=printable(f"{graded[0].did}; the first time, it {first.did}"))
        failure = second or first
        variant = next(Expander(self._setup).expand(job.segments[0]))
        kind, response = (variant.mutator, variant.ending), variant.response()
        if variant.mutator != CONTROL or failure.slow:
            self._count(kind, failure.slow)
        cell = grading.cell(self._setup.spec.name, variant, failure.grade, printable(failure.did))
        size, evidence = len(response.body), grading.evidence(variant, response)
        return replace(cell, size=size, evidence=evidence, flaky=failure.grade != first.grade)

    def _count(self, kind: tuple[str, str], slow: bool) -> None:
        self._failures.update([(kind, slow), (EVERY_CLASS, slow)])
        if self._failures[kind, slow] >= (SLOW_FAILURES_PER_CLASS if slow else DEATHS_PER_CLASS):
            self._skipped.add(kind)
        if self._failures[EVERY_CLASS, slow] >= (SLOW_FAILURES if slow else DEATHS):
            self._skipped.add(EVERY_CLASS)

    def cancel(self) -> None:
        """From another thread: stop the job that is running, and start no other."""
        with self._lock:
            self._cancelled = True
            if self._process:
                self._process.kill()

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.close()
            self._process = None


def _after(segments: list[Segment], done: int) -> list[Segment]:
    for position, segment in enumerate(segments):
        if done < segment.count:
            return [replace(segment, start=segment.start + done, count=segment.count - done), *segments[position + 1 :]]
        done -= segment.count
    return []
