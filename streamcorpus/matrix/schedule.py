"""Hand segments to a pool, and get their cells back in an order that does not depend on the workers."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from msgspec.structs import replace

from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.judge import words
from streamcorpus.judge.cell import STOPPED, Cell
from streamcorpus.judge.scenario import Control
from streamcorpus.matrix.subject import Subject
from streamcorpus.matrix.workers.job import CellClass, Done, Job, Segment, after
from streamcorpus.matrix.workers.pool import Pool, cores

CONTROL_SECONDS = 20.0  # the first cell also pays for lazy imports
LEAST_SECONDS = 5.0
STOPS_PER_CLASS = 2  # hangs or deaths, after which the rest of a class is skipped; it is failing already
HANGS = 24  # after which the whole run gives up
_JOB_SECONDS = 0.15
_JOB_CELLS = 2000
_JOB_BYTES = 16 << 20
_JOBS_AHEAD = 400
_START_SECONDS = 0.7  # of processor time, for one more worker


class _Slot:
    def __init__(self, segments: list[Segment]) -> None:
        self.segments = segments
        self.future: Future[Done] | None = None
        self.cells: list[Cell] | None = None


class Schedule:
    """For one validator."""

    def __init__(self, pool: Pool, deadline: float | None) -> None:
        self._pool, self._given = pool, deadline
        self._times = [0.01]
        self._pace = 0.01  # seconds a cell
        self._numbered = self._hangs = 0
        self._stops: defaultdict[CellClass, list[int]] = defaultdict(list)  # the numbers of those cells
        self._spent = Done()
        self._spent_on = 0

    def controls(self, subjects: list[Subject]) -> list[tuple[Cell, Control | None]]:
        jobs = deque(Job([Segment(each)], self._given or CONTROL_SECONDS, False) for each in subjects)
        running: deque[Future[Done]] = deque()
        results: list[Done] = []
        while jobs or running:
            while jobs and len(running) < 2 * self._pool.width:
                running.append(self._pool.submit(jobs.popleft()))
            results.append(running.popleft().result())
            self._count_hang(results[-1].cells[0])
        self._times = sorted([*self._times, *(each.seconds for each in results if each.cells[0].grade == "pass")])
        self._pace = self._times[len(self._times) // 2]
        return [(each.cells[0], each.control) for each in results]

    def cells(self, segments: list[Segment]) -> Iterator[tuple[Segment, list[Cell]]]:
        """Pieces of the segments, in order, each with its cells."""
        waiting: deque[Segment] = deque()
        for segment in segments:
            waiting.append(replace(segment, number=self._numbered))
            self._numbered += len(segment.picks)
        slots: list[_Slot] = []
        while slots or waiting:
            self._submit(slots, waiting)
            wait([slot.future for slot in slots if slot.future], return_when=FIRST_COMPLETED)
            for at in reversed(range(len(slots))):
                if (future := slots[at].future) and future.done():
                    slots[at : at + 1] = self._finished(slots[at], future.result())
            while slots and (cells := slots[0].cells) is not None:
                for segment in slots.pop(0).segments:
                    own, cells = cells[: len(segment.picks)], cells[len(segment.picks) :]
                    if own:
                        yield replace(segment, picks=segment.picks[: len(own)]), self._settled(own, segment.number)

    def _submit(self, slots: list[_Slot], waiting: deque[Segment]) -> None:
        """What a worker handed back goes first."""
        running, at = sum(slot.future is not None for slot in slots), 0
        deadline = self._given or LEAST_SECONDS + 3 * self._times[-1]
        skipped = {
            kind: sorted(at)[STOPS_PER_CLASS - 1] + 1 for kind, at in self._stops.items() if at[STOPS_PER_CLASS - 1 :]
        }
        while running < self._pool.width + min(self._pool.width, 2):
            at = next(
                (at for at in range(at, len(slots)) if not slots[at].future and slots[at].cells is None), len(slots)
            )
            if at < len(slots):
                rest = deque(slots[at].segments)
                slots[at].segments = self._batch(rest)
                slots[at + 1 : at + 1] = [_Slot(list(rest))] * bool(rest)
            elif waiting and len(slots) < _JOBS_AHEAD:
                slots.append(_Slot(self._batch(waiting)))
            else:
                return
            slots[at].future = self._pool.submit(Job(slots[at].segments, deadline, not self._given, skipped))
            running += 1

    def _batch(self, segments: deque[Segment]) -> list[Segment]:
        """A job of about the usual length in time."""
        batch: list[Segment] = []
        room, weight = max(min(int(_JOB_SECONDS / max(self._pace, 1e-6)), _JOB_CELLS), 1), 0
        while segments and room > 0 and (weight < _JOB_BYTES or segments[0].subject is batch[-1].subject):
            segment = segments.popleft()
            if not batch or batch[-1].subject is not segment.subject:
                weight += sum(len(chunk) for each in segment.subject.exchanges for chunk in each.cassette.chunks)
            if len(segment.picks) > room:
                segments.appendleft(segment.after(room))
            batch.append(replace(segment, picks=segment.picks[:room]))
            room -= len(segment.picks)
        return batch

    def _finished(self, slot: _Slot, done: Done) -> list[_Slot]:
        slot.future, slot.cells = None, done.cells
        rest = after(slot.segments, len(done.cells))
        if (last := done.cells[-1]).reason in STOPPED:
            number = after(slot.segments, len(done.cells) - 1)[0].number
            self._stops[last.dialect, last.mutator, last.ending].append(number)
        # Cells that are not run take no time, and say nothing about those to come.
        if ran := sum(cell.requests > 0 or cell.grade != "unscored" for cell in done.cells):
            self._pace = (self._pace + done.seconds / ran) / 2
            self._widen(done, ran, self._numbered - slot.segments[0].number)
        return [slot, *[_Slot(rest)] * bool(rest)]

    def _widen(self, done: Done, ran: int, left: int) -> None:
        """Waiting takes W/n with n workers, and starting them n * _START_SECONDS / cores. This n makes it least."""
        self._spent.seconds += done.seconds
        self._spent.waited += done.waited
        self._spent_on += ran
        if self._spent.waited > max(0.5, self._spent.seconds / 2):
            to_wait = self._spent.waited / self._spent_on * left
            self._pool.widen(int(math.sqrt(to_wait * cores() / _START_SECONDS)))

    def _settled(self, cells: list[Cell], number: int) -> list[Cell]:
        """Whether a cell after its class's last allowed stop was run is a matter of timing, so it never counts."""
        if not self._stops:
            return cells
        for at, cell in enumerate(cells):
            stops = self._stops.get((cell.dialect, cell.mutator, cell.ending), ())
            if sum(stop < number + at for stop in stops) >= STOPS_PER_CLASS:
                names = ("validator", "id", "source", "dialect", "mutator", "ending", "expect", "kind", "site", "turn")
                kept = {name: getattr(cell, name) for name in (*names, "offset")}
                cells[at] = Cell(
                    **kept, grade="unscored", reason="cut_short", requests=0, did=words.EXCUSES["cut_short"]
                )
            self._count_hang(cells[at])
        return cells

    def _count_hang(self, cell: Cell) -> None:
        self._hangs += cell.reason == "no_answer"
        if self._hangs >= HANGS:
            raise StreamcorpusError(
                f"validator {cell.validator} hung {HANGS} times, so the run gives up; the last was {cell.id}."
                " Look at that cell with --only, or allow more time with --deadline"
            )
