"""The cells that a default run takes: each class of site once, and more only where neighbours disagree.

Time to a verdict is cells times the client's own cost, and most cells teach nothing that another
has not. A variant is taken if it has a feature that no variant of its mutator taken so far has had.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from streamcorpus.core.model import QUIET_ENDINGS
from streamcorpus.judge.cell import FINDINGS, Cell
from streamcorpus.matrix.casting import Part
from streamcorpus.mutate import sites
from streamcorpus.mutate.stream import Stream
from streamcorpus.mutate.variant import Variant

PROBE = "cut-at-event"  # crossed with every ending and kind, to show whether those matter to this client
_BYTES = "cut-at-byte"
_CROSSED_WITH_KINDS = (PROBE, _BYTES, "cut-tool-args", "length-stop", "rechunk")
_FEW_MUTATORS = 8  # a run of no more than these takes every site with every kind and ending
_FEW_STREAMS = 12
_FULL_TURNS = 6  # of a conversation; the later ones get the cuts alone
_FURTHER_CELLS = 90  # in a dialect, for endings and kinds that turn out to matter
_BISECTIONS = 8


class Option(NamedTuple):
    """What is remembered of a variant."""

    place: int  # in its mutator's list
    site: str
    ending: str
    label: tuple[str, str | None]  # its expectation, and what that needs
    offset: int
    reason: str


class Unit:
    """One mutator's variants of one turn. A shard runs a unit whole, so what follows from its cells is the same."""

    def __init__(self, part: Part, mutator: str, options: list[Option]) -> None:
        self.part, self.mutator, self.options = part, mutator, options
        self.picks: list[int] = []  # to be run next
        self.taken: set[int] = set()
        self.cells: dict[int, Cell] = {}
        self.bisections = 0

    def take(self, indices: Iterable[int]) -> None:
        fresh = set(indices) - self.taken
        self.taken |= fresh
        self.picks = sorted({*self.picks, *fresh})


def representatives(parts: list[Part], few_mutators: bool) -> list[Part]:
    """Of one dialect's streams, one of each kind and form: the plainest kinds first."""
    chosen: dict[Hashable, Part] = {}
    for part in sorted(parts, key=lambda each: -each.facts.richness):
        is_itself = part.in_conversation or (few_mutators and len(parts) <= _FEW_STREAMS)
        chosen.setdefault(part.name if is_itself else (part.facts.kind, part.facts.form), part)

    def plainness(part: Part) -> tuple[bool, bool, int]:
        kind = part.facts.kind
        return not kind.startswith("text"), not kind.startswith("tool-call"), kind.count("+")

    order = {id(part): at for at, part in enumerate(parts)}
    return sorted(chosen.values(), key=lambda part: (plainness(part), -part.facts.richness, order[id(part)]))


class Sample:
    """For one dialect."""

    def __init__(
        self,
        parts: list[Part],
        mutators: list[str],
        variants: Callable[[Part, str], Iterator[Variant]],
        crossed: bool,
    ) -> None:
        """`crossed` says that the user named endings, and every site is to have each."""
        self._is_small, self._crossed = len(mutators) <= _FEW_MUTATORS, crossed
        self.units: list[Unit] = []
        self._covered: defaultdict[str, set[Hashable]] = defaultdict(set)
        self._plainest: dict[str, Part] = {}  # of each base kind
        for part in representatives(parts, self._is_small):
            self._plainest.setdefault(part.facts.kind.partition("+")[0], part)
            for mutator in mutators:
                if part.turn < _FULL_TURNS or mutator in (PROBE, "cut-tool-args") or self._is_small:
                    self._add(part, mutator, variants(part, mutator))

    def _add(self, part: Part, mutator: str, variants: Iterator[Variant]) -> None:
        unit, covered, picks = Unit(part, mutator, []), self._covered[mutator], []
        telling: set[int] | None = None
        for index, variant in enumerate(variants):
            label, damage = variant.expectation, variant.damage
            option = Option(
                index, damage.site, variant.ending, (label.expect, label.needs), damage.offset, label.reason
            )
            unit.options.append(option)
            if mutator == _BYTES and telling is None:
                telling = _telling_offsets(variant.stream) if part is next(iter(self._plainest.values())) else set()
        for option in _middle_first(unit.options):
            features = set(self._features(part, mutator, option))
            if telling and option.offset in telling and option.ending == unit.options[0].ending:
                features.add(option.offset)
            if features - covered:
                covered |= features
                picks.append(option.place)
        unit.take(picks)
        if unit.options:
            self.units.append(unit)

    def _features(self, part: Part, mutator: str, option: Option) -> Iterator[Hashable]:
        kind, label, site = part.facts.kind, option.label, sites.group_of(option.site)
        base, ending = kind.partition("+")[0], option.ending if self._crossed else None
        if self._is_small and part.turn < _FULL_TURNS:
            yield part.name, site, label, option.ending
        elif label[0] == "undetectable":
            yield label
        elif part.turn >= _FULL_TURNS:
            yield from [part.name] * (label[0] == "reject")
        else:
            is_plainest = part is self._plainest[base]
            yield (site if is_plainest and base == "text" else sites.class_of(option.site)), label, ending
            yield sites.class_of(option.site), label, ending
            yield (part.name if part.in_conversation else base), label
            if mutator in _CROSSED_WITH_KINDS:
                yield (part.name if part.in_conversation else kind), label
            if mutator == "rechunk" and "non-ascii" in kind:
                yield "non-ascii", site
            if base == "tool-call" and is_plainest and mutator in (PROBE, "cut-tool-args"):
                yield base, site, label
            if part.in_conversation and mutator in (PROBE, "cut-tool-args"):
                yield part.name, sites.class_of(option.site), label
            if mutator in (PROBE, "abort-transport"):
                yield option.ending, label, base
            if mutator == "abort-transport":
                yield option.ending, sites.class_of(option.site)

    def follow_up(self) -> None:
        """Take the cells that those so far call for."""
        for unit in self.units:
            if unit.mutator == _BYTES:
                _bisect(unit)

    def widen(self) -> None:
        """Where the probe fails with one ending or kind alone, every other mutator gets a cell of that sort."""
        probes = [(unit.part, cell) for unit in self.units if unit.mutator == PROBE for cell in unit.cells.values()]
        failing = [(part, cell) for part, cell in probes if cell.grade in FINDINGS]
        plainest = list(self._plainest.values())
        usual = {
            (cell.grade, cell.expect)
            for part, cell in failing
            if cell.ending == "clean" and any(part is p for p in plainest)
        }
        odd = [(part, cell) for part, cell in failing if (cell.grade, cell.expect) not in usual]
        endings = dict.fromkeys(cell.ending for _, cell in odd if cell.ending != "clean")
        parts = {part.name for part, cell in odd if cell.ending == "clean"}
        room = _FURTHER_CELLS
        for name, ending in [
            *((plainest[0].name, each) for each in endings),
            *((each, None) for each in sorted(parts)),
        ]:
            for unit in (each for each in self.units if each.part.name == name):
                fitting = (each for each in _middle_first(unit.options) if ending in (None, each.ending))
                picks = {each.label: each.place for each in reversed(list(fitting)) if each.label[0] != "undetectable"}
                if room > 0:
                    room -= len(picks)
                    unit.take(picks.values())


def never_healing(repeated: list[Option], every_ending: bool) -> list[Option]:
    """Of the cells in which a client asked again, those to run with a fault that lasts. Each takes all its retries."""
    chosen: dict[Hashable, Option] = {}
    for option in _middle_first(repeated):
        if option.label[0] != "either":
            chosen.setdefault((option.label[0], every_ending and option.ending in QUIET_ENDINGS), option)
    return list(chosen.values())


def _middle_first(options: list[Option]) -> list[Option]:
    """Where any of several would do, one that loses some of the answer and keeps some shows the most."""
    return sorted(
        options, key=lambda each: (each.ending != "clean", "mid-delta" not in each.site, "delta" not in each.site)
    )


def _telling_offsets(stream: Stream) -> set[int]:
    """The cuts in the last events at which a careless test for the end could hold."""
    source, offsets = stream.source, set[int]()
    finish, terminal = source.frames[source.expect.finish], source.frames[source.expect.terminal]
    reason = re.escape(str(stream.answer.first.finish).rpartition(":")[2]).encode()
    for member in list(re.finditer(rb'"\w+"\s*:\s*"%s"' % reason, finish.raw))[:1]:
        offsets.update(range(finish.start + member.start(), finish.start + member.end() + 3))
    closers = [finish.start + each.end() for each in re.finditer(rb"[}\]]", finish.raw)]
    offsets.update(
        closers[:4], closers[-4:], range(finish.start + 4, finish.start + 8), range(finish.end - 4, finish.end)
    )
    return offsets.union(range(max(terminal.end - 14, terminal.start), terminal.end))


def _bisect(unit: Unit) -> None:
    """Between two cuts that went differently, there may be one that goes a third way."""
    line = sorted((each for each in unit.options if each.ending == "clean"), key=lambda each: each.offset)
    known = [at for at, each in enumerate(line) if each.place in unit.cells]
    for left, right in pairwise(known):
        cells = unit.cells[line[left].place], unit.cells[line[right].place]
        differ = cells[0].grade != cells[1].grade and line[left].label == line[right].label
        if differ and right - left > 1 and unit.bisections < _BISECTIONS:
            unit.bisections += 1
            unit.take([line[(left + right) // 2].place])
