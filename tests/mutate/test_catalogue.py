"""The shipped sources, and the default matrix on them. tests/heavy/test_catalogue.py tries every mutator."""

import json

import pytest

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.matrix.sample import BISECTIONS, FURTHER_CELLS
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.stream import Stream
from streamcorpus.validators import sdks
from tests.mutate.bugs import CAUGHT_BY, CHAT
from tests.mutate.careless import READERS
from tests.mutate.in_process import cells, findings, scored
from tests.streams import SHIPPED, shipped

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Hello?"}]}


def test_every_mutator_that_is_scored_by_default_has_a_bug_to_catch():
    unscored = catalogue.mutators(DEFAULT).keys() - CAUGHT_BY.keys()
    assert unscored == {"forged-ending", "native-finish-reason"}


@pytest.mark.parametrize("dialect", READERS)
def test_the_client_with_no_bug_has_no_finding(dialect):
    graded = cells(None, dialect, Selection())
    assert findings(graded) == set() and scored(graded) > 150


def test_no_client_gets_more_than_600_scored_chat_cells():
    """This one meets every need, and asks again in every cell. Findings can call for only so many more."""
    graded = cells(None, CHAT, Selection(), retries=True)
    assert any("never-heals" in cell.id for cell in graded)
    assert scored(graded) + FURTHER_CELLS + BISECTIONS <= 600


@pytest.mark.parametrize(
    ("bug", "mutator"),
    [
        ("doubles-names", "repeat-tool-name"),
        ("merges-by-index", "tool-index-quirk"),
        ("merges-parallel-calls", "control"),
    ],
)
def test_a_client_that_garbles_tool_calls_is_caught(bug, mutator):
    assert mutator in dict(findings(cells(bug, CHAT, Selection(), only=mutator)))


def test_a_hidden_finish_is_scored_only_with_strict():
    for strict in (False, True):
        graded = cells("ignores-the-native-reason", CHAT, Selection(("native-finish-reason",), strict=strict))
        assert findings(graded) == ({("native-finish-reason", "missed")} if strict else set())


def test_a_byte_order_mark_costs_content_even_where_the_first_chunk_has_only_the_role():
    graded = cells("keeps-the-bom", CHAT, Selection(("leading-bom",), ("clean",)))
    grades = {cell.id: cell.grade for cell in graded}
    assert grades["openai-chat/text:leading-bom:whole:clean"] == "pass"
    assert grades["openai-chat/text:leading-bom:content-first:clean"] == "wrong_text"
    assert grades["openai-chat/text-first:leading-bom:whole:clean"] == "wrong_text"


def chat_answer(origin):
    with sdks._openai(origin).chat.completions.stream(**QUESTION) as stream:
        message = stream.get_final_completion().choices[0].message
    calls = [(each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls or ()]
    return getattr(message, "reasoning_content", ""), message.content or "", calls


def responses_answer(origin):
    with sdks._openai(origin).responses.stream(model="m", input="Hello?") as stream:
        response = stream.get_final_response()
    thinking = "".join(part.text for each in response.output if each.type == "reasoning" for part in each.summary)
    calls = [(each.name, json.loads(each.arguments)) for each in response.output if each.type == "function_call"]
    return thinking, response.output_text, calls


def anthropic_answer(origin):
    with sdks._anthropic(origin).messages.stream(max_tokens=1, **QUESTION) as stream:
        blocks = stream.get_final_message().content
    thinking, text = ("".join(getattr(each, kind, "") for each in blocks) for kind in ("thinking", "text"))
    return thinking, text, [(each.name, each.input) for each in blocks if each.type == "tool_use"]


def gemini_answer(origin):
    chunks = sdks._gemini(origin).models.generate_content_stream(model="m", contents="Hello?")
    parts = [part for each in chunks for part in each.parts or ()]
    thinking, text = ("".join(each.text or "" for each in parts if bool(each.thought) == t) for t in (True, False))
    return thinking, text, [(each.function_call.name, each.function_call.args) for each in parts if each.function_call]


def ollama_answer(origin):
    messages = [each.message for each in sdks._ollama(origin).chat(stream=True, **QUESTION)]
    thinking, text = ("".join(getattr(each, kind) or "" for each in messages) for kind in ("thinking", "content"))
    return thinking, text, [(c.function.name, c.function.arguments) for m in messages for c in m.tool_calls or ()]


SDKS = {
    "openai-chat": chat_answer,
    "openai-responses": responses_answer,
    "anthropic": anthropic_answer,
    "gemini-sse": gemini_answer,
    "ollama": ollama_answer,
}
LISBON, OSLO = (("weather", {"city": city}) for city in ("Lisbon", "Oslo"))
ANSWERS = {
    "parallel-calls": ("", "", [LISBON, OSLO]),
    "thinking": ("Short waves scatter more.", "Air scatters blue light most,.", []),
    "text-then-call": ("", "I will look it up.", [LISBON]),
    "text-first": ("", "Air scatters blue light most,.", []),
}


@pytest.mark.parametrize(
    "name", [name for name in SHIPPED if name.partition("/")[0] in SDKS and name.partition("/")[2] in ANSWERS]
)
def test_the_vendors_sdk_reads_each_drafted_source(slot, name):
    dialect, _, draft = name.partition("/")
    slot.load(shipped(name).cassette.response)
    assert SDKS[dialect](slot.origin) == ANSWERS[draft]


@pytest.mark.parametrize("dialect", SDKS)
def test_each_main_dialect_has_every_kind_of_source(dialect):
    kinds = (Stream(shipped(name), DEFAULT).kind for name in SHIPPED if name.startswith(f"{dialect}/"))
    has_opening_event = DEFAULT.dialects.named(dialect).announces_start
    wanted = {"parallel", "with-text", "thinking", *([] if has_opening_event else ["text-first"])}
    assert wanted <= {trait for kind in kinds for trait in kind.split("+")}


def test_a_form_that_garbles_text_is_also_tried_where_the_answer_is_parsed():
    found = findings(cells("keeps-the-bom", CHAT, Selection(), only="leading-bom"))
    assert found == {("leading-bom", "wrong_text"), ("leading-bom", "false_alarm")}


@pytest.mark.parametrize(
    ("bug", "dialect", "mutator", "grade"),
    [
        ("keeps-text-at-the-sentinel", CHAT, "html-body", "wrong_text"),
        ("searches-the-buffer", "bedrock-converse", "bad-crc", "missed"),
        ("searches-the-buffer", "bedrock-converse", "bad-crc", "wrong_text"),
        ("ends-a-line-at-each-read", CHAT, "rechunk", "wrong_text"),
        ("decodes-each-read", CHAT, "leading-bom", "wrong_text"),
    ],
)
def test_the_sample_has_the_site_at_which_a_bug_gets_its_rarer_grade(bug, dialect, mutator, grade):
    assert (mutator, grade) in findings(cells(bug, dialect, Selection(), only=mutator))
