import json
import os

import pytest

from streamcorpus import check
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core import jsontext
from streamcorpus.core.model import ToolCall
from streamcorpus.dialects.registry import BUILT_IN
from streamcorpus.framing import EventStream
from tests.streams import SHIPPED, chat, chunk, event, shipped
from tests.vendors import READERS

WEATHER = (ToolCall("weather", '{"city": "Lisbon"}'),)


def test_every_dialect_is_shipped_and_recognised_from_its_bytes():
    assert {name.partition("/")[0] for name in SHIPPED} == {dialect.name for dialect in BUILT_IN}
    for name in SHIPPED:
        verdict = check(shipped(name).cassette.chunks)
        assert (verdict.dialect, verdict.ok) == (name.partition("/")[0], "token-cap" not in name)


@pytest.mark.parametrize("dialect", BUILT_IN)
def test_a_dialect_is_recognised_from_its_path(dialect):
    assert DEFAULT.dialects.for_url("https://provider.test" + dialect.path) is dialect


@pytest.mark.parametrize("name", [name for name in SHIPPED if name.partition("/")[0] in READERS])
def test_the_vendors_sdk_reads_the_same_text(slot, name):
    cassette = shipped(name).cassette
    slot.load(cassette.response)
    assert READERS[cassette.meta.dialect](slot.origin) == check(cassette.chunks).text


def test_the_gemini_array_is_plain_json_that_the_vendors_types_read():
    from google.genai.types import GenerateContentResponse

    body = shipped("gemini-array/text").cassette.body
    assert "".join(GenerateContentResponse.model_validate(each).text for each in json.loads(body)) == check(body).text


def test_the_vendors_helpers_assemble_the_same_tool_calls(slot):
    import anthropic
    import openai

    slot.load(shipped("anthropic/tool-call").cassette.response)
    with anthropic.Anthropic(base_url=slot.origin, api_key="k").messages.stream(
        model="m", max_tokens=9, messages=[]
    ) as s:
        assert s.get_final_message().content[1].input == {"city": "Lisbon"}
    slot.load(shipped("openai-responses/tool-call").cassette.response)
    with openai.OpenAI(base_url=slot.origin, api_key="k").responses.stream(model="m", input="") as stream:
        assert stream.get_final_response().output[1].arguments == WEATHER[0].arguments
    for name in ("anthropic", "openai-responses"):
        assert check(shipped(f"{name}/tool-call").cassette.body).tool_calls == WEATHER


def test_the_mcp_reply_is_read_by_the_protocols_own_types():
    from mcp import types

    last = shipped("mcp/reply").cassette.chunks[-1].partition(b"data: ")[2]
    reply = types.JSONRPCResponse.model_validate_json(last)
    assert types.CallToolResult.model_validate(reply.result).content[0].text == "Sunny"


def test_mcp_needs_the_response_not_just_notifications():
    notification = shipped("mcp/reply").cassette.chunks[0]
    assert check([notification]).why == "no_sentinel"
    assert check([notification, event({"jsonrpc": "2.0", "id": 1, "error": {"code": -1}})]).why == "provider_error"


def test_choices_thinking_and_usage():
    second = [chunk({"content": "Other", "reasoning": "x"}, "stop", index=1), chunk({"reasoning_content": "Hm"})]
    verdict = check([*second, event({"choices": [], "usage": {"total_tokens": 7}}), *chat(["One"])])
    assert (verdict.ok, verdict.choices, verdict.thinking) == (True, ("One", "Other"), "Hm")
    assert verdict.usage == {"total_tokens": 7}
    assert check(shipped("bedrock-invoke-nova/text").cassette.body).usage["inputTokens"] == 6


def test_calls_that_share_an_index_are_told_apart_by_id():
    calls = [{"index": 0, "id": name, "function": {"name": "f", "arguments": f'"{name}"'}} for name in "ab"]
    verdict = check([chunk({"tool_calls": calls}), *chat([], "tool_calls")])
    assert verdict.tool_calls == (ToolCall("f", '"a"'), ToolCall("f", '"b"'))


def gemini(*parts, **candidate):
    return event({"candidates": [{"content": {"parts": list(parts)}, **candidate}]})


def test_gemini_partial_arguments_and_blocked_prompts():
    partials = [[{"jsonPath": "$.stops[0].city", "stringValue": piece}] for piece in ("Lis", "bon")]
    parts = [{"name": "route", "willContinue": True}, *({"partialArgs": each} for each in partials), {}]
    verdict = check([*(gemini({"functionCall": part}) for part in parts), gemini(finishReason="STOP")])
    assert (verdict.finish_class, verdict.tool_calls) == (
        "tool_call",
        (ToolCall("route", '{"stops":[{"city":"Lisbon"}]}'),),
    )
    blocked = check([event({"promptFeedback": {"blockReason": "OTHER"}})])
    assert (blocked.why, blocked.action) == ("finish_reason=OTHER", "surface")


def test_a_bedrock_exception_is_a_provider_error():
    frames = shipped("bedrock-converse/text").cassette.chunks
    verdict = check([*frames[:3], EventStream.encode(("throttlingException", jsontext.dumps({"message": "Slow"})))])
    assert (verdict.why, verdict.text) == ("provider_error", "Air scatters")
    assert "Slow" in verdict.detail


@pytest.mark.parametrize(
    "place", [lambda n: {"item_id": f"id{n}"}, lambda n: {"output_index": n, "item_id": os.urandom(4).hex()}]
)
def test_responses_items_may_overlap_and_lack_stable_ids_or_indices(place):
    def responses(kind, number, **members):
        return event({"type": f"response.{kind}", **place(number), **members})

    events = [
        responses("output_item.added", 0, item={"type": "message"}),
        responses("output_text.delta", 0, delta="On "),
        responses("output_item.added", 1, item={"type": "function_call", "name": "f"}),
        responses("function_call_arguments.delta", 1, delta="{}"),
        responses("output_text.delta", 0, delta="it."),
        responses("output_text.done", 0, text="On it."),
        responses("completed", 0, response={"status": "completed", "output": []}),
    ]
    verdict = check(events)
    assert (verdict.ok, verdict.text, verdict.tool_calls) == (True, "On it.", (ToolCall("f", "{}"),))
    assert check([*events[:4], *events[5:]]).why == "inconsistent"
