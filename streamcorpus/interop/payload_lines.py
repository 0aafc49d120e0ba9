"""One payload per line, as in the `.chunks.txt` fixtures of Vercel's AI SDK.

The framing and the sentinel were never recorded. They are rebuilt as the dialect has them, and the cassette says so.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from streamcorpus.core import jsontext, limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Cassette, Request
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.reader import Unknown, recognise
from streamcorpus.dialects.registry import Dialects
from streamcorpus.framing import EventStream, Ndjson, Sse
from streamcorpus.framing.base import BOM, DONE, Event
from streamcorpus.interop.exchange import Entry, imported

SUFFIX = ".chunks.txt"
_NOTE = "rebuilt from one payload per line: its framing and sentinel were not recorded"
_LINES_TO_RECOGNISE = 16


def exchanges(data: bytes, dialects: Dialects) -> list[Entry]:
    lines = [line for line in map(bytes.strip, data.removeprefix(BOM).splitlines()) if line]
    if not lines or not jsontext.as_object(lines[0]):
        raise StreamcorpusError("its first line is not a JSON object; this format has one payload on each line")
    if len(lines) > limits.PIECES:
        raise StreamcorpusError(f"more than the limit of {limits.PIECES:,} events")
    dialect = _dialect_of(lines[:_LINES_TO_RECOGNISE], dialects)
    if dialect.framing is EventStream:
        events = list(map(_unwrapped, lines))
    else:  # an API that names its errors names all its events
        error = dialect().error_event()
        events = [(_name(line) if error and error[0] else "", line) for line in lines]
    return [_cassette(dialect, stream) for stream in _streams(dialect, events)]


def _dialect_of(lines: list[bytes], dialects: Dialects) -> type[Dialect]:
    plain = [("", line) for line in lines]
    for framing, events in ((Sse, plain), (Ndjson, plain), (EventStream, list(map(_unwrapped, lines)))):
        if dialect := recognise(b"".join(map(framing.encode, events)), dialects):
            return dialect
    return Unknown


def _name(line: bytes) -> str:
    payload = jsontext.as_object(line)
    name = payload.get("event_type") or payload.get("type")
    return name if isinstance(name, str) and name.isprintable() else ""


def _unwrapped(line: bytes) -> Event:
    """Bedrock's event is the one member of the line."""
    payload = jsontext.as_object(line)
    name = next(iter(payload), "")
    if len(payload) == 1 and name.isascii() and name.isalpha() and len(name) < 100:
        return name, jsontext.dumps(payload[name])
    return "chunk", line


def _streams(dialect: type[Dialect], events: list[Event]) -> Iterator[list[Event]]:
    """A file may hold each turn of a conversation. Only a stream that has its finish reason is given a sentinel."""
    state, start = dialect(), 0
    for index, event in enumerate(events):
        if state.terminal and dialect.announces_start:
            (following := dialect()).read([event])
            if following.started:
                yield events[start:index]
                state, start = dialect(), index
        state.read([event])
    lacks_sentinel = state.finished and not state.terminal
    state.read([("", DONE)])
    yield events[start:] + [("", DONE)] * (lacks_sentinel and state.terminal)


def _cassette(dialect: type[Dialect], events: list[Event]) -> Cassette:
    body = b"".join(map(dialect.framing.encode, events))
    cassette = imported(Request(), 200, {"content-type": dialect.framing.content_type}, body)
    return replace(cassette, meta=replace(cassette.meta, rebuilt=True, note=_NOTE))
