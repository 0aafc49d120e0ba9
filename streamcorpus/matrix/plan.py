"""Which cells a run has, round by round. Later rounds hold what the cells of earlier ones call for."""

from collections import defaultdict
from collections.abc import Iterator
from zlib import crc32

from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.judge.cell import Cell
from streamcorpus.matrix.casting import Part
from streamcorpus.matrix.sample import PROBE, Sample, Unit, never_healing
from streamcorpus.matrix.subject import Script, variant_id
from streamcorpus.matrix.workers.job import Segment
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.variant import AS_RECORDED, CONTROL, Variant

WHOLE_RUN = (1, 1)


class Plan:
    """Iterate for each round's segments, and give every result to `note` before asking for the next round."""

    def __init__(
        self, parts: list[Part], configuration: Configuration, selection: Selection, shard: tuple[int, int]
    ) -> None:
        self._parts, self._configuration, self._selection, self._shard = parts, configuration, selection, shard
        self._names = [
            name for name in catalogue.selected(selection, configuration) if name not in (CONTROL, AS_RECORDED)
        ]
        self.coverage = catalogue.Coverage()
        self.is_sampled = not (selection.wide or selection.exhaustive or selection.only)
        self._script: Script | None = None
        self._samples: list[Sample] = []
        self._units: dict[tuple[str, int, str], Unit] = {}
        self._dealt: dict[tuple[str, str], int] = {}  # each dialect's mutators, numbered for the shards
        self._never_healing: list[Segment] = []

    def __iter__(self) -> Iterator[list[Segment]]:
        if self._selection.only:
            yield list(self._named())
            return
        if self.is_sampled:
            yield from self._sampled()
        else:
            yield [segment for part in self._parts for segment in self._whole(part)]
        yield self._never_healing

    def note(self, segment: Segment, cells: list[Cell]) -> list[Cell]:
        """Returns those that this shard reports."""
        unit = self._units.get((segment.subject.name, segment.turn, segment.mutator))
        if unit and segment.heals:
            unit.cells.update(zip(segment.picks, cells, strict=True))
            return cells if self._owns(unit.part, unit.mutator) else []
        if repeated := [pick for pick, cell in zip(segment.picks, cells, strict=True) if cell.repeated]:
            self._never_healing.append(replace(segment, picks=repeated, heals=False))
        return cells

    def _script_of(self, part: Part) -> Script:
        if self._script is None or self._script.subject is not part.subject:
            self._script = None
            self._script = Script(part.subject, self._configuration, self._selection)
        return self._script

    def _variants(self, part: Part, mutator: str) -> Iterator[Variant]:
        stream, found = self._script_of(part).stream(part.turn), False
        for variant in catalogue.variants(stream, mutator, self._selection.endings):
            found = True
            yield variant
        self.coverage.note(stream, mutator, found)

    def _owns(self, part: Part, mutator: str) -> bool:
        """A shard runs all of a mutator's sample in a dialect, so what follows from its cells is the same."""
        return self._dealt[part.dialect, mutator] % self._shard[1] == self._shard[0] - 1

    def _named(self) -> Iterator[Segment]:
        for wanted in dict.fromkeys(self._selection.only):
            plain, heals = variant_id(wanted)
            for part in self._parts:
                label = part.subject.exchanges[0].cassette.meta.label
                if label.id == plain if label else plain.startswith(f"{part.name}:"):
                    exchange = self._script_of(part).exchange(part.turn)
                    variant = catalogue.find([exchange], self._configuration, plain, self._selection.strict)
                    if variant.mutator != CONTROL:
                        yield Segment(part.subject, part.turn, variant.mutator, heals=heals, id=plain)
                    break

    def _whole(self, part: Part) -> Iterator[Segment]:
        """Shards deal out each mutator's variants in turn, so they get work of the same kind and size."""
        stream, (shard, shards) = self._script_of(part).stream(part.turn), self._shard
        names = self._names if stream.has_sites else [AS_RECORDED, *self._names]
        for mutator in catalogue.names_for(stream, [name for name in names if self._is_wanted(name)], self._selection):
            first = (crc32(f"{part.name}:{mutator}".encode()) + shard) % shards
            if picks := range(first, sum(1 for _ in self._variants(part, mutator)), shards):
                yield Segment(part.subject, part.turn, mutator, picks)

    def _is_wanted(self, mutator: str) -> bool:
        return mutator in (self._selection.mutators or [mutator]) and mutator not in self._selection.skipped

    def _sampled(self) -> Iterator[list[Segment]]:
        by_dialect: defaultdict[str, list[Part]] = defaultdict(list)
        for part in self._parts:
            if part.facts.has_sites:
                by_dialect[part.dialect].append(part)
        crossed = bool(self._selection.endings)
        self._samples = [Sample(parts, self._names, self._variants, crossed) for parts in by_dialect.values()]
        units = [unit for sample in self._samples for unit in sample.units]
        self._units = {(unit.part.subject.name, unit.part.turn, unit.mutator): unit for unit in units}
        pairs = dict.fromkeys((unit.part.dialect, unit.mutator) for unit in units)
        self._dealt = {pair: number for number, pair in enumerate(pairs)}
        as_they_are = [segment for part in self._parts if not part.facts.has_sites for segment in self._whole(part)]
        yield self._picked(units) + as_they_are
        for sample in self._samples:
            sample.widen()
        while True:
            for sample in self._samples:
                sample.follow_up()
            if not (segments := self._picked(units)):
                break
            yield segments
        self._never_healing += self._faults_that_last(units)

    def _picked(self, units: list[Unit]) -> list[Segment]:
        """Every shard runs the probe, on which the rest of the plan depends."""
        segments = []
        for unit in units:
            if unit.picks and (unit.mutator == PROBE or self._owns(unit.part, unit.mutator)):
                segments.append(Segment(unit.part.subject, unit.part.turn, unit.mutator, unit.picks))
            unit.picks = []
        return segments

    def _faults_that_last(self, units: list[Unit]) -> Iterator[Segment]:
        """For each mutator and sort of stream, a cell that was repeated is run again with a fault that never heals."""
        firsts: dict[tuple[str, str, str], Unit] = {}
        for unit in units:
            base = unit.part.facts.kind.partition("+")[0]
            firsts.setdefault(
                (unit.part.dialect, unit.mutator, base if unit.mutator in (PROBE, "cut-tool-args") else ""), unit
            )
        for unit in firsts.values():
            repeated = [each for each in unit.options if each.place in unit.cells and unit.cells[each.place].repeated]
            if repeated and self._owns(unit.part, unit.mutator):
                picks = sorted(each.place for each in never_healing(repeated, every_ending=unit.mutator == PROBE))
                if picks:  # a repeat after an `either` variant calls for none
                    yield Segment(unit.part.subject, unit.part.turn, unit.mutator, picks, heals=False)
