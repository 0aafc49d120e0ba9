"""What reports need from any number of cells, in memory that does not grow with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.judge.baseline import Baseline, FaultClass, Place
from streamcorpus.judge.cell import FINDINGS, Cell, Grade, Reason
from streamcorpus.judge.words import EXCUSES
from streamcorpus.matrix.strips import Strips
from streamcorpus.mutate.variant import CONTROL

_OF_A_FAULT = ("acted", "forged", "missed", "quieted")


class Key(NamedTuple):
    fault_class: FaultClass
    place: Place
    grade: Grade
    reason: Reason
    tolerated: bool
    cause: str  # of a finding; cells that share one are reported together


class Group:
    __slots__ = ("count", "example")

    def __init__(self, example: Cell) -> None:
        self.count, self.example = 0, example


def telling(cell: Cell) -> tuple[object, ...]:
    """Orders examples: the smallest that lost something a person can see, and kept enough to look like an answer."""
    evidence = cell.evidence
    if evidence is None:
        return (True,)
    is_visible = bool(evidence.lost or evidence.got or evidence.ran)
    is_slight = evidence.kept < 8, len(evidence.lost or evidence.got or evidence.ran) < 16
    is_odd = cell.kind.count("+"), cell.kind.startswith("json")  # a plain answer in prose is the easiest to read
    return False, not is_visible, cell.ending != "clean", is_slight, is_odd, cell.size, cell.id


def _cause(cell: Cell) -> str:
    """Many mutators show one missing check. A false alarm is about the one form that caused it."""
    if cell.grade == "acted" or cell.reason == "wrong_after_retry":
        return cell.reason
    if cell.grade in _OF_A_FAULT and cell.evidence:
        return cell.evidence.reason + " for good" * cell.site.endswith(":never-heals")
    return cell.source if cell.grade == "masked" else cell.mutator


class Tally:
    def __init__(self) -> None:
        self.groups: dict[Key, Group] = {}
        self.strips = Strips()
        self.flaky: list[Cell] = []
        self.cells = self.in_vain = 0

    def add(self, cells: Iterable[Cell]) -> None:
        groups = self.groups
        for cell in cells:
            name, place = (
                FaultClass(cell.validator, cell.dialect, cell.mutator),
                Place(cell.kind, cell.site, cell.ending),
            )
            key = Key(
                name, place, cell.grade, cell.reason, cell.tolerated, _cause(cell) if cell.grade in FINDINGS else ""
            )
            group = groups.get(key) or groups.setdefault(key, Group(cell))
            group.count += 1
            if cell.evidence and telling(cell) < telling(group.example):
                group.example = cell
            self.cells += 1
            self.in_vain += cell.in_vain
            if cell.flaky and len(self.flaky) < 100:
                self.flaky.append(cell)
            self.strips.add(cell)

    def baseline(self) -> Baseline:
        baseline: Baseline = {}
        for key in self.groups:
            if key.grade != "unscored":
                grades = baseline.setdefault(key.fault_class, {})
                grades[key.place] = grades.get(key.place, frozenset()) | {key.grade} - {"pass"}
        return baseline

    def unscored_places(self) -> dict[FaultClass, set[Place]]:
        """Not those of a class that was cut short, which is failing already."""
        places: defaultdict[FaultClass, set[Place]] = defaultdict(set)
        for key in self.groups:
            if key.grade == "unscored" and key.reason not in ("cut_short", "undetectable"):
                places[key.fault_class].add(key.place)
        return places

    def require_scored(self, controls_suffice: bool = False) -> None:
        """No run passes on controls alone, unless they are all that was asked for."""
        reasons = Counter[Reason]()
        for key, group in self.groups.items():
            is_variant = controls_suffice or key.fault_class.mutator != CONTROL
            if key.grade in FINDINGS or (key.grade == "pass" and is_variant):
                return
            if key.grade == "unscored" and is_variant:
                reasons[key.reason] += group.count
        cause = EXCUSES[reasons.most_common(1)[0][0]] if reasons else "the selection has no variant"
        raise StreamcorpusError(f"no cell was scored ({cause}); widen the selection or the validator's claims")
