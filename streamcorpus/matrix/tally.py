"""What reports need from any number of cells, in memory that does not grow with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.matrix.cell import FINDINGS, GRADES, Cell, Grade
from streamcorpus.mutate.variant import CONTROL

FaultClass = tuple[str, str, str]  # validator, dialect, mutator
STRIP_PARTS = 240
_STRIPS = 200
_CUTS = ("cut-at-byte", "cut-at-event")


class Finding(Struct):
    """Cells of one validator that fail in one way, for one cause."""

    smallest: Cell
    cells: int
    classes: dict[FaultClass, None]

    @property
    def mutators(self) -> list[str]:
        return list(dict.fromkeys(mutator for _, _, mutator in self.classes))


class Strip(Struct):
    """Where in one source a validator met a clean cut, and its worst grade in each part."""

    dialect: str
    size: int = 0
    step: int = 1  # bytes in a part; it doubles as the parts become too many
    cuts: dict[int, tuple[int, Grade]] = {}  # offset and grade, by part

    def add(self, offset: int, grade: Grade) -> None:
        part = offset // self.step
        if part not in self.cuts or GRADES.index(grade) < GRADES.index(self.cuts[part][1]):
            self.cuts[part] = offset, grade
        if len(self.cuts) > STRIP_PARTS:
            cuts, self.cuts, self.step = self.cuts, {}, self.step * 2
            for cut in cuts.values():
                self.add(*cut)


class Tally:
    def __init__(self) -> None:
        self.counts: defaultdict[FaultClass, Counter[tuple[str, Grade]]] = defaultdict(Counter)  # by ending
        self.examples: dict[tuple[FaultClass, Grade], Cell] = {}  # the smallest of each
        self.midway: dict[tuple[FaultClass, Grade], Cell] = {}  # one that fails halfway through an answer
        self.strips: dict[tuple[str, str], Strip] = {}  # by validator and source
        self.flaky: list[Cell] = []
        self.unscored: Counter[str] = Counter()  # by reason
        self.cells = 0
        self._findings: dict[tuple[str, Grade, str], Finding] = {}

    def add(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            kind = cell.validator, cell.dialect, cell.mutator
            self.counts[kind][cell.ending, cell.grade] += 1
            self.cells += 1
            if cell.evidence:
                self._note(kind, cell)
            if cell.grade == "unscored" and not cell.did.startswith("does not read"):  # a note says that
                self.unscored["undetectable" if cell.expect == "undetectable" else _excuse(cell)] += 1
            if cell.flaky and len(self.flaky) < 100:
                self.flaky.append(cell)
            if cell.mutator == CONTROL or (cell.mutator in _CUTS and cell.ending == "clean"):
                self._mark(cell)

    def _note(self, kind: FaultClass, cell: Cell) -> None:
        assert cell.evidence
        example = self.examples.setdefault((kind, cell.grade), cell)
        if _order(cell) < _order(example):
            self.examples[kind, cell.grade] = cell
        if cell.grade in FINDINGS:
            if "mid-delta" in cell.id and cell.evidence.lost:
                self.midway.setdefault((kind, cell.grade), cell)
            # Many mutators show one missing check; a false alarm is about the one form that caused it.
            causes = {"missed": cell.evidence.reason, "masked": cell.source}
            key = cell.validator, cell.grade, causes.get(cell.grade, cell.mutator)
            finding = self._findings.get(key) or self._findings.setdefault(key, Finding(cell, 0, {}))
            finding.cells += 1
            finding.classes[kind] = None
            if _order(cell) < _order(finding.smallest):
                finding.smallest = cell

    def _mark(self, cell: Cell) -> None:
        key = cell.validator, cell.source
        if key not in self.strips and len(self.strips) >= _STRIPS:
            return
        strip = self.strips.get(key) or self.strips.setdefault(key, Strip(cell.dialect))
        strip.size = max(strip.size, cell.offset)
        if cell.mutator != CONTROL:
            strip.add(cell.offset, cell.grade)

    @property
    def validators(self) -> list[str]:
        return list(dict.fromkeys(validator for validator, _, _ in self.counts))

    @property
    def findings(self) -> list[Finding]:
        """Worst first."""
        return sorted(
            self._findings.values(), key=lambda each: (GRADES.index(each.smallest.grade), -each.cells, each.smallest.id)
        )

    def grades(self, classes: Iterable[FaultClass]) -> Counter[Grade]:
        total: Counter[Grade] = Counter()
        for kind in classes:
            for (_, grade), count in self.counts[kind].items():
                total[grade] += count
        return total

    def require_scored(self) -> None:
        """No run passes on controls alone."""
        grades = self.grades(kind for kind in self.counts if kind[2] != CONTROL)
        if grades.total() == grades["unscored"] and not self._findings:
            cause = self.unscored.most_common(1)[0][0] if self.unscored else "the selection has no variant"
            raise StreamcorpusError(f"no cell was scored ({cause}); widen the selection or the validator's claims")


def _order(cell: Cell) -> tuple[int, bool, bool, str]:
    return cell.size, cell.ending != "clean", not cell.evidence or not cell.evidence.lost, cell.id


def _excuse(cell: Cell) -> str:
    if cell.did.startswith("accepted it") and "not scored" not in cell.did:
        return "it accepted an `either` variant with no text to compare, or stopped at an early finish reason"
    return cell.did.partition("not scored: ")[2].rstrip(")") or cell.did.partition(":")[0]
