"""Raw captures: a body as `curl -N` prints it, with or without the heads that `-i` adds."""

import re
from io import BytesIO

from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Cassette, Request
from streamcorpus.dialects.reader import recognise
from streamcorpus.dialects.registry import Dialects
from streamcorpus.framing import FRAMINGS, EventStream
from streamcorpus.framing.base import DAMAGED
from streamcorpus.interop.exchange import imported

SUFFIXES = tuple(framing.suffix for framing in FRAMINGS.values())
_START = rb"(?:\xef\xbb\xbf)?\s*+"
_STATUS_LINE = re.compile(_START + rb"HTTP/[\d.]+ ([1-9]\d\d)[^\n]*\n")
_SSE_START = re.compile(_START + rb"(?:data|event|id|retry|error|):")
_DATA_LINE = re.compile(rb"(?:^|[\r\n\xbf]) ?data: ?\S")


def looks_raw(data: bytes) -> bool:
    start = data[: 1 << 16]
    if start[:1] == b"\0":
        events = EventStream().feed(start)
        return events[0][0] != DAMAGED if events else len(start) >= 12
    return bool(_STATUS_LINE.match(start) or (_SSE_START.match(start) and _DATA_LINE.search(start)))


def is_known_stream(data: bytes, dialects: Dialects) -> bool:
    return recognise(data, dialects) is not None


def capture(data: bytes) -> Cassette:
    status, headers, at = 200, {}, 0
    while line := _STATUS_LINE.match(data, at):  # a proxy's or an interim head may come first
        from http.client import HTTPException, parse_headers

        rest = BytesIO(data)
        rest.seek(line.end())
        try:
            status, headers, at = int(line[1]), dict(parse_headers(rest)), rest.tell()
        except HTTPException as error:
            raise StreamcorpusError(f"its HTTP head cannot be read: {error}") from None
    return imported(Request(), status, headers, data[at:])
