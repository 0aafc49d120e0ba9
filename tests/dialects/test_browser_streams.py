"""Vercel's UI message stream and AG-UI."""

import pytest

from streamcorpus import check
from streamcorpus.core.model import ToolCall
from tests.streams import DONE, event

TEXT = [
    {"type": "text-start", "id": "0"},
    {"type": "text-delta", "id": "0", "delta": "Hi"},
    {"type": "text-end", "id": "0"},
]
START, FINISH = {"type": "start"}, {"type": "finish"}
UI_CALL = [
    {"type": "tool-input-start", "toolCallId": "k", "toolName": "f"},
    {"type": "tool-input-delta", "toolCallId": "k", "inputTextDelta": '{"a": 1}'},
    {"type": "tool-input-available", "toolCallId": "k", "toolName": "f", "input": {"a": 1}},
]


def ui(*payloads):
    return check([*map(event, (START, *payloads)), DONE])


@pytest.mark.parametrize(
    ("payloads", "why"),
    [
        ([*TEXT, {"type": "data-weather", "data": 1}, FINISH], None),
        (TEXT, "finish_reason=None"),
        ([*TEXT, FINISH | {"finishReason": "length"}], "finish_reason=length"),
        ([*TEXT, FINISH | {"finishReason": "length"}, START, FINISH], "finish_reason=length"),
        ([*TEXT, FINISH | {"finishReason": "other"}, FINISH], "finish_reason=other"),
        ([*TEXT, FINISH, START], "finish_reason=None"),
        ([*TEXT, {"type": "error", "errorText": "No."}, FINISH], "provider_error"),
        ([*TEXT, {"type": "abort"}], "provider_error"),
        ([*TEXT[1:], FINISH], "inconsistent"),
        ([*TEXT[:2], FINISH], "inconsistent"),
        ([*TEXT, {"type": "token"}, FINISH], "unparsable_chunk"),
    ],
)
def test_only_a_natural_finish_ends_a_ui_message(payloads, why):
    verdict = ui(*payloads)
    assert (verdict.dialect, verdict.why, verdict.text) == ("vercel-ai-ui", why, "Hi")


def test_a_ui_message_has_only_the_calls_that_the_browser_must_run():
    assert ui(*UI_CALL, FINISH).tool_calls == (ToolCall("f", '{"a": 1}'),)
    assert ui(UI_CALL[2], FINISH).tool_calls == (ToolCall("f", '{"a":1}'),)
    assert ui(UI_CALL[2] | {"providerExecuted": True}, FINISH).tool_calls == ()
    assert ui(*UI_CALL, {"type": "tool-output-available", "toolCallId": "k", "output": 1}, FINISH).tool_calls == ()
    assert ui(*UI_CALL[:2], FINISH).why == "inconsistent"


def test_a_home_made_protocol_with_start_and_finish_is_not_vercels():
    assert ui({"type": "text-delta", "text": "Hi"}, FINISH).why == "unknown_dialect"


BEGUN = {"type": "RUN_STARTED", "threadId": "t", "runId": "r"}
OVER = BEGUN | {"type": "RUN_FINISHED"}


def message(step, **members):
    return {"type": f"TEXT_MESSAGE_{step}", "messageId": "m", **members}


SAID = [message("START"), message("CONTENT", delta="Hi"), message("END")]


@pytest.mark.parametrize(
    ("payloads", "why"),
    [
        ([BEGUN, *SAID, OVER], None),
        ([BEGUN, message("CHUNK", delta="H"), {"type": "TEXT_MESSAGE_CHUNK", "delta": "i"}, OVER], None),
        ([BEGUN, message("CHUNK", delta="Hello?", role="user", messageId="u"), *SAID, OVER], None),
        ([BEGUN, {"type": "MESSAGES_SNAPSHOT", "messages": [{"role": "assistant", "content": "Hi"}]}, OVER], None),
        ([BEGUN, OVER, BEGUN, *SAID, OVER], None),
        ([BEGUN, OVER, BEGUN, *SAID], "no_sentinel"),
        ([BEGUN, *SAID, {"type": "RUN_ERROR", "message": "No."}], "provider_error"),
        ([BEGUN, *SAID, OVER | {"outcome": {"type": "interrupt"}}], "finish_reason=interrupt"),
        ([BEGUN, *SAID[:2], OVER], "inconsistent"),
        ([BEGUN, SAID[1], OVER], "inconsistent"),
        ([BEGUN, BEGUN, *SAID, OVER], "inconsistent"),
        ([BEGUN, OVER, *SAID], "inconsistent"),
        ([BEGUN, {"type": "STEP_STARTED", "stepName": "s"}, *SAID, OVER], "inconsistent"),
    ],
)
def test_an_ag_ui_run_must_finish_with_nothing_open(payloads, why):
    verdict = check(map(event, payloads))
    assert (verdict.dialect, verdict.why, verdict.text) == ("ag-ui", why, "Hi")


def test_an_ag_ui_call_that_has_its_result_is_not_the_browsers_to_run():
    call = {"type": "TOOL_CALL_CHUNK", "toolCallId": "k", "toolCallName": "f", "delta": "{}"}
    assert check(map(event, [BEGUN, call, OVER])).tool_calls == (ToolCall("f", "{}"),)
    assert check(map(event, [BEGUN, call, {"type": "TOOL_CALL_RESULT", "toolCallId": "k"}, OVER])).tool_calls == ()
