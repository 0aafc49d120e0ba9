"""Where in each source a validator met a clean cut, and what it did there."""

from collections import Counter, defaultdict

from msgspec import Struct

from streamcorpus.judge.cell import FINDINGS, GRADES, Cell
from streamcorpus.mutate.variant import CONTROL

_CUTS = ("cut-at-byte", "cut-at-event")
_MISSES = ("acted", "forged", "missed")
_PARTS = 120
_CLEAN, _FAILING = 8, 24  # strips for each validator and dialect


class Count(Struct, gc=False):
    """Of one mutator's cuts in one source."""

    cuts: int = 0
    misses: int = 0
    others: int = 0  # findings that are not misses
    missed_from: int = 0
    missed_to: int = 0

    def add(self, cell: Cell) -> None:
        self.cuts += 1
        if cell.grade in _MISSES:
            self.missed_from = min(self.missed_from, cell.offset) if self.misses else cell.offset
            self.missed_to, self.misses = max(self.missed_to, cell.offset), self.misses + 1
        elif cell.grade in FINDINGS:
            self.others += 1


class Strip:
    def __init__(self, size: int) -> None:
        self.size = size
        self.marks: dict[tuple[int, str], Cell] = {}  # each mutator's worst cell in each part
        self._step = 1  # bytes in a part; it doubles as the parts become too many

    def add(self, cell: Cell) -> None:
        self.size = max(self.size, cell.offset)
        part = cell.offset // self._step, cell.mutator
        if part not in self.marks or GRADES.index(cell.grade) < GRADES.index(self.marks[part].grade):
            self.marks[part] = cell
        if len(self.marks) > _PARTS:
            marks, self.marks, self._step = self.marks, {}, self._step * 2
            for each in marks.values():
                self.add(each)


class Strips:
    """Every cut is counted. Only so many strips are kept, with more room for those that have a finding."""

    def __init__(self) -> None:
        # Both are by validator, dialect and source. The counts are then by mutator.
        self.kept: dict[tuple[str, str, str], Strip] = {}
        self.counts = defaultdict[tuple[str, str, str], dict[str, Count]](dict)
        self._sizes: dict[str, int] = {}
        self._taken = Counter[tuple[str, str]]()

    def add(self, cell: Cell) -> None:
        if cell.mutator == CONTROL:
            self._sizes[cell.source] = cell.offset
        if cell.mutator not in _CUTS or cell.ending != "clean" or cell.grade == "unscored":
            return
        pair, key = (cell.validator, cell.dialect), (cell.validator, cell.dialect, cell.source)
        self.counts[key].setdefault(cell.mutator, Count()).add(cell)
        if key not in self.kept and self._taken[pair] < (_FAILING if cell.grade in FINDINGS else _CLEAN):
            self._taken[pair] += 1
            self.kept[key] = Strip(self._sizes.get(cell.source, 0))
        if key in self.kept:
            self.kept[key].add(cell)
