"""What every report says, before it is given a form."""

import shlex
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from streamcorpus.core.visible import printable
from streamcorpus.matrix.baseline import Diff
from streamcorpus.matrix.cell import FAILING, FINDINGS, GRADES, Cell, Grade, Run
from streamcorpus.matrix.tally import FaultClass, Finding, Tally
from streamcorpus.mutate.variant import AS_RECORDED, CONTROL, Mutator

_HINTS = {
    CONTROL: "Make it accept this healthy stream with the whole text. Until then, its variants prove nothing.",
    AS_RECORDED: "This recording is itself broken or capped. Demand a natural finish reason.",
}


class Summary:
    def __init__(
        self,
        tally: Tally,
        run: Run,
        mutators: dict[str, Mutator],
        diff: Diff | None = None,
        fail_on: Iterable[str] = (),
    ) -> None:
        self.tally, self.run, self.mutators, self.diff = tally, run, mutators, diff
        self._failing = {*FAILING, *fail_on}
        self._worse = {change.fault_class: change.grades for change in (diff.regressed + diff.new if diff else ())}

    def failing(self, kind: FaultClass) -> list[Grade]:
        """The grades in this class that fail the run, worst first."""
        failing = self._worse.get(kind, frozenset()) if self.diff else self._failing
        return [grade for grade in FINDINGS if grade in failing and (kind, grade) in self.tally.examples]

    @cached_property
    def failed(self) -> bool:
        return self.diff.worse if self.diff else any(map(self.failing, self.tally.counts))

    @cached_property
    def findings(self) -> list[Finding]:
        """With a baseline, those that got worse, each shown by a cell of a class that did."""
        if not self.diff:
            return self.tally.findings
        worse = []
        for finding in self.tally.findings:
            grade = finding.smallest.grade
            if classes := [kind for kind in finding.classes if grade in self.failing(kind)]:
                example = min((self.tally.examples[kind, grade] for kind in classes), key=lambda cell: cell.size)
                worse.append(Finding(example, self.tally.grades(classes)[grade], dict.fromkeys(classes)))
        return worse

    @cached_property
    def grid(self) -> dict[str, dict[str, Counter[Grade]]]:
        """Grades by mutator and validator, over all dialects, in the catalogue's order."""
        rows: dict[str, dict[str, Counter[Grade]]] = {}
        for kind in self.tally.counts:
            rows.setdefault(kind[2], {}).setdefault(kind[0], Counter()).update(self.tally.grades([kind]))
        return {name: rows[name] for name in (CONTROL, AS_RECORDED, *self.mutators, *rows) if name in rows}

    @property
    def rows_with_findings(self) -> list[str]:
        return [name for name, row in self.grid.items() if any(worst(grades) in FINDINGS for grades in row.values())]

    @property
    def totals(self) -> str:
        grades = self.tally.grades(self.tally.counts)
        counts = ", ".join(f"{grades[grade]:,} {words(grade)}" for grade in GRADES if grades[grade])
        return f"{self.tally.cells:,} cells: {counts}"

    @property
    def outcome(self) -> str:
        if self.diff is None:
            return "FAILED" if self.failed else "passed"
        changes = ", ".join(f"{len(found)} {title}" for title, found in self.diff.sections().items() if found)
        if self.failed:
            return f"FAILED against the baseline: {changes}"
        return f"no worse than the baseline: {changes}; run --update-baseline" if changes else "matches the baseline"

    def hint(self, cell: Cell) -> str:
        mutator = self.mutators.get(cell.mutator)
        return mutator.fix if mutator else _HINTS.get(cell.mutator, "")

    def command(self, cell: Cell) -> str:
        arguments = [*self.run.arguments, "-v", cell.validator, "--only", cell.id]
        return printable(shlex.join(["streamcorpus", *arguments]))

    def details(self, cell: Cell) -> dict[str, str]:
        """The lines that explain a failing cell, by label."""
        evidence = cell.evidence
        lines = {
            "smallest": cell.id,
            "it": cell.did + (" (flaky: a second try went otherwise)" if cell.flaky else ""),
            "lost": f'"{evidence.lost}"' if evidence and evidence.lost else "",
            "instead": f'"{evidence.got}"' if evidence and evidence.got else "",
            "fix": self.hint(cell),
            "rerun": self.command(cell),
        }
        return {label: printable(text) for label, text in lines.items() if text}


def words(grade: str) -> str:
    return grade.replace("_", " ")


def worst(grades: Counter[Grade]) -> Grade:
    return next((grade for grade in GRADES if grades[grade]), "unscored")


def score(grades: Counter[Grade] | None) -> str:
    """One cell of the grid."""
    grade = worst(grades) if grades else "unscored"
    if not grades or grade == "unscored":
        return "-"
    return "ok" if grade == "pass" else f"{words(grade)} {grades[grade]}/{grades.total() - grades['unscored']}"


def headline(finding: Finding) -> str:
    cell, count = finding.smallest, f"{finding.cells:,} variant{'s' * (finding.cells != 1)}"
    reason = cell.evidence.reason if cell.evidence else ""
    sentences = {
        "missed": f"accepts {count} in which {reason}",
        "wrong_text": f"returns a wrong answer for {count} of {cell.mutator}",
        "hung": f"hangs on {count} of {cell.mutator}",
        "masked": f"fails the healthy stream {cell.source}",
        "crashed": f"crashes on {count} of {cell.mutator}",
        "false_alarm": f"rejects {count} of {cell.mutator}, though {reason}",
    }
    return printable(f"{cell.validator} {sentences[cell.grade]}")
