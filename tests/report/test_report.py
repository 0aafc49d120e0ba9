import re
import shlex
from xml.etree import ElementTree

import click
import pytest
from msgspec.structs import replace

from streamcorpus.report import junit, markdown, terminal
from tests.commands import Cli
from tests.report.cells import EVIDENCE, cell, summary


def printed(results, **options):
    return click.unstyle("\n".join(terminal.report(results, **options)))


def failures(xml):
    cases = {(case.get("classname"), case.get("name")): case.find("failure") for case in xml.iter("testcase")}
    return {name: failure.get("type") for name, failure in cases.items() if failure is not None}


@pytest.mark.parametrize("name", ["r.txt", "r.html", "r.xml", "r.md", "r.jsonl"])
def test_recorded_text_stays_text(reports, name):
    text = (reports / name).read_text(encoding="utf-8")
    assert "onerror" in text and not set(text) & set("\x1b\0\u202e")
    assert ("<img" in text) == (name in ("r.txt", "r.jsonl"))


def test_junit_fails_what_the_run_fails(reports):
    suites = ElementTree.parse(reports / "r.xml").getroot()
    failed = failures(suites)
    assert failed["client.py:echo.openai-chat", "cut-at-event"] == "missed"
    assert {name: kind for name, kind in failed.items() if name[0].startswith("contract")} == {
        ("contract.gemini", "rechunk"): "lost_coverage"
    }
    assert suites.get("failures") == str(len(failed))
    assert "Lost coverage (1)" in (reports / "r.md").read_text()


def test_the_worst_finding_is_in_full_and_its_command_shows_it_again(reports):
    text = (reports / "r.txt").read_text()
    grades = re.findall(r"^(MISSED|CRASHED) ", text, re.M)
    assert grades == sorted(grades, reverse=True) and len(set(grades)) == 2
    (command,) = re.findall(r"^  rerun +streamcorpus (.*)", text, re.M)
    again = Cli(reports)(*shlex.split(command))
    assert again.status == 1 and again.out.startswith("MISSED")


def test_a_finding_that_is_partly_tolerated_is_one_finding():
    tolerated = [cell("crashed", source="a", offset=n, tolerated=True) for n in range(3)]
    results = summary([*tolerated, cell("crashed", source="b", dialect="ollama")])
    for text in (printed(results), markdown.render(results).decode()):
        assert text.count("crashes on") == 1 and "4 variants" in text and "(3 of them tolerated)" in text
        assert "rerun b:" in text
    assert failures(ElementTree.fromstring(junit.render(results))) == {("client.ollama", "cut-at-byte"): "crashed"}
    assert not summary(tolerated).failed and "(tolerated)" in markdown.render(summary(tolerated)).decode()


def test_the_example_is_the_smallest_that_lost_something():
    lost = replace(EVIDENCE, lost="the rest", kept=20)
    cells = [cell("missed", offset=size, size=size, evidence=lost if size > 1 else EVIDENCE) for size in (9, 1, 5)]
    assert "smallest text:cut-at-byte:5:clean" in printed(summary(cells))


def test_each_grade_of_a_class_is_shown_with_a_fix_of_its_own():
    text = printed(summary([cell("missed"), cell("hung"), cell("false_alarm"), cell("pass")]), everything=True)
    assert "missed 1/4, hung 1/4, false alarm 1/4" in text
    assert ["finish reason" in fix for fix in re.findall(r"^  fix +(.*)", text, re.M)] == [True, False, False]


def test_many_findings_fit_on_a_screen():
    cells = [cell("hung", mutator=name) for name in summary([]).mutators]
    assert len(printed(summary(cells)).splitlines()) <= 45
    assert printed(summary(cells), everything=True).count("\n  rerun ") == len(cells)
