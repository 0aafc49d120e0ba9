"""The lines of a cassette: a header, the response head, one line per chunk, and an end record.

The end record is required. Without it a dead recorder would look like a dead provider.
"""

import re
from hashlib import sha256
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from streamcorpus.core import jsontext, limits
from streamcorpus.core.errors import NotARecording, StreamcorpusError
from streamcorpus.core.model import Cassette, Ending, Meta, Request, Response
from streamcorpus.framing.base import BOM

VERSION = 1
_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"format"\s*:\s*"streamcorpus"\s*,\s*"version"\s*:\s*(\d{1,9})')
_FIRST_KEY = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:format|version|meta|request)"\s*:')
_FORMAT = re.compile(rb'"format"\s*:\s*"streamcorpus"')
_SEPARATORS = {"\x85".encode(): rb"\u0085", "\u2028".encode(): rb"\u2028", "\u2029".encode(): rb"\u2029"}


class _Bytes(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    t: float | None = None
    text: str | None = None
    base64: bytes = b""

    @classmethod
    def of(cls, data: bytes, time: float | None = None) -> "_Bytes":
        try:
            return cls(time, text=data.decode())
        except UnicodeDecodeError:
            return cls(time, base64=data)

    @property
    def data(self) -> bytes:
        return self.base64 if self.text is None else self.text.encode()


class _Request(Struct):
    method: str
    url: str
    headers: dict[str, str]
    body: _Bytes


class _Header(Struct):
    format: str
    version: int
    meta: Meta
    request: _Request


class _Head(Struct, omit_defaults=True):
    status: int
    headers: dict[str, str]
    coding: str | None = None
    owed: int = 0
    pulse: bytes = b""


class _End(Struct, omit_defaults=True):
    ending: Ending
    bytes: int
    sha256: str
    redacted: tuple[str, ...]
    crc32: int | None = None


_encoder = msgspec.json.Encoder()
_chunks = msgspec.json.Decoder(_Bytes)
_decoders = {kind: msgspec.json.Decoder(kind) for kind in (_Header, _Head, _End)}


def header_line(meta: Meta, request: Request) -> bytes:
    stored = _Request(request.method, request.url, request.headers, _Bytes.of(request.body))
    return jsontext.line(_Header("streamcorpus", VERSION, meta, stored))


def head_line(response: Response) -> bytes:
    return jsontext.line(_Head(response.status, response.headers, response.coding, response.owed, response.pulse))


def chunk_lines(chunks: list[bytes], times: list[float] | None) -> bytes:
    lines = _encoder.encode_lines(map(_Bytes.of, chunks, times) if times else map(_Bytes.of, chunks))
    if not lines.isascii():
        for separator, escape in _SEPARATORS.items():  # or a line reader would have the bug under test
            lines = lines.replace(separator, escape)
    return lines


def _checksum(cassette: Cassette) -> int:
    """Covers what the body's digest does not. A plain file has no zstd checksum to do that."""
    response = cassette.response
    rest = [response.times or None, list(map(len, response.chunks)), response.ending, cassette.redacted]
    return crc32(header_line(cassette.meta, cassette.request) + head_line(response) + _encoder.encode(rest))


def encode(cassette: Cassette, checksum: bool) -> bytes:
    response = cassette.response
    end = _End(response.ending, sum(map(len, response.chunks)), sha256(response.body).hexdigest(), cassette.redacted)
    end.crc32 = _checksum(cassette) if checksum else None
    start = header_line(cassette.meta, cassette.request) + head_line(response)
    return b"".join([start, chunk_lines(response.chunks, response.times), jsontext.line(end)])


def is_cassette(data: bytes) -> bool:
    return bool(_FIRST_KEY.match(data) and _FORMAT.search(data))


def _as_written(data: bytes) -> tuple[object, bytes]:
    """The version and lines of a cassette that a tool such as `jq -S` has sorted or indented."""
    try:
        records = msgspec.json.Decoder(dict[str, Any]).decode_lines(data.removeprefix(BOM))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StreamcorpusError(f"its JSON is damaged ({error}); restore the file or record again") from None
    records[-1].pop("crc32", None)  # it depends on the order of the headers; the body's digest still holds
    return records[0].get("version"), _encoder.encode_lines(records)


def decode(data: bytes, unsealed: bool = False) -> Cassette:
    """Read the lines of a cassette. An `unsealed` one has no end record and may stop anywhere."""
    if not is_cassette(data):
        raise NotARecording("not a cassette: it does not start with a cassette's header")
    if len(data) > limits.PIECES and data.count(b"\n") > limits.PIECES + 3:
        raise StreamcorpusError(f"more than the limit of {limits.PIECES:,} chunks")
    opening = _OPENING.match(data)
    version: object
    if opening and b"\n" not in opening[0].removeprefix(BOM).lstrip():
        version = int(opening[1])
    else:
        version, data = _as_written(data)
    if version != VERSION:
        raise StreamcorpusError(
            f"cassette format version {version} is not one that this streamcorpus reads (up to {VERSION});"
            " upgrade streamcorpus"
        )
    first, second, middle, last = _divide(data, unsealed)
    end = None if unsealed else _line(last, _End, "it is torn: the end record is missing or cut short")
    header: _Header = _line(first, _Header, "its header is damaged")
    head: _Head = _line(second, _Head, "its response head is damaged")
    try:
        stored = _chunks.decode_lines(middle)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StreamcorpusError(f"a chunk line is damaged ({error}); restore the file or record again") from None
    chunks = [each.base64 if each.text is None else each.text.encode() for each in stored]
    times = [each.t or 0.0 for each in stored] if stored and stored[0].t is not None else None
    ending: Ending = end.ending if end else "interrupted"
    cassette = Cassette(
        header.meta,
        Request(header.request.method, header.request.url, header.request.headers, header.request.body.data),
        Response(head.status, head.headers, chunks, ending, times, head.coding, head.owed, head.pulse),
        end.redacted if end else (),
    )
    if end:
        _verify(cassette, end)
    return cassette


def _divide(data: bytes, unsealed: bool) -> tuple[memoryview, ...]:
    """The header, the head, all chunk lines, and the last line, with nothing copied."""
    start = data.find(b"{")
    second = data.find(b"\n", start) + 1 or len(data)
    chunks = data.find(b"\n", data.find(b"{", second)) + 1 or len(data)
    last = max(data.rfind(b"\n", 0, len(data) if unsealed else data.rfind(b"}")) + 1, chunks)
    view = memoryview(data)
    return view[start:second], view[second:chunks], view[chunks:last], view[last:]


def _line(data: memoryview, kind: Any, complaint: str) -> Any:
    try:
        try:
            return _decoders[kind].decode(data)
        except msgspec.DecodeError:
            return msgspec.convert(jsontext.loads(bytes(data)), kind)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise StreamcorpusError(f"{complaint}; restore the file or record again") from None


def _verify(cassette: Cassette, end: _End) -> None:
    body = cassette.body
    if len(body) != end.bytes or sha256(body).hexdigest() != end.sha256:
        raise StreamcorpusError("the body does not match its digest; restore the file or record again")
    if end.crc32 is not None and end.crc32 != _checksum(cassette):
        raise StreamcorpusError(
            "the metadata does not match its checksum; if you edited it, delete `crc32` from the last line"
        )
