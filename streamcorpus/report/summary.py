"""What every report says, before it is given a form."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from streamcorpus.core.visible import printable
from streamcorpus.judge.baseline import Baseline, FaultClass, compare
from streamcorpus.judge.cell import FINDINGS, GRADES, ID_HERE, Cell, Described, Grade, Reason, Run
from streamcorpus.judge.gate import Gate
from streamcorpus.matrix.tally import Group, Key, Tally, telling
from streamcorpus.mutate.catalogue import some_of
from streamcorpus.mutate.variant import AS_RECORDED, CONTROL, Mutator
from streamcorpus.report import advice

# failing  it fails the run: against a baseline, it is new there.
# known    the baseline has it.
# shown    the judge tolerates it, and --fail-on does not name it.
Standing = Literal["failing", "known", "shown"]
STANDINGS: tuple[Standing, ...] = ("failing", "known", "shown")
SUITE = "the suite"
_MISSES: dict[Reason, str] = {"lost_nothing": "lost no text", "in_field": "show in a field"}


class Finding:
    """Cells that fail in one way, for one cause. Some may be tolerated while the others fail the run."""

    def __init__(self, who: str) -> None:
        self.who = who
        self.groups: dict[Key, Group] = {}
        self.standings: dict[Key, Standing] = {}

    @cached_property
    def standing(self) -> Standing:
        return min(self.standings.values(), key=STANDINGS.index)

    @cached_property
    def example(self) -> Cell:
        """If any of the cells fails the run, this one does."""
        examples = (group.example for key, group in self.groups.items() if self.standings[key] == self.standing)
        return min(examples, key=telling)

    @property
    def note(self) -> str:
        """Which of the cells do not fail the run, to follow the headline."""
        if self.standing != "failing":
            return " (known)" if self.standing == "known" else " (tolerated)"
        tolerated = sum(group.count for key, group in self.groups.items() if self.standings[key] == "shown")
        return f" ({tolerated:,} of them tolerated)" * bool(tolerated)

    @cached_property
    def cells(self) -> int:
        return sum(group.count for group in self.groups.values())

    @property
    def mutators(self) -> list[str]:
        return list(dict.fromkeys(key.fault_class.mutator for key in self.groups))

    @property
    def validators(self) -> list[str]:
        return list(dict.fromkeys(key.fault_class.validator for key in self.groups))

    @property
    def wording(self) -> str:
        return printable(advice.headline(self.example, self.who))

    @property
    def headline(self) -> str:
        return self.wording.replace(advice.COUNT, f"{self.cells:,} variant{'s' * (self.cells != 1)}")


class Summary:
    def __init__(
        self, tally: Tally, run: Run, mutators: dict[str, Mutator], gate: Gate, known: Baseline | None = None
    ) -> None:
        self.tally, self.run, self.mutators, self._gate = tally, run, mutators, gate
        self.diff = None if known is None else compare(known, tally.baseline(), tally.unscored_places())
        changes = self.diff.regressed + self.diff.new if self.diff else []
        self._worse = {change.fault_class: change.places for change in changes}

    def standing(self, key: Key) -> Standing:
        if self.diff is not None:
            return "failing" if key.grade in self._worse.get(key.fault_class, {}).get(key.place, ()) else "known"
        return "failing" if self._gate.fails(key.grade, key.tolerated) else "shown"

    def _described(self, validator: str) -> Described:
        return self.run.validators.get(validator) or Described("python", "")

    def column(self, validator: str) -> str:
        """The tests of a suite are many, and stand together."""
        return SUITE if self._described(validator).form == "test" else validator

    @cached_property
    def findings(self) -> list[Finding]:
        """What fails the run comes first, and then the worst grade and the most cells."""
        found: dict[tuple[object, ...], Finding] = {}
        for key, group in self.tally.groups.items():
            if key.grade in FINDINGS:
                who, standing = self.column(key.fault_class.validator), self.standing(key)
                who = group.example.reader or who
                finding = found.setdefault((who, key.grade, key.cause, standing == "known"), Finding(who))
                finding.groups[key], finding.standings[key] = group, standing

        def weight(each: Finding) -> tuple[object, ...]:
            return (
                STANDINGS.index(each.standing),
                GRADES.index(each.example.grade),
                -each.cells,
                each.who,
                each.example.id,
            )

        return sorted(found.values(), key=weight)

    @cached_property
    def failed(self) -> bool:
        return self.diff.worse if self.diff else any(each.standing == "failing" for each in self.findings)

    @cached_property
    def classes(self) -> dict[FaultClass, Counter[Grade]]:
        counts: defaultdict[FaultClass, Counter[Grade]] = defaultdict(Counter)
        for key, group in self.tally.groups.items():
            counts[key.fault_class][key.grade] += group.count
        return counts

    @cached_property
    def grid(self) -> dict[str, dict[str, Counter[Grade]]]:
        """Grades by mutator and column, over all dialects, in the catalogue's order."""
        rows: dict[str, dict[str, Counter[Grade]]] = {}
        for name, grades in self.classes.items():
            rows.setdefault(name.mutator, {}).setdefault(self.column(name.validator), Counter()).update(grades)
        return {name: rows[name] for name in (CONTROL, AS_RECORDED, *self.mutators, *sorted(rows)) if name in rows}

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(map(self.column, [*self.run.validators, *(name.validator for name in self.classes)])))

    @property
    def rows_with_findings(self) -> list[str]:
        return [name for name, row in self.grid.items() if any(worst(grades) in FINDINGS for grades in row.values())]

    def reasons(self, grade: Grade) -> Counter[Reason]:
        counts = Counter[Reason]()
        for key, group in self.tally.groups.items():
            counts[key.reason] += group.count * (key.grade == grade)
        return +counts

    @property
    def totals(self) -> str:
        grades = sum(self.classes.values(), Counter[Grade]())
        misses, recovered = self.reasons("missed"), self.reasons("pass")["recovered"]
        apart = {
            "missed": ", ".join(f"{misses[reason]:,} {words}" for reason, words in _MISSES.items() if misses[reason]),
            "pass": f"{recovered:,} recovered" * bool(recovered),
        }
        counts = (f"{grades[g]:,} {words(g)}" + (f" ({apart[g]})" if apart.get(g) else "") for g in GRADES if grades[g])
        return f"{self.tally.cells:,} cells: {', '.join(counts)}"

    @property
    def outcome(self) -> str:
        """It names the dialects that were graded, and never says a bare "passed" over a finding."""
        graded = sorted({name.dialect for name, grades in self.classes.items() if worst(grades) != "unscored"})
        where = printable(f"in {some_of(graded, 4)}") if graded else "with nothing graded"
        others = Counter[Grade]()
        for finding in self.findings:
            others[finding.example.grade] += finding.cells * (finding.standing != "failing")
        listed = " and ".join(f"{count:,} {words(grade)}" for grade, count in (+others).items())
        if self.diff is None:
            if self.failed:
                return f"FAILED {where}"
            return f"passed {where}" + (f", but for {listed}, which only --fail-on fails" if listed else "")
        changes = ", ".join(f"{len(found)} {title}" for title, found in self.diff.sections().items() if found)
        if self.failed:
            return f"FAILED against the baseline {where}: {changes}"
        if changes:
            return f"no worse than the baseline {where}: {changes}; run --update-baseline"
        return f"matches the baseline {where}" + ", with its known findings" * bool(listed)

    def command(self, cell: Cell) -> str:
        rerun = self._described(cell.validator).rerun
        return printable(rerun.replace(f'"{ID_HERE}"', f'"{cell.id}"').replace(ID_HERE, shlex.quote(cell.id)))

    def fix(self, cell: Cell) -> str:
        form = self._described(cell.validator).form
        return advice.fix(cell, self.mutators.get(cell.mutator), form) if cell.grade in FINDINGS else ""

    def details(self, cell: Cell) -> dict[str, str]:
        """The lines that explain a cell, by label."""
        lines = {"test": cell.validator * (self.column(cell.validator) == SUITE), "smallest": cell.id}
        if (evidence := cell.evidence) and evidence.came_out:
            lines |= {"went in": (evidence.before + evidence.after)[-160:], "came out": evidence.came_out[-160:]}
        lines["it"] = cell.did + " (flaky: a second try went otherwise)" * cell.flaky
        if evidence:
            lines |= {"called": evidence.called, "ran" if evidence.exchange else "returned": evidence.ran}
            lines |= {"lost": evidence.lost and f'"{evidence.lost}"', "instead": evidence.got and f'"{evidence.got}"'}
        lines |= {"fix": self.fix(cell), "rerun": self.command(cell)}
        return {label: printable(text) for label, text in lines.items() if text}


def words(grade: str) -> str:
    return grade.replace("_", " ")


def worst(grades: Counter[Grade]) -> Grade:
    return next((grade for grade in GRADES if grades[grade]), "unscored")


def score(grades: Counter[Grade] | None) -> str:
    """One cell of the grid, with every failing grade that it has."""
    if not grades or worst(grades) == "unscored":
        return "-"
    scored = grades.total() - grades["unscored"]
    return ", ".join(f"{words(grade)} {grades[grade]}/{scored}" for grade in FINDINGS if grades[grade]) or "ok"


def severity(cells: Iterable[Counter[Grade]]) -> tuple[int, ...]:
    """Sorts the worst first."""
    total = sum(cells, Counter[Grade]())
    return tuple(-total[grade] for grade in FINDINGS)
