"""Where in each source a validator met a clean cut, and what it did there."""

from collections import Counter

from streamcorpus.judge.cell import FINDINGS, GRADES, Cell
from streamcorpus.mutate.variant import CONTROL

_CUTS = ("cut-at-byte", "cut-at-event")
_MISSES = ("acted", "forged", "missed")
_PARTS = 120
_CLEAN, _FAILING = 8, 24  # strips for each validator and dialect


class Strip:
    def __init__(self, size: int) -> None:
        self.size = size
        self.marks: dict[int, Cell] = {}  # the worst cell in each part
        self.cuts = self.misses = 0
        self.missed_from = self.missed_to = 0
        self._step = 1  # bytes in a part; it doubles as the parts become too many

    def add(self, cell: Cell) -> None:
        self.cuts += 1
        self.size = max(self.size, cell.offset)
        if cell.grade in _MISSES:
            self.missed_from = min(self.missed_from, cell.offset) if self.misses else cell.offset
            self.missed_to, self.misses = max(self.missed_to, cell.offset), self.misses + 1
        self._mark(cell)

    def _mark(self, cell: Cell) -> None:
        part = cell.offset // self._step
        if part not in self.marks or GRADES.index(cell.grade) < GRADES.index(self.marks[part].grade):
            self.marks[part] = cell
        if len(self.marks) > _PARTS:
            marks, self.marks, self._step = self.marks, {}, self._step * 2
            for each in marks.values():
                self._mark(each)


class Strips:
    """Only so many are kept, those with a finding first. The totals count every cut."""

    def __init__(self) -> None:
        self.kept: dict[tuple[str, str, str], Strip] = {}  # by validator, dialect and source
        self.cuts, self.misses = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        self._sizes: dict[str, int] = {}
        self._counts = Counter[tuple[str, str]]()

    def add(self, cell: Cell) -> None:
        if cell.mutator == CONTROL:
            self._sizes[cell.source] = cell.offset
        if cell.mutator not in _CUTS or cell.ending != "clean" or cell.grade == "unscored":
            return
        pair, key = (cell.validator, cell.dialect), (cell.validator, cell.dialect, cell.source)
        self.cuts[pair] += 1
        self.misses[pair] += cell.grade in _MISSES
        if key not in self.kept and self._counts[pair] < (_FAILING if cell.grade in FINDINGS else _CLEAN):
            self._counts[pair] += 1
            self.kept[key] = Strip(self._sizes.get(cell.source, 0))
        if key in self.kept:
            self.kept[key].add(cell)
