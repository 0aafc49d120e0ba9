"""Run the matrix: for each validator, its controls first, then every variant of the sources that it reads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange
from streamcorpus.matrix.cell import Cell, Run
from streamcorpus.matrix.job import WHOLE_RUN, Job, Segment, Setup
from streamcorpus.matrix.plan import Entry, Plan, size
from streamcorpus.matrix.pool import LocalPool, Pending, Pool
from streamcorpus.mutate.catalogue import Selection, some_of
from streamcorpus.mutate.variant import CONTROL
from streamcorpus.validators.spec import Spec

CONTROL_SECONDS = 20.0  # the first cell also pays for lazy imports
LEAST_SECONDS = 5.0
_JOB_SECONDS = 0.2
_JOB_CELLS = 2000
_JOB_BYTES = 16 << 20


class Options(Struct, frozen=True):
    jobs: int | None = None
    deadline: float | None = None
    memory_mib: int = 2048
    shard: tuple[int, int] = WHOLE_RUN
    scheduler: str | None = None


class Matrix:
    def __init__(
        self,
        exchanges: list[Exchange],
        specs: list[Spec],
        configuration: Configuration,
        selection: Selection,
        options: Options,
    ) -> None:
        self._exchanges, self._specs, self._configuration = exchanges, specs, configuration
        self._selection, self._options = selection, options
        self._plan: Plan | None = None
        self.notes: list[str] = []
        self.done = self.total = 0

    def run(self) -> Generator[list[Cell], None, None]:
        """Batches of cells, in an order that does not depend on the workers. Closing this ends them."""
        for spec in self._specs:
            with closing(self._pool(spec)) as pool:  # its workers start while the plan is made
                if self._plan is None:
                    self._plan = Plan(self._exchanges, self._configuration, self._selection, self._options.shard)
                    self.total = size(self._plan.entries) * len(self._specs)
                    self.notes += self._plan.coverage.notes()
                yield from self._examine(spec, pool, self._plan.entries)

    def record(self, cells: int, arguments: Iterable[str]) -> Run:
        assert self._plan
        inputs = self._plan.digest([spec.name for spec in self._specs])
        return Run(inputs, self._options.shard, cells, tuple(arguments), tuple(self.notes))

    def _pool(self, spec: Spec) -> Pool:
        options = self._options
        setup = Setup(self._configuration, spec, self._selection, options.shard, options.memory_mib)
        if options.scheduler:
            from streamcorpus.matrix.cluster import ClusterPool

            return ClusterPool(setup, options.scheduler)
        return LocalPool(setup, 1 if self._selection.only else options.jobs or _cores())

    def _examine(self, spec: Spec, pool: Pool, planned: list[Entry]) -> Iterator[list[Cell]]:
        declared, given = spec.settings.dialects, self._options.deadline
        entries = [entry for entry in planned if not declared or entry.dialect in declared]
        if not entries:
            self.notes.append(f"{spec.name} is not scored: no stream is in {' or '.join(declared)}")
        healthy = [entry for entry in entries if entry.is_control]
        spare = healthy[:1] * (pool.width - len(healthy))  # so that idle workers get their lazy imports done too
        jobs = (Job([Segment(entry.exchange, CONTROL)], given or CONTROL_SECONDS, False) for entry in healthy + spare)
        results = list(_in_order(pool, jobs))[: len(healthy)]
        controls = [cells[0] for cells, _ in results]
        entries = self._readable(spec, entries, healthy, controls)
        self.total -= size(planned) - size(entries)
        yield self._reported(controls, bool(size(entries)))

        times = sorted(seconds for _, seconds in results) or [0.01]
        pace = times[len(times) // 2]
        deadline = given or LEAST_SECONDS + 3 * times[-1]
        segments = (segment for entry in entries for segment in entry.segments())
        batches = _batches(segments, lambda: max(min(int(_JOB_SECONDS / max(pace, 1e-6)), _JOB_CELLS), 1))
        for cells, seconds in _in_order(pool, (Job(batch, deadline, not given) for batch in batches)):
            # Cells that are not scored take no time, and say nothing about those to come.
            pace = (pace + seconds / max(sum(cell.grade != "unscored" for cell in cells), 1)) / 2
            self.done += len(cells)
            yield cells

    def _readable(self, spec: Spec, entries: list[Entry], healthy: list[Entry], controls: list[Cell]) -> list[Entry]:
        """Settle the controls' grades, and keep the sources whose variants can prove something."""
        pairs = [(entry, cell) for entry, cell in zip(healthy, controls, strict=True) if cell.grade != "unscored"]
        # Returning no text for a stream that has none does not show that it reads the dialect.
        with_text = {entry.dialect for entry, _ in pairs if entry.has_text}
        passed = [entry for entry, cell in pairs if cell.grade == "pass"]
        read = {entry.dialect for entry in passed if entry.has_text or entry.dialect not in with_text}
        # Asking for a control by its id is how a masked source is looked at.
        inspecting = any(cell.id in self._selection.only for cell in controls)
        if pairs and not read and not inspecting:
            failed = [cell for entry, cell in pairs if cell.grade != "pass"]
            cell = next((cell for cell in failed if cell.source.endswith("openai-chat/text")), failed[0])
            raise StreamcorpusError(
                f"validator {spec.name} accepts no healthy stream, so nothing can be scored;"
                f" on {cell.source}, it {cell.did}"
            )
        foreign = set() if spec.settings.dialects or inspecting else {entry.dialect for entry, _ in pairs} - read
        masked = set()
        for entry, cell in pairs:
            if entry.dialect in foreign:
                cell.grade, cell.did = "unscored", f"does not read {entry.dialect}: it {cell.did}"
            elif cell.grade != "pass":
                cell.grade = "masked"
                masked.add(entry.origin)
        if foreign:
            self.notes.append(
                f"{spec.name} is not scored on dialects that it does not read: {some_of(sorted(foreign), 12)}"
            )
        return [entry for entry in entries if entry.dialect not in foreign and entry.origin not in masked]

    def _reported(self, controls: list[Cell], has_variants: bool) -> list[Cell]:
        """Every shard runs every control, and one shard reports each."""
        index, shards = self._options.shard
        if self._selection.only:
            return [] if has_variants else controls
        own = [cell for cell in controls if crc32(cell.id.encode()) % shards == index - 1]
        return own if own or has_variants else controls[:1]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_order(pool: Pool, jobs: Iterable[Job]) -> Iterator[tuple[list[Cell], float]]:
    pending: deque[Pending] = deque()
    for job in jobs:
        pending.append(pool.submit(job))
        if len(pending) >= 4 * pool.width:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _batches(segments: Iterable[Segment], cells: Callable[[], int]) -> Iterator[list[Segment]]:
    """Jobs of about the same length in time. `cells` says how many fit at the current pace."""
    batch: list[Segment] = []
    room, weight = cells(), 0
    for segment in segments:
        while segment.count:
            taken = min(room, segment.count)
            if not batch or batch[-1].exchange is not segment.exchange:
                weight += sum(map(len, segment.exchange.cassette.chunks))
            batch.append(replace(segment, count=taken))
            segment, room = (replace(segment, start=segment.start + taken, count=segment.count - taken), room - taken)
            if not room or (weight > _JOB_BYTES and len(batch) > 1):
                yield batch
                batch, room, weight = [], cells(), 0
    if batch:
        yield batch
