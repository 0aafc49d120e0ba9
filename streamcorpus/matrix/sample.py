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
_CROSSED_WITH_KINDS = (PROBE, "cut-tool-args", "length-stop")
_CROSSED_WITH_SIZES = (_BYTES, "rechunk")  # what these show depends on an answer's length and its characters
# A client meets these while it looks for lines and events, before it sees what the answer holds.
_OF_FRAMING = frozenset(
    {"line-endings", "split-crlf", "no-space-after-colon", "multiline-data", "leading-bom", "gzip-valid"}
    | {"insert-comment", "id-then-comment", "dataless-block", "extra-fields", "rechunk"}
    | {"break-event", "unicode-line-separators", "charset-absent", "huge-line"}
)
_LOSE_BY_PLACE = ("rechunk", "leading-bom")  # where the read ends decides between an error and a silent loss
_ORDINARY_TRAITS = frozenset({"non-ascii", "text-first", "with-text"})
_FEW_MUTATORS = 8  # a run of no more than these takes every site with every kind and ending
_FEW_STREAMS = 12
_EVERY_SITE = 3  # deltas: a first, a middle and a last
_FULL_TURNS = 10  # after these, a turn gets every mutator only for being of a new kind, not for a new tool
FURTHER_CELLS = 46  # in a dialect, for endings and kinds that turn out to matter
BISECTIONS = 6


class Option(NamedTuple):
    """What is remembered of a variant."""

    place: int  # in its mutator's list
    site: str
    ending: str
    label: tuple[str, str | None]  # its expectation, and what that needs
    offset: int
    reason: str


class Unit:
    """One mutator's variants of one turn."""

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


def _preference(part: Part) -> tuple[int, int, int]:
    """A stream that has every named site, is not tucked away in a folder, and costs a client the least to read."""
    return -min(part.facts.deltas, _EVERY_SITE), part.name.count("/"), part.facts.deltas


def representatives(parts: list[Part], few_mutators: bool) -> list[Part]:
    """Of one dialect's streams, one of each kind and form: the plainest kinds first."""
    chosen: dict[Hashable, Part] = {}
    for part in sorted(parts, key=_preference):
        is_itself = part.conversation or (few_mutators and len(parts) <= _FEW_STREAMS)
        chosen.setdefault(part.name if is_itself else (part.facts.kind, part.facts.form), part)

    def plainness(part: Part) -> tuple[bool, bool, int, int]:
        base, *traits = part.facts.kind.split("+")
        return base != "text", base != "tool-call", len(set(traits) - _ORDINARY_TRAITS), len(traits)

    order = {id(part): at for at, part in enumerate(parts)}
    return sorted(chosen.values(), key=lambda part: (plainness(part), _preference(part), order[id(part)]))


def _routine_turns(parts: list[Part]) -> set[str]:
    """The turns that are like an earlier one. Each gets one cut, as a cell costs a whole conversation."""
    routine, begun = set[str](), set[str]()
    seen: set[tuple[Hashable, frozenset[str]]] = set()
    for part in (each for each in parts if each.conversation):
        kind, calls = (part.facts.kind, part.facts.form, part.conversation in begun), part.facts.calls
        begun.add(part.conversation)
        if (kind, calls) in seen or (len(seen) >= _FULL_TURNS and any(kind == each for each, _ in seen)):
            routine.add(part.name)
        else:
            seen.add((kind, calls))
    return routine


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
        self._tried_parsed: set[str] = set()  # mutators
        self._routine = _routine_turns(parts)
        for part in representatives(parts, self._is_small):
            self._plainest.setdefault(part.facts.kind.partition("+")[0], part)
            for mutator in mutators:
                if part.name not in self._routine or mutator == PROBE or self._is_small:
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
                telling = _telling_offsets(variant.stream) if part is self._first else set()
        # The probe shows whether an ending matters, so the others need none where the site can end cleanly.
        needs_endings = mutator == PROBE or self._crossed or self._is_small
        ends_cleanly = set() if needs_endings else {each.site for each in unit.options if each.ending == "clean"}
        for option in _middle_first(unit.options):
            if option.ending != "clean" and option.site in ends_cleanly:
                continue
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
        label, site = option.label, sites.group_of(option.site)
        ending = option.ending if self._crossed else None
        if self._is_small and part.name not in self._routine:
            yield part.name, site, label, option.ending
        elif label[0] == "undetectable":
            yield label
        elif part.name in self._routine:
            yield from [part.name] * (label[0] == "reject")
        else:
            yield from ((feature, label, ending) for feature in self._of_site(part, mutator, option))
            yield from ((feature, label) for feature in self._of_kind(part, mutator, option))

    def _of_site(self, part: Part, mutator: str, option: Option) -> Iterator[Hashable]:
        site, of_class = sites.group_of(option.site), sites.class_of(option.site)
        if mutator in _OF_FRAMING:  # each place and each form, but not each pair of them
            yield from of_class.split(":")
            yield from [site] * (mutator in _LOSE_BY_PLACE)
            return
        yield of_class
        if mutator == "abort-transport" and "inside" not in site:
            yield of_class, option.ending
        # With the last delta the text is all there, which may pass for a finish. Earlier ones are alike.
        if part is self._plainest.get("text") and option.label[0] == "reject":
            yield site if mutator == PROBE else site.replace("first-delta", "mid-delta")

    def _of_kind(self, part: Part, mutator: str, option: Option) -> Iterator[Hashable]:
        kind, site, (expect, needs) = part.facts.kind, sites.group_of(option.site), option.label
        base, *traits = kind.split("+")
        has_calls, is_cut = base == "tool-call", mutator in (PROBE, "cut-tool-args")
        if part.conversation:
            yield part.name, is_cut and sites.class_of(option.site)
        elif mutator not in _OF_FRAMING:
            yield "calls", has_calls
        if mutator in _CROSSED_WITH_KINDS:
            yield kind, mutator == PROBE and expect == "reject" and "last-delta" in site
        if mutator in _CROSSED_WITH_SIZES and expect != "either":
            yield "long" in traits, "non-ascii" in traits, "non-ascii" in traits and site == "pieces-of-1"
        if site.startswith("every-") and mutator not in _OF_FRAMING:  # many clients treat the first event apart
            yield "text-first", "text-first" in traits
        if mutator == "early-finish":  # with no text, garbled calls look like stopping at the first finish reason
            yield "with-text", "with-text" in traits
        if needs == "tool_calls":
            yield "parallel", "parallel" in traits, site
        if has_calls and is_cut and part is self._plainest[base]:
            yield base, site
        if mutator in (PROBE, "abort-transport"):
            yield "ending", option.ending, has_calls

    def follow_up(self) -> None:
        """Take the cells that those so far call for."""
        for unit in self.units:
            if unit.mutator == _BYTES and unit.part is self._first:
                _bisect(unit)
        by_mutator = defaultdict(list)
        for unit in self.units:
            by_mutator[unit.mutator].append(unit)
        for mutator, units in by_mutator.items():
            if mutator not in self._tried_parsed and self._try_parsed(units):
                self._tried_parsed.add(mutator)

    def _try_parsed(self, units: list[Unit]) -> bool:
        """A client that garbles the text of a legal stream may refuse it where it parses the answer."""
        legal = [
            (unit.options[at], cell) for unit in units for at, cell in unit.cells.items() if cell.expect == "accept"
        ]
        if any(cell.grade == "false_alarm" or cell.repeated for _, cell in legal):  # one that was repeated is run again
            return False
        garbled = {(option.site, option.ending) for option, cell in legal if cell.grade == "wrong_text"}
        parsed = self._plainest.get("json") or self._plainest.get("tool-call")
        for unit in (each for each in units if each.part is parsed):
            if alike := [each for each in _middle_first(unit.options) if (each.site, each.ending) in garbled]:
                unit.take([alike[0].place])
                return True
        return False

    @property
    def _first(self) -> Part:
        return next(iter(self._plainest.values()))

    def _odd_failures(self) -> Iterator[tuple[Part, Cell]]:
        """The probe's findings that need another kind of stream, or another ending: the first with each grade."""
        probes = [(unit.part, cell) for unit in self.units if unit.mutator == PROBE for cell in unit.cells.values()]
        failing = [(part, cell) for part, cell in probes if cell.grade in FINDINGS]
        seen = {(cell.grade, cell.expect) for part, cell in failing if cell.ending == "clean" and part is self._first}
        for part, cell in sorted(failing, key=lambda each: (each[1].ending != "clean", "delta" not in each[1].site)):
            if (cell.grade, cell.expect) not in seen:
                seen.add((cell.grade, cell.expect))
                yield part, cell

    def widen(self) -> None:
        """Where the probe fails with one ending or kind alone, every other mutator gets a cell of that sort."""
        wanted = [
            (unit, option)
            for part, cell in self._odd_failures()
            for unit in self.units
            if unit.part is part and unit.mutator != PROBE
            for option in _nearest(unit.options, cell)
        ]
        # If there is not room for all, those that must be rejected go first.
        fresh = [(unit, option) for unit, option in wanted if option.place not in unit.taken]
        for unit, option in sorted(fresh, key=lambda each: each[1].label[0] != "reject")[:FURTHER_CELLS]:
            unit.take([option.place])


def _nearest(options: list[Option], cell: Cell) -> Iterable[Option]:
    """For each label under which a client could fail as it did in this cell, the variant that is most like it."""
    expects = ("reject",) if cell.grade == "missed" and cell.ending == "clean" else ("reject", "either", cell.expect)
    fitting = [each for each in options if each.label[0] in expects and cell.ending in ("clean", each.ending)]
    at = cell.offset or 0  # a variant that is damaged no earlier delivers all that this cell did
    ranked = sorted(fitting, key=lambda each: (each.ending != cell.ending, each.offset < at, abs(each.offset - at)))
    return {each.label: each for each in reversed(ranked)}.values()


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
        if differ and right - left > 1 and unit.bisections < BISECTIONS:
            unit.bisections += 1
            unit.take([line[(left + right) // 2].place])
