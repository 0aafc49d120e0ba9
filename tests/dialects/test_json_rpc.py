"""MCP and A2A share an envelope with each other, and with protocols that we do not know."""

import pytest

from streamcorpus import check
from tests.streams import event


def rpc(*results):
    return check(
        [event({"jsonrpc": "2.0", **(each if "method" in each else {"id": 7, "result": each})}) for each in results]
    )


@pytest.mark.parametrize(
    "result",
    [{}, {"content": []}, {"tools": []}, {"protocolVersion": "1", "serverInfo": {}}, {"resultType": "complete"}],
)
def test_mcp_is_known_by_its_results(result):
    assert (rpc(result).dialect, rpc(result).ok) == ("mcp", True)


@pytest.mark.parametrize(
    "results", [["0x1"], [{"protocolVersion": 1}], [{"method": "session/update"}, {"stopReason": "max_tokens"}]]
)
def test_another_protocol_is_not_mcp(results):
    assert rpc(*results).why == "unknown_dialect"


def test_an_empty_result_does_not_pass_another_protocol():
    assert not rpc({"method": "session/update"}, {}).ok


@pytest.mark.parametrize("result", [{"resultType": "input_required"}, {"task": {"taskId": "t", "status": "working"}}])
def test_an_mcp_call_that_goes_on_elsewhere_is_paused(result):
    verdict = rpc(result)
    assert (verdict.dialect, verdict.finish_class, verdict.action) == ("mcp", "paused", "surface")


def test_a_wrong_request_is_not_retried():
    verdict = check([event({"jsonrpc": "2.0", "id": 7, "error": {"code": -32602, "message": "No such tool"}})])
    assert (verdict.why, verdict.action) == ("provider_error", "fail")


def status(state, text="", version=0):
    said = {"message": {"messageId": "m", "parts": [{"text": text}]}}
    if version:
        return {
            "statusUpdate": {
                "taskId": "t",
                "status": {"state": f"TASK_STATE_{state.upper().replace('-', '_')}", **said},
            }
        }
    return {"kind": "status-update", "taskId": "t", "status": {"state": state, **said}}


def artifact(text, append=False, name="a"):
    given = {"artifactId": name, "parts": [{"kind": "text", "text": text}]}
    return {"kind": "artifact-update", "taskId": "t", "artifact": given, "append": append}


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize(
    ("state", "why"),
    [
        ("completed", None),
        ("submitted", "no_sentinel"),
        ("failed", "provider_error"),
        ("canceled", "provider_error"),
        ("input-required", "finish_reason=input-required"),
        ("rejected", "finish_reason=refusal"),
    ],
)
def test_an_a2a_task_is_whole_only_when_it_has_completed(state, why, version):
    verdict = rpc(status(state, version=version))
    assert (verdict.dialect, verdict.why) == ("a2a", why)


def test_an_a2a_answer_is_its_artifacts_or_else_its_last_words():
    busy, done = status("working", "One moment"), status("completed", "Done")
    assert rpc(busy, artifact("Hi"), artifact(" you", append=True), done).text == "Hi you"
    assert rpc(artifact("Draft"), artifact("!", name="b"), artifact("Hi"), done).text == "Hi!"
    assert rpc(busy, done).text == "Done"
    alone = rpc({"kind": "message", "messageId": "m", "parts": [{"kind": "text", "text": "Hi"}]})
    assert (alone.ok, alone.text) == (True, "Hi")


def test_a2a_needs_no_envelope_over_rest():
    verdict = check([event(status("completed", "Hi", version=1))])
    assert (verdict.dialect, verdict.ok, verdict.text) == ("a2a", True, "Hi")
