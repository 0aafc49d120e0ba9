"""A baseline as text: sorted lines that a person can read in a diff."""

import re
from collections import defaultdict
from pathlib import Path

from streamcorpus.cassette import file
from streamcorpus.core.errors import StreamcorpusError, naming, unknown
from streamcorpus.core.model import WIRE_ENDINGS
from streamcorpus.judge.baseline import ANY, Baseline, FaultClass, Grades, Place, condensed, spelled
from streamcorpus.judge.cell import FINDINGS

VERSION = 2
_HEADER = re.compile(r"#\s*streamcorpus baseline, format (\d{1,9})", re.IGNORECASE)
_GRADES = r"(?P<grades>(?:\s+\w+=[\w+]+)+)"
_CLASS = r"(?P<validator>\S.*?)\s+(?P<dialect>[^\s/]+)/(?P<mutator>\S+)"
_LINES = {
    1: (re.compile(_CLASS + _GRADES), "VALIDATOR DIALECT/MUTATOR ENDING=GRADE ..."),
    2: (
        re.compile(rf"{_CLASS}\s+(?P<kind>[^\s=]+){_GRADES}\s+(?i:at)\s+(?P<sites>\S.*)"),
        "VALIDATOR DIALECT/MUTATOR KIND ENDING=GRADE ... at SITE ...",
    ),
}


def write(path: Path, baseline: Baseline) -> None:
    """Sites that have the same grades share a line."""
    lines = []
    for name, grades in baseline.items():
        by_site: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for place, failing in condensed(grades).items():
            by_site[place.kind, place.site][place.ending] = spelled(failing)
        alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for (kind, site), at in sorted(by_site.items()):
            alike[kind, " ".join(f"{ending}={at[ending]}" for ending in WIRE_ENDINGS if ending in at)].append(site)
        start = f"{name.validator}  {name.dialect}/{name.mutator}"
        lines += [f"{start}  {kind}  {endings}  at {' '.join(sites)}" for (kind, endings), sites in alike.items()]
    text = "\n".join([f"# streamcorpus baseline, format {VERSION}", *sorted(lines), ""])
    file.write(path, text.encode(), overwrite=True)


def read(path: Path) -> Baseline:
    if not path.exists():
        raise StreamcorpusError(f"{path}: no such baseline; write it with --update-baseline")
    with naming(path), open(path, "rb") as stream:
        text = file.read_all(stream).decode("utf-8-sig", errors="replace")
        header = _HEADER.match(text.lstrip())
        if not header:
            raise StreamcorpusError("not a baseline in UTF-8: its first line must name the format")
        if int(header[1]) not in _LINES:
            raise StreamcorpusError(f"baseline format {header[1]} is not one that this streamcorpus reads; upgrade it")
        baseline: Baseline = {}
        for number, line in enumerate(text.splitlines(), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                with naming(f"line {number}"):
                    name, grades = _parse(line.strip(), int(header[1]))
                    known = baseline.setdefault(name, {})
                    if any(known.setdefault(place, failing) != failing for place, failing in grades.items()):
                        raise StreamcorpusError("this class is there twice, with other grades; keep one line")
        return baseline


def _parse(line: str, version: int) -> tuple[FaultClass, Grades]:
    pattern, form = _LINES[version]
    if len(line) > 1 << 14 or not (match := pattern.fullmatch(line)):
        raise StreamcorpusError(f"expected {form}")
    parts = {"kind": ANY, "sites": ANY} | match.groupdict()
    grades: Grades = {}
    for word in parts["grades"].lower().split():
        ending, _, names = word.partition("=")
        failing = frozenset(names.split("+")) - {"pass"}
        for name in {ending} - set(WIRE_ENDINGS):
            raise unknown("ending", name, WIRE_ENDINGS)
        for name in failing - set(FINDINGS):
            raise unknown("grade", name, (*FINDINGS, "pass"))
        grades |= {Place(parts["kind"].lower(), site, ending): failing for site in parts["sites"].lower().split()}
    return FaultClass(parts["validator"], parts["dialect"], parts["mutator"]), grades
