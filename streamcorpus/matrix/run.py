"""Run the matrix: for each validator, its controls first, then the variants of the turns that it reads."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import unknown
from streamcorpus.corpus.sources import Corpus
from streamcorpus.judge.cell import Cell, Described, Run
from streamcorpus.matrix.casting import Casting, Facts
from streamcorpus.matrix.plan import WHOLE_RUN, Plan
from streamcorpus.matrix.schedule import Schedule
from streamcorpus.matrix.tally import Tally
from streamcorpus.matrix.workers.job import Setup
from streamcorpus.matrix.workers.pool import LocalPool, Pool
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.validators.spec import Spec
from streamcorpus.version import __version__


class Options(Struct, frozen=True):
    jobs: int | None = None
    deadline: float | None = None
    memory_mib: int = 2048
    shard: tuple[int, int] = WHOLE_RUN
    scheduler: str | None = None


class Matrix:
    def __init__(
        self, corpus: Corpus, specs: list[Spec], configuration: Configuration, selection: Selection, options: Options
    ) -> None:
        self._corpus, self._configuration, self._selection, self._options = corpus, configuration, selection, options
        shared = configuration.settings.tools
        self._specs = [replace(s, settings=replace(s.settings, tools=(*s.settings.tools, *shared))) for s in specs]
        self._facts: dict[str, Facts] = {}
        self._notes: list[str] = []
        self._coverage: list[str] = []
        self._is_sampled = False
        self.done = self.total = 0  # the total grows as each round is planned

    def run(
        self, rerun: Callable[[Spec], str], on_cells: Callable[[list[Cell]], None] = lambda cells: None
    ) -> tuple[Tally, Run]:
        """`rerun` gives what runs one cell of a validator again."""
        tally, described = Tally(), {}
        for whole in self._specs:
            with ExitStack() as stack:
                pool_for = self._gateway_pools(whole, stack) if whole.gateway else self._pool
                for spec in whole.columns()[: 1 if self._selection.only else None]:
                    described[spec.name] = Described(spec.form, rerun(spec))
                    with closing(pool_for(spec)) as pool:
                        for cells in self._examine(spec, Schedule(pool, self._options.deadline)):
                            tally.add(cells)
                            on_cells(cells)
        controls_only = self._selection.mutators == ("control",)
        if self._options.shard == WHOLE_RUN and not self._selection.only:
            tally.require_scored(controls_suffice=controls_only)
        notes, coverage = (tuple(dict.fromkeys(each)) for each in (self._notes, self._coverage))
        run = Run(
            self._digest(),
            self._options.shard,
            tally.cells,
            notes,
            coverage,
            self._is_sampled,
            described,
            controls_only,
        )
        return tally, run

    def _setup(self, spec: Spec) -> Setup:
        return Setup(self._configuration, spec, self._selection, self._options.memory_mib, tuple(self._corpus.asides))

    def _gateway_pools(self, whole: Spec, stack: ExitStack) -> Callable[[Spec], Pool]:
        """The gateway starts once for all its routes."""
        from streamcorpus.matrix.workers.gateway_pool import GatewayPool, blaming
        from streamcorpus.matrix.workers.gateway_process import GatewayProcess

        assert whole.gateway
        if self._options.scheduler:
            self._notes.append(f"gateway {whole.name} is graded on this machine, not on the cluster")
        with blaming(whole.name, self._configuration):
            process = GatewayProcess(whole.gateway, whole.root, self._configuration, stack)
        return lambda spec: GatewayPool(self._setup(spec), process, self._options.jobs)

    def _pool(self, spec: Spec) -> Pool:
        options, setup = self._options, self._setup(spec)
        if options.scheduler:
            from streamcorpus.matrix.workers.cluster import ClusterPool

            return ClusterPool(setup, options.scheduler)
        return LocalPool(setup, 1 if self._selection.only else options.jobs)

    def _examine(self, spec: Spec, schedule: Schedule) -> Iterator[list[Cell]]:
        casting = Casting(self._corpus, self._configuration, self._selection, self._facts)
        casting.cast(spec.name, spec.settings.dialects, schedule.controls)
        self._notes += casting.notes
        plan = Plan(casting.parts, self._configuration, self._selection, self._options.shard)
        if self._selection.only:
            yield from self._only(casting, plan, schedule)
            return
        shard, shards = self._options.shard  # every shard runs every control, and one reports each
        reported = casting.controls[-shard % shards :: shards]
        yield reported
        is_empty = not reported
        for segments in plan:
            self.total += sum(len(segment.picks) for segment in segments)
            for segment, cells in schedule.cells(segments):
                self.done += len(cells)
                yield (reported := plan.note(segment, cells))
                is_empty &= not reported
        if is_empty:  # a results file needs a cell, to carry the record of its run
            yield casting.controls[:1]
        self._coverage += plan.coverage.notes()
        self._is_sampled |= plan.is_sampled

    def _only(self, casting: Casting, plan: Plan, schedule: Schedule) -> Iterator[list[Cell]]:
        """A control that is asked for is shown, and so is one that keeps a variant from being run."""
        cells = [cell for segments in plan for _, some in schedule.cells(segments) for cell in some]
        for wanted in dict.fromkeys(self._selection.only):
            controls = [cell for cell in casting.controls if wanted == cell.id or wanted.startswith(f"{cell.source}:")]
            if found := [cell for cell in cells if cell.id == wanted] or controls:
                yield found[:1]
            elif not casting.notes:
                raise unknown(
                    "variant", wanted, (f"{each.name}:control:whole:clean" for each in self._corpus.streams[:200])
                )

    def _digest(self) -> str:
        names = [spec.name for spec in self._specs]
        digest = sha256(repr((__version__, names, self._selection, self._options.shard[1])).encode())
        for exchange in self._corpus.streams:
            cassette = exchange.cassette
            digest.update(repr((exchange.name, cassette.ending, cassette.status)).encode())
            digest.update(cassette.body)
        return digest.hexdigest()[:16]
