import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.commands import Cli
from tests.streams import cassette, chat, save

HOSTILE = "</script><img src=x onerror='document.title=1'>`|\x1b[2J\0\ud800\u202e]]>"
WORDS = ["Hello", HOSTILE, " there"]
ECHO = """
from streamcorpus import check
def echo(chunks):
    verdict = check(chunks)
    if verdict.dialect and not verdict.ok and len(verdict.text) > 50:
        raise KeyError(verdict.text)
    return verdict.text
"""
RUN = "matrix", "run", "-vclient.py:echo", "-vcontract", "--mutator=cut-at-event", "--mutator=cut-at-byte"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("reports"))
    save(cli.folder / "run" / "<b>&\x1b[1m.jsonl.zst", cassette(chat(WORDS)))
    cli.write("client.py", ECHO)
    cli.write("known", "# streamcorpus baseline, format 1\ncontract  ollama/rechunk  clean=pass\n")
    forms = "--html=r.html", "--junit=r.xml", "--markdown=r.md", "--json=r.jsonl"
    done = cli(*RUN, *forms, "--baseline=known")
    assert done.status == 1
    cli.write("r.txt", done.out)
    return cli.folder


@pytest.mark.parametrize("name", ["r.txt", "r.html", "r.xml", "r.md", "r.jsonl"])
def test_recorded_text_stays_text(reports, name):
    text = (reports / name).read_text(encoding="utf-8")
    assert "onerror" in text and not set(text) & set("\x1b\0\u202e")
    assert ("<img" in text) == (name in ("r.txt", "r.jsonl"))


def test_junit_fails_what_the_run_fails(reports):
    suites = ElementTree.parse(reports / "r.xml").getroot()
    failures = {(case.get("classname"), case.get("name")): case.find("failure") for case in suites.iter("testcase")}
    failed = {name: failure.get("type") for name, failure in failures.items() if failure is not None}
    assert failed == {
        ("client.py:echo.openai-chat", "cut-at-event"): "missed",
        ("client.py:echo.openai-chat", "cut-at-byte"): "missed",
        ("contract.ollama", "rechunk"): "lost_coverage",
    }
    assert (suites.get("tests"), suites.get("failures")) == ("7", "3")


def test_findings_are_grouped_and_worst_first(reports):
    headlines = [line.split()[0] for line in (reports / "r.txt").read_text().splitlines() if line[:4].isupper()]
    assert headlines == ["MISSED", "CRASHED", "CRASHED"]
    assert "--only" in (reports / "r.md").read_text() and "Lost coverage (1)" in (reports / "r.md").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_works_offline_by_keyboard_and_in_the_dark(reports):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, trouble = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
        page.goto((reports / "r.html").as_uri())
        assert page.title().startswith("streamcorpus: FAILED") and page.locator("img").count() == 0
        assert "Lost coverage (1)" in page.inner_text("#diff")
        assert "missed" in page.locator("#map button").first.inner_text()

        page.locator("#map button").first.click()
        assert (
            "</script><img" in page.inner_text("#detail")
            and "ending: clean" in page.locator("#detail pre").first.inner_text()
        )
        page.keyboard.press("ArrowDown")
        page.keyboard.press("ArrowRight")
        assert page.inner_text("#detail h3") == "contract × cut-at-byte"

        cells = [json.loads(line) for line in (reports / "r.jsonl").read_text().splitlines()]
        missed = {cell.get("offset", 0) for cell in cells if cell["grade"] == "missed" and cell["ending"] == "clean"}
        marks = {int(mark.get_attribute("title").split()[1][:-1]) for mark in page.locator(".strip .missed").all()}
        assert marks <= missed and len(marks) > 5

        page.select_option("[name=validator]", "contract")
        assert page.locator("#map button").count() == 0
        page.uncheck("[name=findings]")
        assert page.locator("#map button").count() == 3

        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(background) != light and trouble == []
