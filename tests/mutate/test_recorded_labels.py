"""The label of a recording as it stands, and of deltas that were dropped, doubled or swapped."""

import pytest

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core.model import Exchange
from streamcorpus.mutate.stream import Stream
from streamcorpus.redaction.redactor import redacted
from tests.streams import DONE, QUESTION, cassette, chat, chunk, event, shipped

WHOLE = chat()
HALF_A_CALL = chunk({"tool_calls": [{"index": 0, "id": "1", "function": {"name": "f", "arguments": '{"a":'}}]})
RESPONSES = shipped("openai-responses/text").cassette.body.split(b"\n\n")
LOST_A_DELTA = [b"\n\n".join(RESPONSES[:6] + RESPONSES[7:])]
FOR_JSON = QUESTION | {"response_format": {"type": "json_object"}}


def stream(recording, strict=False):
    return Stream(redacted(Exchange("", 0, "s", recording), DEFAULT), DEFAULT, strict=strict)


@pytest.mark.parametrize(
    ("recording", "expect", "if_strict", "needs"),
    [
        (cassette(WHOLE), "accept", "accept", None),
        (cassette(WHOLE, status=299), "accept", "accept", None),
        (cassette(WHOLE, status=300), "reject", "reject", "http"),
        (cassette(WHOLE, "rst"), "either", "either", None),
        (cassette(WHOLE, "hold"), "either", "either", "timeout"),
        (cassette([*WHOLE[:2], event({"error": {"message": "no"}}), *WHOLE[2:]]), "reject", "reject", None),
        (cassette(chat(finish="error")), "reject", "reject", None),
        (cassette([*WHOLE[:2], b"data: {\n\n", *WHOLE[2:]]), "undetectable", "reject", None),
        (cassette(WHOLE[:-2]), "reject", "reject", None),
        (cassette(WHOLE[:-2], "hold"), "reject", "reject", "timeout"),
        (cassette(WHOLE[:-1]), "either", "reject", None),
        (cassette(WHOLE[:-1], "hold"), "either", "reject", "timeout"),
        (cassette(chat(finish="content_filter")), "either", "either", None),
        (cassette(chat(finish="content_filter"), "hold"), "either", "either", "timeout"),
        (cassette([HALF_A_CALL, chunk(finish="tool_calls"), DONE]), "reject", "reject", "tool_args"),
        (cassette(LOST_A_DELTA, url="http://provider.test/v1/responses"), "undetectable", "reject", None),
    ],
    ids=range(16),
)
def test_a_recording_as_it_stands(recording, expect, if_strict, needs):
    usual, strict = (stream(recording, each).whole.expectation for each in (False, True))
    assert (usual.expect, strict.expect, usual.needs, usual.capped) == (expect, if_strict, needs, False)


def test_a_capped_recording_is_marked_so():
    label = stream(cassette(chat(finish="length"))).whole.expectation
    assert (label.expect, label.capped) == ("reject", True)


def reordered(recording, places, strict=False):
    """The first two deltas, replaced by those at these places among them."""
    source = stream(recording, strict).source
    deltas = [frame for frame in source.frames if frame.role == "delta"][:2]
    return source.expect.reordered(deltas[0].index, deltas[1].index + 1, [deltas[at] for at in places]).expect


def test_moved_deltas_count_only_where_a_client_could_tell():
    assert reordered(cassette(chat(["a", "a", "b"])), [1, 0]) == "accept"
    assert reordered(cassette(chat(["a", "b", "c"])), [1, 0], strict=True) == "undetectable"
    json_answer = cassette(chat(["[", "1", "]"]), body=FOR_JSON)
    assert [reordered(json_answer, places) for places in ([1, 0], [0], [0, 1, 1])] == ["reject", *["undetectable"] * 2]
    numbered = shipped("openai-responses/text").cassette
    assert [reordered(numbered, [1, 0], strict) for strict in (False, True)] == ["undetectable", "reject"]
    assert reordered(numbered, [0, 1]) == "either"
