"""Gemini's Interactions, chat chunks on Bedrock, and the dialects that ship as declarations."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus import check
from streamcorpus.core import jsontext
from streamcorpus.core.model import Request, ToolCall
from streamcorpus.dialects.bedrock_chat import InvokeChat
from streamcorpus.dialects.conversation import Draft, DraftCall
from streamcorpus.dialects.gemini_interactions import GeminiInteractions
from streamcorpus.dialects.registry import WITHOUT_CASSETTES, Dialects
from streamcorpus.framing import EventStream, Sse
from tests.dialects.test_browser_streams import BEGUN, OVER, SAID, TEXT, UI_CALL
from tests.dialects.test_json_rpc import artifact, status
from tests.streams import DONE, event, shipped
from tests.vendors import bedrock_client

DRAFT = Draft(text=["On", " it"], thinking=["Hm"], calls=[DraftCall("k", "f", ['{"a"', ":1}"])])
CALLS = (ToolCall("f", '{"a":1}'),)


@pytest.mark.parametrize("dialect", [GeminiInteractions, InvokeChat])
def test_what_is_written_is_read_back_and_no_earlier_cut_passes(dialect):
    frames = dialect.stream_of(DRAFT)
    verdict = check(frames)
    assert (verdict.dialect, verdict.ok, verdict.text, verdict.thinking) == (dialect.name, True, "On it", "Hm")
    assert verdict.tool_calls == CALLS
    needed = len(frames) - frames[-1].endswith(DONE)
    assert {check(frames[:kept]).why for kept in range(1, needed)} == {"no_sentinel"}


def test_googles_sdk_reads_an_interaction_and_we_read_its_request(slot):
    from google import genai

    cassette = shipped("gemini-interactions/text").cassette
    slot.load(cassette.response)
    steps = [
        {"type": "user_input", "content": [{"type": "text", "text": "Hello?"}]},
        {"type": "function_call", "id": "k", "name": "f", "arguments": {"a": 1}},
        {"type": "function_result", "call_id": "k", "result": "done"},
    ]
    with genai.Client(api_key="k", http_options={"base_url": slot.origin}) as client:
        events = list(
            client.interactions.create(model="m", input=steps, tools=[{"type": "function", "name": "f"}], stream=True)
        )
    assert "".join(each.delta.text for each in events if each.event_type == "step.delta") == check(cassette.body).text
    assert events[-1].interaction.status == "completed"
    assert Dialects().asked_for(slot.requests[0]) is GeminiInteractions
    asked = GeminiInteractions.conversation(slot.requests[0])
    assert (asked.prompts, list(asked.tools), asked.results[0].call) == (["Hello?"], ["f"], CALLS[0])


@pytest.mark.parametrize(
    ("state", "why"),
    [
        ("incomplete", "finish_reason=incomplete"),
        ("requires_continuation", "finish_reason=requires_continuation"),
        ("failed", "provider_error"),
        ("in_progress", "finish_reason=None"),
        ("completed", None),
    ],
)
def test_an_interaction_ends_as_its_status_says_and_may_hold_the_whole_answer(state, why):
    steps = [{"type": "model_output", "content": [{"type": "text", "text": "Hi"}]}, {"type": "google_search_call"}]
    verdict = check([event({"event_type": "interaction.completed", "interaction": {"status": state, "steps": steps}})])
    assert (verdict.why, verdict.text, verdict.tool_calls) == (why, "Hi", ())


def test_an_interaction_shows_a_lost_step():
    frames = [each for each in GeminiInteractions.stream_of(DRAFT) if b'"index":1' not in each]
    assert check(frames).why == "inconsistent"


def test_botocore_reads_the_chat_chunks_and_the_request_tells_the_family(slot):
    cassette = shipped("bedrock-invoke-openai/text").cassette
    slot.load(cassette.response)
    body = json.dumps(InvokeChat.request_for("m", "Hello?")[1])
    events = bedrock_client(slot.origin).invoke_model_with_response_stream(modelId="m", body=body)["body"]
    deltas = [json.loads(each["chunk"]["bytes"])["choices"][0]["delta"] for each in events]
    assert "".join(each.get("content", "") for each in deltas) == check(cassette.body).text
    assert Dialects().asked_for(slot.requests[0]) is InvokeChat
    nova = Request("POST", slot.requests[0].url, {}, b'{"messages":[{"content":[{"text":"Hello?"}]}]}')
    assert Dialects().asked_for(nova).name == "bedrock-invoke-nova"


def test_other_chunks_on_bedrock_do_not_pass_as_chat():
    payload = {"object": "chat.completion.chunk", "choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
    assert check([EventStream.encode(("chunk", jsontext.dumps(payload)))]).why == "unknown_dialect"


def run(*events):
    said = ("message.delta", {"delta": {"content": [{"text": {"value": "Hi"}}]}})
    frames = [Sse.encode((f"thread.{name}", jsontext.dumps(payload))) for name, payload in (said, *events)]
    return [*frames, b"event: done\n" + DONE]


def ended(state, **members):
    return f"run.{state}", {"status": state, **members}


def cohere(*payloads, reason="COMPLETE"):
    said, end = {"event_type": "text-generation", "text": "Hi"}, {"event_type": "stream-end", "finish_reason": reason}
    return [jsontext.line(each) for each in (said, *payloads, end)]


def typed(*kinds, **members):
    return [event({"type": kind, **members}) for kind in kinds]


ASKED = {"submit_tool_outputs": {"tool_calls": [{"function": {"name": "f", "arguments": '{"a":1}'}}]}}
COHERE_CALL = {"event_type": "tool-calls-generation", "tool_calls": [{"name": "f", "parameters": {"a": 1}}]}


@pytest.mark.parametrize(
    ("dialect", "frames", "text", "calls"),
    [
        ("openai-assistants", run(ended("completed")), "Hi", ()),
        ("openai-assistants", run(ended("requires_action", required_action=ASKED)), "Hi", CALLS),
        ("cohere-v1", cohere(COHERE_CALL), "Hi", CALLS),
        ("openai-images", typed("image_edit.partial_image", "image_edit.completed"), "", ()),
        ("openai-speech", typed("speech.audio.delta", "speech.audio.done"), "", ()),
        (
            "openai-transcription",
            typed("transcript.text.delta", "transcript.text.done", delta="Hi", text="Hi"),
            "Hi",
            (),
        ),
        ("openai-transcription", typed("transcript.text.segment", "transcript.text.done", text="Hi"), "Hi", ()),
    ],
)
def test_a_declared_dialect_needs_no_configuration(dialect, frames, text, calls):
    verdict = check(frames)
    assert (verdict.dialect, verdict.ok, verdict.text, verdict.tool_calls) == (dialect, True, text, calls)
    assert check(frames[:-1]).why == "no_sentinel"


def test_a_declared_dialect_shows_caps_and_failures():
    assert check(run(("message.incomplete", {"status": "incomplete"}), ended("completed"))).finish_class == "length"
    assert check(run(ended("expired"))).why == "provider_error"
    assert check(cohere(reason="ERROR_TOXIC")).finish_class == "filtered"


PAYLOADS = [
    BEGUN,
    OVER,
    *SAID,
    *TEXT,
    *UI_CALL,
    COHERE_CALL,
    {"artifactUpdate": artifact("Hi")},
    status("completed", "Hi", 1),
]
PAYLOADS += [jsontext.as_object(data) for _, data in GeminiInteractions.write(DRAFT)[:-1]]


@given(
    st.lists(st.tuples(st.sampled_from(PAYLOADS), st.integers(0, 4), st.sampled_from([None, 1, "", [[]], {"a": {}}])))
)
def test_no_wrong_value_makes_a_reader_raise(changes):
    body = [
        event({k: wrong if n == place else v for n, (k, v) in enumerate(each.items())})
        for each, place, wrong in changes
    ]
    for dialect in (None, "mcp", GeminiInteractions.name, *(each.name for each in WITHOUT_CASSETTES)):
        assert isinstance(check(body, dialect=dialect).text, str)
