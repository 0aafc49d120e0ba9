import botocore.eventstream
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus.core import jsontext
from streamcorpus.framing import EventStream, JsonArray, Ndjson, Sse
from streamcorpus.framing.base import BARE, BOM, DAMAGED, END
from tests.streams import pieces

CASES = [
    (Sse, b"data: a\n\ndata:b\r\n\r\ndata:  c\r\r", [("", b"a"), ("", b"b"), ("", b" c")]),
    (Sse, BOM + b"data: a\n\n" + BOM + b"data: b\n\n", [("", b"a")]),
    (Sse, b": hi\nevent: e\nid: 1\ndata: a\ndata\ndata: b\n\ndata: c\n\n", [("e", b"a\n\nb"), ("", b"c")]),
    (Sse, b"event: lost\n\nretry: 1\n\n\n<html>\ndata: a\n\n", [("", b"a")]),
    (Sse, "data: a\u2028b\x85c\n\n".encode(), [("", "a\u2028b\x85c".encode())]),
    (Sse, b"data: a\n\ndata: b\n", [("", b"a")]),
    (Sse, b'error: no\n\n{\n "error": 1\n}\n\n', [("error", b"no"), (BARE, b'{\n "error": 1\n}')]),
    (Ndjson, b'{"a":1}\r\n\n{"b":2}\n{"c"', [("", b'{"a":1}'), ("", b'{"b":2}')]),
    (
        JsonArray,
        b' [{"a":"]}\\"\\\\"},\r\n{"b":[{}]}\n]',
        [("", b'{"a":"]}\\"\\\\"}'), ("", b'{"b":[{}]}'), (END, b"]")],
    ),
    (JsonArray, b'[{"a":1},{"b"', [("", b'{"a":1}')]),
]
objects = st.dictionaries(st.text(max_size=5), st.text() | st.lists(st.integers(), max_size=2), max_size=3)


def read(framing, chunks):
    reader = framing()
    return [event for chunk in chunks for event in reader.feed(chunk)]


@pytest.mark.parametrize(("framing", "body", "events"), CASES)
def test_whole_and_byte_by_byte(framing, body, events):
    assert read(framing, [body]) == read(framing, pieces(body, 1)) == events
    assert b"".join(raw for raw, _ in framing.split(body)) == body


@pytest.mark.parametrize("framing", [Sse, Ndjson, JsonArray, EventStream])
@given(st.lists(objects, min_size=1, max_size=5), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 40))
def test_what_is_encoded_is_read_back(framing, payloads, newline, size):
    events = [("chunk" if framing is EventStream else "", jsontext.dumps(payload)) for payload in payloads]
    frames = framing.join([framing.encode(event, newline) for event in events])
    assert read(framing, pieces(b"".join(frames), size)) == events
    assert [raw for raw, _ in framing.split(b"".join(frames))] == frames


def test_a_last_event_counts_without_its_terminator_only_if_it_is_whole():
    for body, events in {
        b'data: {"a":1}': [("", b'{"a":1}')],
        b"data: [DONE]\n": [("", b"[DONE]")],
        b'data: {"a': [],
    }.items():
        reader = Sse()
        assert (reader.feed(body), reader.flush()) == ([], events)


def test_botocore_reads_our_binary_frames():
    buffer = botocore.eventstream.EventStreamBuffer()
    buffer.add_data(EventStream.encode(("messageStop", b"{}")) + EventStream.encode(("throttlingException", b"[]")))
    first, second = buffer
    assert (first.headers[":event-type"], first.payload) == ("messageStop", b"{}")
    assert second.headers[":message-type"] == "exception"


def test_every_flipped_bit_of_a_binary_frame_is_noticed():
    frame = EventStream.encode(("messageStop", b'{"stopReason":"end_turn"}'))
    for at in range(len(frame)):
        damaged = frame[:at] + bytes([frame[at] ^ 4]) + frame[at + 1 :]
        assert [name for name, _ in read(EventStream, [damaged])] == [DAMAGED]


def test_a_crlf_that_two_chunks_share_is_one_line_break():
    body = b"event: a\r\ndata: 1\r\ndata: 2\r\n\r\n"
    for at in range(len(body)):
        reader = Sse()
        assert reader.feed(body[:at]) + reader.feed(body[at:]) == [("a", b"1\n2")]
