"""JUnit XML: a suite per validator, and a test case per fault class."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from streamcorpus.core.visible import printable
from streamcorpus.judge.baseline import FaultClass
from streamcorpus.judge.cell import Cell
from streamcorpus.matrix.tally import telling
from streamcorpus.report.summary import Summary, score, worst


def render(summary: Summary) -> bytes:
    root, suites = Element("testsuites", name="streamcorpus"), dict[str, Element]()
    lost = {change.fault_class: change for change in (summary.diff.lost if summary.diff else ())}
    failing: dict[FaultClass, Cell] = {}
    for finding in summary.findings:
        for key, group in sorted(finding.groups.items(), key=lambda item: telling(item[1].example)):
            if finding.standings[key] == "failing":
                failing.setdefault(key.fault_class, group.example)
    for kind in sorted({*summary.classes, *lost}):
        validator, dialect, mutator = map(printable, kind)
        if validator not in suites:
            suites[validator] = SubElement(root, "testsuite", name=validator)
        case = SubElement(suites[validator], "testcase", classname=f"{validator}.{dialect}", name=mutator)
        if kind in lost:
            SubElement(case, "failure", type="lost_coverage", message=printable(f"lost coverage: {lost[kind].brief}"))
        else:
            _fill(case, summary, kind, failing.get(kind))
    for element in (root, *suites.values()):
        for attribute, tag in {"tests": "testcase", "failures": "failure", "skipped": "skipped"}.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _fill(case: Element, summary: Summary, kind: FaultClass, cell: Cell | None) -> None:
    grades = summary.classes[kind]
    if cell:
        failure = SubElement(case, "failure", type=cell.grade, message=printable(f"{score(grades)}: {cell.did}"))
        failure.text = "\n".join(f"{label}: {text}" for label, text in summary.details(cell).items())
    elif worst(grades) == "unscored":
        SubElement(case, "skipped", message="not scored")
    elif worst(grades) != "pass":
        SubElement(case, "system-out").text = f"{score(grades)}, which does not fail this run"
