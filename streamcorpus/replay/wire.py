"""A response as HTTP/1.1 bytes. Each recorded chunk is one HTTP chunk, so clients see the same pieces."""

import re
from collections.abc import Iterable
from http import HTTPStatus
from typing import NamedTuple

from streamcorpus import jsontext
from streamcorpus.model import WIRE_ENDINGS, Response, WireEnding

LAST_CHUNK = b"0\r\n\r\n"
NO_BODY = (204, 304)
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[^\t\x20-\x7e\x80-\xff]")
_OURS = ("connection", "content-length", "transfer-encoding")
# A recording that stops short must not replay as a whole one.
REPLAYED_AS: dict[str, WireEnding] = {ending: ending for ending in WIRE_ENDINGS}
REPLAYED_AS |= {"unknown": "clean", "client_left": "fin", "capped": "fin", "interrupted": "fin"}


class Wire(NamedTuple):
    head: bytes
    pieces: list[bytes]
    ending: WireEnding
    chunked: bool
    pulse: bytes
    times: list[float] | None
    data: bytes  # all of it, for one write


def head(status: int, headers: Iterable[tuple[str, str]]) -> bytes:
    """Recorded text stays inside its header, whatever it holds."""
    lines = [f"{name}: {_CONTROL.sub(' ', value)}" for name, value in headers if _TOKEN.fullmatch(name)]
    return "\r\n".join([f"HTTP/1.1 {status} {_PHRASES.get(status, 'Status')}", *lines, "", ""]).encode("latin-1")


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def encode(response: Response) -> Wire:
    ending = REPLAYED_AS[response.ending]
    headers = [(name, value) for name, value in response.headers.items() if name.lower() not in _OURS]
    chunked = ending not in ("close", "short") and response.status not in NO_BODY
    pieces = response.chunks
    if chunked:
        headers.append(("transfer-encoding", "chunked"))
        pieces = [b"%x\r\n%s\r\n" % (len(data), data) if data else b"" for data in pieces]
        if response.owed and pieces:
            pieces[-1] = b"%x\r\n%s" % (len(response.chunks[-1]) + response.owed, response.chunks[-1])
    elif ending == "short":
        headers.append(("content-length", str(sum(map(len, pieces)) + 64)))
    elif ending == "close":
        headers.append(("connection", "close"))
    start = head(response.status, headers)
    data = b"".join([start, *pieces, LAST_CHUNK if chunked and ending == "clean" else b""])
    return Wire(start, pieces, ending, chunked, response.pulse and chunk(response.pulse), response.times, data)


def refusal(status: int, message: str, body: object = None) -> Wire:
    """Our own error, which an SDK must not retry."""
    body = body or {"error": {"message": message, "type": "streamcorpus"}}
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return encode(Response(status, headers, [jsontext.dumps(body)], "clean"))
