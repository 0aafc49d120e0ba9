"""A response as HTTP/1.1 bytes. Each recorded chunk is one HTTP chunk, so clients see the same pieces."""

import re
from collections.abc import Iterable
from io import BytesIO
from itertools import accumulate, chain, islice
from typing import NamedTuple

from streamcorpus.core import jsontext
from streamcorpus.core.model import WIRE_ENDINGS, Response, WireEnding
from streamcorpus.core.statuses import PHRASES

LAST_CHUNK = b"0\r\n\r\n"
NO_BODY = (204, 304)
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[^\t\x20-\x7e\x80-\xff]")
_OURS = ("connection", "content-length", "transfer-encoding")
# A recording that stops short must not replay as a whole one.
REPLAYED_AS: dict[str, WireEnding] = {ending: ending for ending in WIRE_ENDINGS}
REPLAYED_AS |= {"unknown": "clean", "client_left": "fin", "capped": "fin", "interrupted": "fin"}


class Wire(NamedTuple):
    data: bytes  # all of it, for one write
    ends: list[int]  # in `data`: of the head, then of each chunk
    ending: WireEnding
    pulse: bytes
    response: Response


def head(status: int, headers: Iterable[tuple[str, str]]) -> bytes:
    """Recorded text stays inside its header, whatever it holds."""
    lines = [f"{name}: {_CONTROL.sub(' ', value)}" for name, value in headers if _TOKEN.fullmatch(name)]
    return "\r\n".join([f"HTTP/1.1 {status} {PHRASES.get(status, 'Status')}", *lines, "", ""]).encode("latin-1")


def end_to_end(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Without those that are about one connection: the usual ones, and any that `Connection` names."""
    pairs = list(headers)
    named = {word.strip().lower() for name, value in pairs if name == "connection" for word in value.split(",")}
    dropped = (named - {"content-length", "transfer-encoding"}) | {"connection", "keep-alive", "upgrade"}
    return [(name, value) for name, value in pairs if name not in dropped]


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def encode(response: Response, may_chunk: bool = True, head_only: bool = False) -> Wire:
    """HTTP/1.0 has no chunks, so there a message that ends well and one that breaks off both end by closing."""
    ending = REPLAYED_AS[response.ending]
    headers = [(name, value) for name, value in response.headers.items() if name.lower() not in _OURS]
    bodiless = head_only or response.status in NO_BODY
    chunked = may_chunk and not bodiless and ending not in ("close", "short")
    chunks = [] if bodiless else response.chunks
    pieces: Iterable[bytes] = chunks
    if bodiless:
        ending = "clean"
    elif chunked:
        headers.append(("transfer-encoding", "chunked"))
        pieces = (chunk(data) if data else b"" for data in chunks)
        if response.owed and chunks:
            unfinished = b"%x\r\n%s" % (len(chunks[-1]) + response.owed, chunks[-1])
            pieces = chain(islice(pieces, len(chunks) - 1), [unfinished])
    elif ending == "short":
        headers.append(("content-length", str(sum(map(len, chunks)) + 64)))
    else:
        ending = "close" if ending == "clean" else ending
        headers.append(("connection", "close"))
    sent = BytesIO()
    ends = list(accumulate(map(sent.write, chain([head(response.status, headers)], pieces))))
    if chunked and ending == "clean":
        sent.write(LAST_CHUNK)
    pulse = chunk(response.pulse) if chunked and response.pulse else response.pulse
    return Wire(sent.getvalue(), ends, ending, pulse, response)


def refusal(status: int, message: str, body: object = None) -> Wire:
    """Our own error, which an SDK must not retry."""
    body = body or {"error": {"message": message, "type": "streamcorpus"}}
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return encode(Response(status, headers, [jsontext.dumps(body)], "clean"))
