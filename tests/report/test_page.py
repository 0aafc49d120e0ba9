"""The HTML report, in a real browser with no network."""

import json
import re
import shutil

import pytest
from msgspec.structs import replace

from streamcorpus.report import html
from tests.report.cells import EVIDENCE, cell, summary

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def desktop(browser):
    return browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def visit(browser, desktop, reports, tmp_path):
    """Opens the real run's page, or one of these cells."""
    trouble = []

    def opened(cells=None, known=None, **device):
        path = tmp_path / "page.html"
        path.write_bytes(html.render(summary(cells, known)) if cells else (reports / "r.html").read_bytes())
        page = browser.new_page(offline=True, **device) if device else desktop
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    assert trouble == []


def is_in_view(page, selector):
    box, screen = page.locator(selector).first.bounding_box(), page.viewport_size
    return 0 <= box["y"] <= screen["height"] - box["height"] and 0 <= box["x"] <= screen["width"] - box["width"]


def test_it_opens_on_the_worst_finding_and_its_fix(visit):
    page = visit()
    assert page.title().startswith("streamcorpus: FAILED") and page.locator("img").count() == 0
    assert page.inner_text("#detail h3").startswith("missed client.py:echo") and is_in_view(page, "#detail .fix")
    assert page.locator("#ranking .name").all_inner_texts() == ["client.py:echo", "contract"]
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light


def test_a_regression_comes_before_a_worse_known_finding(visit):
    known = [cell("missed", offset=number) for number in range(9)]
    page = visit([*known, cell("hung", mutator="rechunk")], [*known, cell("pass", mutator="rechunk")])
    assert page.locator("#findings .note").all_inner_texts() == ["new", "known"]
    assert "hangs on 1 variant" in page.inner_text("#detail h3")
    assert "hung" in page.inner_text("#map .regressed") and "missed" in page.inner_text("#map .known")


def test_everything_follows_the_filters_and_the_address_holds_them(visit, reports):
    page, cells = visit(), [json.loads(line) for line in (reports / "r.jsonl").read_text().splitlines()]
    whole = page.inner_text("body")
    page.select_option("[name=validator]", "client.py:echo")
    page.select_option("[name=dialect]", "ollama")
    page.fill("[name=fault]", "at-event")
    left = [
        c for c in cells if (c["validator"], c["dialect"], c["mutator"]) == ("client.py:echo", "ollama", "cut-at-event")
    ]
    clean = [each["grade"] for each in left if each["ending"] == "clean"]
    assert page.inner_text("#totals").startswith(f"{len(left)} cells")
    found = re.findall(r"(\d+) variant", page.inner_text("#findings"))
    assert sum(map(int, found)) == sum(each["grade"] in ("missed", "crashed") for each in left) > 0
    assert page.inner_text("#strips").count(f"{clean.count('missed')} of {len(clean)}") == 2
    assert not re.search("contract|openai-chat|<b>|cut-at-byte", page.inner_text("main"))

    unselected = page.inner_text("body")
    page.click("#map button")
    selected = page.inner_text("body")
    assert selected != unselected
    page.reload()
    assert page.inner_text("body") == selected and page.input_value("[name=dialect]") == "ollama"
    page.go_back()
    assert page.inner_text("body") == unselected
    for _ in range(3):
        page.go_back()
    assert page.inner_text("body") == whole


def test_a_strip_is_exact_and_a_mark_opens_its_cell(visit):
    grades = ["pass"] * 50 + ["missed"] * 394 + ["crashed"] * 56
    passing = [cell("pass", source=f"clean{number}") for number in range(250)]
    page = visit([*passing, *(cell(grade, offset=offset) for offset, grade in enumerate(grades))])
    assert "394 of 750 clean cuts were missed." in page.inner_text("#strips")
    assert "missed 394 of 500, bytes 50 to 443; 56 failed in another way" in page.inner_text("#strips")
    mark = page.locator(".strip .missed").last
    mark.click()
    assert f"text:cut-at-byte:{re.search('[0-9]+', mark.get_attribute('title'))[0]}:" in page.inner_text("#detail h3")


def test_misses_are_counted_where_there_is_no_room_for_their_strips(visit):
    page = visit([cell("missed", source=f"source{number}") for number in range(280)])
    assert "280 of 280 clean cuts were missed; the strips show 24 of those" in page.inner_text("#strips")


def test_the_bytes_show_the_damage(visit):
    page = visit()
    page.select_option("[name=dialect]", "openai-chat")
    page.click("[data-select='class:client.py:echo:length-stop']")
    assert '"finish_reason":"length"' in page.inner_text("#detail pre")
    page.check("[name=passing]")
    page.click("[data-select='class:client.py:echo:flip-byte']")
    assert page.locator("#detail h4").all_inner_texts()[:2] == ["Bytes", "The original"]
    assert len(set(page.locator("#detail pre").all_inner_texts()[:2])) == 2


def test_a_keyboard_reaches_the_command_and_comes_back(visit):
    page = visit()
    page.focus("#map button")
    for key in ("ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    assert page.inner_text("#detail h3") == "contract × cut-at-byte"
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#detail .rerun code")
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.dataset.select") == "class:contract:cut-at-byte"
    assert page.locator("#map [tabindex='0']").count() == 1


def test_on_a_phone_the_worst_column_and_the_tapped_cell_are_in_view(visit):
    names = [f"tests/integration/clients/a_long_name_for_a_module_{number}.py:ask" for number in range(5)]
    page = visit([*(cell("pass", name) for name in names[:-1]), cell("missed", names[-1])], **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    page.evaluate("document.querySelector('#map').scrollIntoView()")
    assert is_in_view(page, "#map .missed") and not is_in_view(page, "#detail h3")
    page.tap("#map .missed")
    assert is_in_view(page, "#detail h3")
    page.tap("#back")
    assert is_in_view(page, "#map .missed")


def test_words_and_excuses_are_explained_and_crashes_are_never_green(visit):
    page = visit([cell("crashed", tolerated=True), cell("unscored", reason="timeout", mutator="stall")])
    assert "pass" not in page.get_attribute("#outcome", "class") and "1 crashed" in page.inner_text("#outcome")
    assert "✓" not in page.inner_text("main")
    assert page.inner_text("#unscored") == "1: it declares no timeout"
    assert {"crashed", "not scored", "tolerated", "variant"} <= set(page.locator("#words dt").all_inner_texts())


def test_a_conversation_and_a_gateway_have_their_own_views(visit):
    ran = replace(EVIDENCE, called='rm("/tmp/a")', ran='rm("/")', exchange=("1. first", "2. second"))
    acted = cell("acted", "agent", reason="other_arguments", evidence=ran, turn=2, requests=3)
    forged = cell("forged", "proxy", reason="natural_finish", evidence=replace(EVIDENCE, came_out="[DONE]"))
    page = visit([forged, acted])
    assert page.locator("#detail pre").all_inner_texts()[:2] == [ran.called, ran.ran]
    assert page.locator(".exchange li").all_inner_texts() == list(ran.exchange)
    page.click("#findings .forged")
    assert page.locator("#detail h4").all_inner_texts() == ["Went in", "Came out"]


def test_without_scripts_the_findings_are_still_there(visit):
    page = visit(java_script_enabled=False)
    text = page.inner_text("body")
    assert "client.py:echo accepts" in text and "--only" in text and "</script><img" in text
    assert "Lost coverage (1)" in text and not page.is_visible("#filters")
