"""Shapes that providers really send, each with the verdict that its vendor's types call for."""

import json
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcorpus
from streamcorpus import check
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.core import jsontext
from streamcorpus.core.model import ToolCall
from streamcorpus.dialects.reader import read_whole
from streamcorpus.framing import EventStream
from tests.streams import DONE, cassette, chat, chunk, event, pieces, shipped

BOOK = ToolCall("book", '{"seats":2}')
OK, RETRY, FAIL = (None, "accept"), ("provider_error", "retry"), ("provider_error", "fail")
INCONSISTENT = "inconsistent", "fail"


def judged(chunks, **rules):
    verdict = check(chunks, **rules)
    return verdict.why, verdict.action


def fragment(**members):
    function = {key: members.pop(key) for key in ("name", "arguments") if key in members}
    return chunk({"tool_calls": [{"index": 0, "function": function, **members}]})


def calling(*fragments):
    return [*fragments, chunk(finish="tool_calls"), DONE]


def finishing(**members):
    return [*chat()[:-2], event({"choices": [{"delta": {}, **members}]}), DONE]


def claude(*steps, **message):
    opening = {"type": "message_start", "message": {"content": [], **message}}
    return [event(each) for each in (opening, *steps, {"type": "message_stop"})]


def block(index, content, **stop):
    start = {"type": "content_block_start", "index": index, "content_block": content}
    return start, {"type": "content_block_stop", "index": index, **stop}


def stop(reason):
    return {"type": "message_delta", "delta": {"stop_reason": reason}}


def step(kind, **members):
    return event({"type": f"response.{kind}", "output_index": 0, **members})


def responses(*steps, end="completed", **response):
    return [step("created", response={}), *steps, step(end, response={"status": end, **response})]


def message(*parts):
    return {"type": "message", "content": list(parts)}


def said(text):
    return {"type": "output_text", "text": text}


def gemini(*parts, **candidate):
    return event({"candidates": [{"content": {"parts": list(parts)}, **candidate}]})


def converse(*events):
    return [EventStream.encode((name, jsontext.dumps(body))) for name, body in (("messageStart", {}), *events)]


def invoked(*payloads):
    return [EventStream.encode(("chunk", jsontext.dumps(each))) for each in payloads]


def cohere(reason, **opening):
    start = {"type": "message-start", "delta": {"message": opening}}
    return [event(start), event({"type": "message-end", "delta": {"finish_reason": reason}})]


GUARDED = {"amazon-bedrock-guardrailAction": "INTERVENED"}
USE = {"type": "tool_use", "id": "t", "name": "book", "input": {"seats": 2}}
FUNCTION = {"id": "t", "function": {"name": "book", "arguments": BOOK.arguments}}
ITEM = {"type": "function_call", "call_id": "t", "name": "book", "arguments": BOOK.arguments}
REFUSAL = {"type": "refusal", "refusal": "No."}
YES = {"type": "text", "text": "Yes"}

ONE_CALL = {
    "name in pieces": calling(fragment(id="t", name="bo"), fragment(name="ok"), fragment(arguments=BOOK.arguments)),
    "name in every fragment": calling(*(fragment(id="t", name="book", arguments=a) for a in ('{"seats"', ":2}"))),
    "id after the name": calling(fragment(name="book"), fragment(id="t", name="book", arguments=BOOK.arguments)),
    "chat snapshot": [event({"choices": [{"message": {"tool_calls": [FUNCTION]}, "finish_reason": "stop"}]}), DONE],
    "in message_start": claude(content=[USE], stop_reason="tool_use"),
    "beside a server's": claude(*block(0, USE | {"type": "server_tool_use"}), *block(1, USE), stop("tool_use")),
    "after a withdrawn one": claude(*block(0, USE | {"name": "x"}, incomplete=True), *block(0, USE), stop("tool_use")),
    "only in the last snapshot": responses(output=[ITEM]),
    "only in the added item": responses(step("output_item.added", item=ITEM)),
    "only in the done item": responses(step("output_item.done", item=ITEM), output=[ITEM | {"call_id": "other"}]),
    "opened, then in the snapshot": responses(step("output_item.added", item=ITEM | {"arguments": ""}), output=[ITEM]),
    "beside null text": [
        gemini({"text": None, "functionCall": {"name": "book", "args": {"seats": 2}}}, finishReason=1)
    ],
    "in message-start": cohere("TOOL_CALL", tool_calls=[FUNCTION]),
}
ONLY_TEXT = {
    "null keep-alives": [b"data: null\n\n", chunk({"content": "Yes"}), b"data: null\n\n", *chat([])],
    "chat snapshot": [chunk(), event({"choices": [{"message": {"content": "Yes"}, "finish_reason": "stop"}]}), DONE],
    "in message_start": claude(stop("end_turn"), content=[YES]),
    "after a fallback": claude(
        *block(0, {"type": "thinking"}, incomplete=True),
        *block(0, {"type": "fallback"}),
        *block(1, YES),
        stop("end_turn"),
    ),
    "added part": responses(step("content_part.added", part=said("Yes"))),
    "added part, continued": responses(
        step("content_part.added", part=said("Y")), step("output_text.delta", delta="es")
    ),
    "added part, repeated": responses(
        step("content_part.added", part=said("Yes")), *(step("output_text.delta", delta=each) for each in ("Y", "es"))
    ),
    "done part": responses(step("content_part.done", part=said("Yes"))),
    "done item": responses(step("output_item.done", item=message(said("Yes")))),
    "part numbered two ways": responses(
        step("output_item.added", item=message()),
        step("output_text.done", content_index=1, text="Yes"),
        step("output_item.done", item=message(said("Yes"))),
    ),
    "second message": responses(step("output_text.done", text="Y"), output=[message(said("Y")), message(said("es"))]),
    "unspecified block": [
        event({"promptFeedback": {"blockReason": "BLOCKED_REASON_UNSPECIFIED"}}),
        gemini({"text": "Yes"}, finishReason="STOP"),
    ],
    "bedrock runs the tool": converse(
        ("contentBlockStart", {"start": {"toolUse": {"name": "search", "type": "server_tool_use"}}}),
        ("contentBlockDelta", {"delta": {"toolUse": {"input": "{}"}}}),
        ("contentBlockStop", {}),
        ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"text": "Yes"}}),
        ("messageStop", {"stopReason": "end_turn"}),
    ),
    "in message-start": cohere("COMPLETE", content=[YES]),
}
BAD_ENDS = {
    "chat announces a call": (calling(), INCONSISTENT),
    "anthropic announces a call": (claude(stop("tool_use")), INCONSISTENT),
    "bedrock announces a call": (converse(("messageStop", {"stopReason": "tool_use"})), INCONSISTENT),
    "cohere announces a call": (cohere("TOOL_CALL"), INCONSISTENT),
    "one call twice": (calling(*(fragment(index=n, id="t", name="book") for n in (0, 1))), INCONSISTENT),
    "no message_start": (claude(*block(0, YES), stop("end_turn"))[1:], INCONSISTENT),
    "nothing replaces a block": (claude(*block(0, YES, incomplete=True), stop("end_turn")), INCONSISTENT),
    "an incomplete item": (responses(output=[ITEM | {"status": "incomplete"}]), INCONSISTENT),
    "a call to be continued": (
        [gemini({"functionCall": {"name": "book", "willContinue": True}}), gemini(finishReason="STOP")],
        INCONSISTENT,
    ),
    "unspecified reason": ([gemini({"text": "Y"}, finishReason="FINISH_REASON_UNSPECIFIED")], ("no_sentinel", "retry")),
    "a failure as the reason": (chat(finish="network_error"), RETRY),
    "a lasting one": ([gemini(finishReason="MISSING_THOUGHT_SIGNATURE")], FAIL),
    "native failure": (finishing(finish_reason="stop", native_finish_reason="network_error"), RETRY),
    "native cap": (
        finishing(finish_reason="tool_calls", native_finish_reason="MAX_TOKENS"),
        ("finish_reason=MAX_TOKENS", "surface"),
    ),
    "native filter": (
        finishing(finish_reason="stop", provider_specific_fields={"native_finish_reason": "SAFETY"}),
        ("finish_reason=SAFETY", "surface"),
    ),
    "native and natural": (finishing(finish_reason="stop", native_finish_reason="completed"), OK),
    "stop after a cap": ([chunk(finish="length"), *chat([])], ("finish_reason=length", "surface")),
    "completed, with a cap": (
        responses(incomplete_details={"reason": "max_output_tokens"}),
        ("finish_reason=incomplete:max_output_tokens", "surface"),
    ),
    "failed, yet completed": (responses(end="failed", status="completed"), RETRY),
    "a guardrail ends it": (
        invoked({"type": "message_start", "message": {}}, stop("end_turn"), {"type": "message_stop", **GUARDED}),
        ("finish_reason=guardrail_intervened", "surface"),
    ),
    "a guardrail lets it go on": (
        invoked(
            {"contentBlockDelta": {"delta": {"text": "Y"}}, **GUARDED}, {"messageStop": {"stopReason": "end_turn"}}
        ),
        OK,
    ),
    "minimax is busy": ([chunk(), event({"base_resp": {"status_code": 1002}})], RETRY),
    "minimax has no credit": ([chunk(), event({"base_resp": {"status_code": 1008}})], FAIL),
    "minimax is well": ([event({"choices": [], "base_resp": {"status_code": 0}}), *chat()], OK),
}


@pytest.mark.parametrize("shape", ONE_CALL)
def test_a_call_is_found_once_wherever_it_comes(shape):
    verdict = check(ONE_CALL[shape])
    assert (verdict.why, verdict.finish_class, verdict.tool_calls) == (None, "tool_call", (BOOK,))


@pytest.mark.parametrize("shape", ONLY_TEXT)
def test_text_is_found_once_wherever_it_comes(shape):
    assert "".join(streamcorpus.iter_text(ONLY_TEXT[shape])) == "Yes"
    assert check(ONLY_TEXT[shape]).tool_calls == ()


@pytest.mark.parametrize(
    "chunks",
    [
        responses(step("refusal.done", refusal="No.")),
        responses(step("content_part.done", part=REFUSAL)),
        responses(step("output_item.done", item=message(REFUSAL))),
        responses(output=[message(REFUSAL)]),
        finishing(finish_reason="stop", message={"refusal": "No."}),
    ],
)
def test_a_refusal_is_found_in_a_snapshot(chunks):
    assert judged(chunks) == ("finish_reason=refusal", "surface")


@pytest.mark.parametrize("where", ["summary", "content"])
def test_thinking_is_found_once_in_a_snapshot(where):
    item = {"type": "reasoning", where: [{"text": "Hm"}, {"text": "m."}]}
    done, delta = step("output_item.done", item=item), step("reasoning_text.delta", delta="Hmm.")
    for steps, output in (([done], []), ([], [item]), ([done], [item]), ([delta, done], [item])):
        assert check(responses(*steps, output=output)).thinking == "Hmm."


@pytest.mark.parametrize("shape", BAD_ENDS)
def test_a_finish_reason_is_held_against_the_stream(shape):
    chunks, expected = BAD_ENDS[shape]
    assert judged(chunks) == expected


@pytest.mark.parametrize(
    ("item", "arguments"),
    [
        ({"type": "computer_call", "action": {"type": "wait"}}, '{"type":"wait"}'),
        ({"type": "computer_call", "actions": [{"type": "wait"}]}, '{"actions":[{"type":"wait"}]}'),
        ({"type": "local_shell_call", "action": {"command": ["ls"]}}, '{"command":["ls"]}'),
        ({"type": "shell_call", "action": {"commands": ["ls"]}}, '{"commands":["ls"]}'),
        ({"type": "apply_patch_call", "operation": {"path": "a"}}, '{"path":"a"}'),
        ({"type": "tool_search_call", "execution": "client", "arguments": {"q": 1}}, '{"q":1}'),
        ({"type": "tool_search_call", "execution": "server", "arguments": {"q": 1}}, None),
        ({"type": "shell_call", "action": {}, "environment": {"type": "container_reference"}}, None),
        ({"type": "mcp_call", "name": "book", "arguments": "{}"}, None),
        ({"type": "web_search_call", "action": {"query": "a"}}, None),
    ],
)
def test_only_the_calls_that_the_client_runs_are_listed(item, arguments):
    for steps in ([], [step("output_item.added", item=item), step("output_item.done", item=item)]):
        verdict = check(responses(*steps, output=[item]))
        assert (verdict.ok, verdict.tool_calls) == (True, (ToolCall(item["type"], arguments),) if arguments else ())


def test_a_custom_tools_input_need_not_be_json():
    item = {"type": "custom_tool_call", "name": "sh", "input": "ls -l"}
    deltas = [step("custom_tool_call_input.delta", delta=each) for each in ("ls", " -l")]
    steps = [step("output_item.added", item=item | {"input": ""}), *deltas, step("output_item.done", item=item)]
    in_chat = calling(fragment(id="t", custom={"name": "sh", "input": "ls"}), fragment(custom={"input": " -l"}))
    for verdict in (check(responses(*steps)), check(in_chat)):
        assert (verdict.ok, verdict.tool_calls) == (True, (ToolCall("sh", "ls -l"),))
    assert judged(responses(*steps[:2], steps[3])) == INCONSISTENT


def test_each_error_code_of_responses():
    from openai.types.responses import ResponseError

    for code in get_args(ResponseError.model_fields["code"].annotation):
        expected = RETRY if code in ("server_error", "rate_limit_exceeded", "vector_store_timeout") else FAIL
        assert judged(responses(end="failed", error={"code": code})) == expected, code
        assert judged([responses()[0], event({"type": "error", "code": code})]) == expected, code


def test_each_error_type_of_anthropic():
    from anthropic.types.shared import ErrorType

    passing = ("rate_limit_error", "timeout_error", "api_error", "overloaded_error", "conflict_error")
    for kind in get_args(ErrorType):
        assert judged(claude({"type": "error", "error": {"type": kind}})) == (RETRY if kind in passing else FAIL), kind


def test_each_exception_of_bedrock():
    import botocore.session

    model = botocore.session.Session().get_service_model("bedrock-runtime")
    for name in model.shape_for("ResponseStream").members.keys() - {"chunk"}:
        assert judged(converse((name, {"message": "m"}))) == (FAIL if name == "validationException" else RETRY), name
    statuses = {shape.name: shape.metadata["error"]["httpStatusCode"] for shape in model.error_shapes}
    for status in set(statuses.values()):
        assert (
            statuses[DEFAULT.dialects.named("bedrock-converse").http_error(status, "")[0]["x-amzn-errortype"]] == status
        )


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ({"code": "400", "type": "None"}, FAIL),
        ({"code": "503"}, RETRY),
        ({"type": "insufficient_quota"}, FAIL),
        ({"type": "invalid_request_error", "code": "rate_limit_exceeded"}, RETRY),
        ({"status": "FAILED_PRECONDITION"}, FAIL),
        ({"status": "RESOURCE_EXHAUSTED", "code": 429}, RETRY),
        ({"code": -32602}, FAIL),
        ({"code": -32603}, RETRY),
        ("out of memory", RETRY),
    ],
)
def test_an_error_in_the_stream_is_retried_only_if_it_can_pass(error, expected):
    assert judged([chunk(), event({"error": error})]) == expected


@pytest.mark.parametrize(
    ("status", "headers", "body", "action"),
    [
        (429, {}, b'{"error": {"code": "insufficient_quota", "message": "Why"}}', "fail"),
        (429, {}, b'{"error": {"type": "invalid_request_error", "message": "Why"}}', "retry"),
        (400, {}, b'[{\n"error": {"message": "Why"}}]', "fail"),
        (500, {"x-should-retry": "false"}, b'{"error": "Why"}', "fail"),
        (400, {"x-should-retry": "true"}, b'{"detail": "Why"}', "retry"),
        (424, {"x-amzn-errortype": "ModelStreamErrorException:urn"}, b'{"message": "Why"}', "retry"),
        (424, {"x-amzn-errortype": "ModelErrorException"}, b'{"message": "Why"}', "fail"),
        (501, {}, b"Why", "fail"),
        (502, {}, b"Why\n", "retry"),
    ],
)
def test_an_http_error_gives_its_message_and_action(status, headers, body, action):
    verdict = check_cassette(cassette([body], status=status, headers=headers), DEFAULT.dialects)
    assert (verdict.why, verdict.action) == (f"http_status={status}", action)
    assert verdict.detail.endswith(f"{status}: Why")


@pytest.mark.parametrize(
    ("dialect", "path", "kinds"),
    [
        ("openai-chat", "error.code", {401: "invalid_api_key", 429: "rate_limit_exceeded"}),
        ("anthropic", "error.type", {402: "billing_error", 422: "invalid_request_error", 504: "timeout_error"}),
        ("gemini-sse", "error.status", {400: "INVALID_ARGUMENT", 503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED"}),
    ],
)
def test_a_forged_error_has_the_providers_type(dialect, path, kinds):
    for status, kind in kinds.items():
        assert jsontext.pluck(DEFAULT.dialects.named(dialect).http_error(status, "")[1], path) == [kind]


@pytest.mark.parametrize(
    "name",
    [
        *(f"{each}/tool-call" for each in ("anthropic", "openai-responses")),
        *(f"{each}/text" for each in ("gemini-sse", "cohere-v2", "bedrock-converse")),
        "openai-chat/text-then-call",
    ],
)
def test_a_reply_that_did_not_stream_gives_its_answer(name):
    def answer(verdict):
        return verdict.text, [(call.name, json.loads(call.arguments)) for call in verdict.tool_calls]

    body = shipped(name).cassette.body
    reply = json.dumps(read_whole(body, DEFAULT.dialects).whole_reply(), indent=1).encode()
    for rules in ({}, {"dialect": name.partition("/")[0]}):
        verdict = check(reply, **rules)
        assert (verdict.why, verdict.action, answer(verdict)) == ("not_streamed", "surface", answer(check(body)))
        assert check(reply[:-1], **rules).why != "not_streamed"


def test_a_long_reply_that_did_not_stream_is_yielded_before_the_loop_raises():
    text, seen = "word " * 40_000, []
    reply = jsontext.dumps({"choices": [{"message": {"content": text}, "finish_reason": "length"}]})
    with pytest.raises(streamcorpus.IncompleteStream, match="finish_reason=length"):
        seen.extend(streamcorpus.iter_text(pieces(reply, 5000)))
    assert "".join(seen) == text


def test_too_many_choices_names_the_limit():
    assert "limit of 1,024 choices" in check([chunk(index=index) for index in range(1025)]).detail


_KEYS = "error code type message choices content output item part object status tool_calls function name".split()
_JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "400", "message", "response", "function_call", "output_text"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(_JSON)
def test_no_json_makes_a_check_raise(value):
    assert not check(jsontext.dumps(value)) and not check(jsontext.dumps(value), status=500)
    assert not check([chunk(), event({"error": value})])
    for chunks in (responses(output=[value]), claude(content=[value]), finishing(finish_reason="stop", message=value)):
        assert check(chunks) == check(pieces(b"".join(chunks), 7))
