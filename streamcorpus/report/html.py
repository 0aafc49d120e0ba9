"""One page that needs nothing else. Results reach it as escaped text or as JSON, never as markup.

All the wording is made here. The page's script only filters, counts and draws.
"""

from collections import Counter, defaultdict
from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from msgspec.structs import asdict

from streamcorpus.core.model import Json
from streamcorpus.core.visible import printable
from streamcorpus.judge.cell import FINDINGS, GRADES, Cell
from streamcorpus.judge.words import EXCUSES
from streamcorpus.matrix.tally import telling
from streamcorpus.mutate import catalogue
from streamcorpus.report import advice
from streamcorpus.report.summary import STANDINGS, SUITE, Summary, words

_FACTS = ("id", "mutator", "grade", "expect", "ending", "offset", "did", "turn", "requests", "flaky")
_WORDS = {
    "validator": "The code under test: a client, an agent, a gateway or a test.",
    "variant": "A recorded stream with one change: a fault, or another legal form.",
    "fault": "One way to change a stream. On the command line it is a mutator.",
    "dialect": "One API's way to write a stream.",
    "cell": "One validator on one variant.",
    "control": "The healthy stream. A validator must pass it before its variants count.",
    "turn": "One request of a conversation, with its answer. One turn is damaged at a time.",
    "ending": "How the HTTP message ends: clean and close are quiet; fin, short and rst break the connection.",
    "baseline": "A file of known findings. Against one, only what got worse fails.",
    "tolerated": "A finding that is shown, and fails a run only with --fail-on.",
}


class _Page:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._cells: list[Json] = []
        self._places: dict[tuple[str, str], int] = {}

    def _cell(self, cell: Cell) -> int:
        """Its place in the page's list of cells."""
        if (cell.validator, cell.id) not in self._places:
            summary, self._places[cell.validator, cell.id] = self._summary, len(self._cells)
            shown = {name: getattr(cell, name) for name in _FACTS}
            shown |= {"validator": printable(cell.validator), "fix": summary.fix(cell), "rerun": summary.command(cell)}
            shown["isTest"] = summary.column(cell.validator) == SUITE
            evidence = asdict(cell.evidence) if cell.evidence else {}
            self._cells.append(shown | {name: value for name, value in evidence.items() if value})
        return self._places[cell.validator, cell.id]

    def _groups(self) -> list[Json]:
        """The cells of each fault class that have one grade and reason, and belong to one finding."""
        summary, merged = self._summary, dict[tuple[object, ...], Json]()
        numbers = {key: number for number, finding in enumerate(summary.findings) for key in finding.groups}
        for key, group in sorted(summary.tally.groups.items(), key=lambda item: telling(item[1].example)):
            name, number = key.fault_class, numbers.get(key)
            facts = {
                "validator": printable(summary.column(name.validator)),
                "dialect": name.dialect,
                "mutator": name.mutator,
            }
            standing = None if number is None else summary.standing(key)
            same = *facts.values(), key.grade, key.reason, number, standing
            if same not in merged:
                ruling = {
                    "grade": key.grade,
                    "reason": key.reason,
                    "finding": number,
                    "standing": standing,
                    "cell": self._cell(group.example),
                }
                merged[same] = {**facts, **ruling, "count": 0}
            merged[same]["count"] += group.count
        return list(merged.values())

    def _strips(self) -> list[Json]:
        strips = self._summary.tally.strips
        return [
            {
                "validator": printable(validator),
                "dialect": dialect,
                "source": source,
                "size": strip.size,
                "counts": [
                    {"mutator": mutator, **asdict(count)}
                    for mutator, count in strips.counts[validator, dialect, source].items()
                ],
                "marks": [self._cell(cell) for _, cell in sorted(strip.marks.items())],
            }
            for (validator, dialect, source), strip in sorted(strips.kept.items())
            if self._summary.column(validator) != SUITE
        ]

    def _cuts(self) -> list[Json]:
        """The totals over all sources, with a strip or without."""
        totals = defaultdict[tuple[str, str, str], Counter[str]](Counter)
        for (validator, dialect, _), counts in self._summary.tally.strips.counts.items():
            for mutator, count in counts.items():
                totals[self._summary.column(validator), dialect, mutator].update(cuts=count.cuts, misses=count.misses)
        return [
            {"validator": printable(column), "dialect": dialect, "mutator": mutator, **total}
            for (column, dialect, mutator), total in totals.items()
        ]

    def data(self) -> Json:
        summary = self._summary
        rows = [
            {"name": name, "family": catalogue.family(found), "summary": found.summary}
            if (found := summary.mutators.get(name))
            else {"name": name, "family": "The recordings as they are"}
            for name in summary.grid
        ]
        return {
            "grades": GRADES,
            "findingGrades": FINDINGS,
            "excuses": EXCUSES,
            "countMark": advice.COUNT,
            "hasBaseline": summary.diff is not None,
            "rows": rows,
            "standings": STANDINGS,
            "wordings": [each.wording for each in summary.findings],
            "groups": self._groups(),
            "strips": self._strips(),
            "cuts": self._cuts(),
            "cells": self._cells,
        }


def _called(grade: str) -> str:
    return "not scored" if grade == "unscored" else words(grade)


def render(summary: Summary) -> bytes:
    pages = Environment(loader=FileSystemLoader(Path(__file__).with_name("page")), autoescape=True, trim_blocks=True)
    pages.filters |= {"printable": printable, "words": words}
    seen = {grade for grades in summary.classes.values() for grade in grades}
    page = pages.get_template("page.html").render(
        summary=summary,
        data=_Page(summary).data(),
        dialects=sorted({name.dialect for name in summary.classes}),
        glossary=_WORDS | {_called(grade): meaning for grade, meaning in advice.MEANINGS.items() if grade in seen},
        tone="missed" if summary.failed else "crashed" if summary.findings else "pass",
    )
    return page.encode(errors="backslashreplace")
