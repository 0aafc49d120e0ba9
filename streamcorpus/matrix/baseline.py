"""Known results, so that CI goes red only when something gets worse.

A baseline has one sorted line per validator and fault class, with the grades seen at each ending.
It holds no count, time or site, so recording a cassette again leaves it as it is.
"""

import re
from pathlib import Path

from msgspec import Struct

from streamcorpus.cassette import file
from streamcorpus.core.errors import StreamcorpusError, naming, unknown
from streamcorpus.core.model import WIRE_ENDINGS
from streamcorpus.matrix.cell import FINDINGS, GRADES
from streamcorpus.matrix.tally import FaultClass, Tally

VERSION = 1
Grades = dict[str, frozenset[str]]  # the failing ones, by ending
Baseline = dict[FaultClass, Grades]
_HEADER = re.compile(r"#\s*streamcorpus baseline, format (\d{1,9})", re.IGNORECASE)
_GRADES = re.compile(r"\w+=[\w+]+")


class Change(Struct, frozen=True):
    fault_class: FaultClass
    brief: str  # each ending that changed
    grades: frozenset[str] = frozenset()  # the failing ones that are new


class Diff(Struct):
    regressed: list[Change] = []
    new: list[Change] = []  # findings in a class that the baseline does not have
    lost: list[Change] = []
    fixed: list[Change] = []
    added: list[Change] = []  # new classes that pass

    @property
    def worse(self) -> bool:
        return bool(self.regressed or self.new or self.lost)

    def sections(self) -> dict[str, list[Change]]:
        titles = ("regressed", "new findings", "lost coverage", "fixed", "new coverage")
        return dict(zip(titles, (self.regressed, self.new, self.lost, self.fixed, self.added), strict=True))


def of(tally: Tally) -> Baseline:
    baseline: Baseline = {}
    for kind, counts in tally.counts.items():
        for ending, grade in counts:
            if grade != "unscored":
                grades = baseline.setdefault(kind, {})
                grades[ending] = grades.get(ending, frozenset()) | {grade} - {"pass"}
    return baseline


def _spelled(grades: Grades) -> str:
    return " ".join(f"{ending}={_at(grades, ending)}" for ending in WIRE_ENDINGS if ending in grades)


def _at(grades: Grades, ending: str) -> str:
    if ending not in grades:
        return "not scored"
    return "+".join(grade for grade in GRADES if grade in grades[ending]) or "pass"


def _brief(was: Grades, now: Grades) -> str:
    endings: dict[str, list[str]] = {}
    for ending in WIRE_ENDINGS:
        if was.get(ending) != now.get(ending):
            endings.setdefault(f"was {_at(was, ending)}, now {_at(now, ending)}", []).append(ending)
    return "; ".join(f"{change} ({', '.join(where)})" for change, where in endings.items())


def write(path: Path, baseline: Baseline) -> None:
    lines = sorted(
        f"{who}  {dialect}/{mutator}  {_spelled(grades)}" for (who, dialect, mutator), grades in baseline.items()
    )
    text = "\n".join([f"# streamcorpus baseline, format {VERSION}", *lines, ""])
    file.write(path, text.encode(), overwrite=True)


def read(path: Path) -> Baseline:
    if not path.exists():
        raise StreamcorpusError(f"{path}: no such baseline; write it with --update-baseline")
    with naming(path), open(path, "rb") as stream:
        text = file.read_all(stream).decode("utf-8-sig", errors="replace")
        header = _HEADER.match(text.lstrip())
        if not header:
            raise StreamcorpusError("not a baseline in UTF-8: its first line must name the format")
        if int(header[1]) != VERSION:
            raise StreamcorpusError(f"baseline format {header[1]} is not one that this streamcorpus reads; upgrade it")
        baseline: Baseline = {}
        for number, line in enumerate(text.splitlines(), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                with naming(f"line {number}"):
                    kind, grades = _parse(line)
                    if baseline.setdefault(kind, grades) != grades:
                        raise StreamcorpusError("this class is there twice, with other grades; keep one line")
        return baseline


def _parse(line: str) -> tuple[FaultClass, Grades]:
    words, grades = line.split(), {}
    while words and _GRADES.fullmatch(words[-1]):
        ending, _, spelled = words.pop().lower().partition("=")
        grades[ending] = frozenset(spelled.split("+")) - {"pass"}
        for name in {ending} - set(WIRE_ENDINGS):
            raise unknown("ending", name, WIRE_ENDINGS)
        for name in grades[ending] - set(FINDINGS):
            raise unknown("grade", name, (*FINDINGS, "pass"))
    if len(words) < 2 or "/" not in words[-1] or not grades:
        raise StreamcorpusError("expected VALIDATOR DIALECT/MUTATOR ENDING=GRADE ...")
    dialect, _, mutator = words[-1].partition("/")
    return (line[: line.rindex(words[-1])].strip(), dialect, mutator), grades


def compare(old: Baseline, new: Baseline) -> Diff:
    diff = Diff()
    for kind in sorted(old.keys() | new.keys()):
        was, now = old.get(kind, {}), new.get(kind, {})
        worse = frozenset().union(*(_worse(was.get(ending, frozenset()), now[ending]) for ending in now))
        change = Change(kind, _brief(was, now), worse)
        if worse:
            (diff.regressed if was else diff.new).append(change)
        elif was.keys() - now.keys():
            diff.lost.append(change)
        elif was != now:
            (diff.fixed if any(was[ending] != now[ending] for ending in was) else diff.added).append(change)
    return diff


def _worse(was: frozenset[str], now: frozenset[str]) -> frozenset[str]:
    """A new failing grade is no regression if it took the place of a worse one."""
    ranks: tuple[str, ...] = GRADES
    gone = min(map(ranks.index, was - now), default=len(ranks))
    return frozenset(grade for grade in now - was if ranks.index(grade) < gone)
