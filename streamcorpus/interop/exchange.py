"""One imported exchange from loosely typed parts. Timing and ending stay unknown."""

from base64 import b64decode
from typing import Any, NamedTuple

from streamcorpus.cassette.file import ZSTD_MAGIC, unzstd
from streamcorpus.core import jsontext, limits
from streamcorpus.core.model import Cassette, Meta, Request, Response
from streamcorpus.framing.coding import GZIP_MAGIC, check_size, inflate

LFS_POINTER = b"version https://git-lfs."


class Unreadable(NamedTuple):
    """An exchange that a file lists and does not hold. The file's other exchanges are still read."""

    cause: str


Entry = Cassette | Unreadable | None  # None is one that is not HTTP, or has no response


def imported(request: Request, status: Any, headers: Any, body: bytes) -> Cassette:
    fields = header_fields(headers)
    coding = fields.pop("content-encoding", "").lower() or None
    body = _decoded(body, coding)
    if not 100 <= int(status) <= 999:
        raise ValueError(f"status {status}")
    response = Response(int(status), fields, [body] if body else [], coding=coding)
    return Cassette(Meta("imported"), request, response)


def request_of(method: Any, url: Any, headers: Any, body: bytes) -> Request:
    fields = header_fields(headers)
    body = _decoded(body, fields.pop("content-encoding", None))
    return Request(_text(method or "GET").upper(), _text(url or ""), fields, body)


def header_fields(headers: Any) -> dict[str, str]:
    """From a mapping of strings or lists, HAR's list of pairs, or Node's flat list."""
    if isinstance(headers, dict):
        pairs = list(headers.items())
    elif headers and isinstance(headers[0], dict):
        pairs = [(each["name"], each.get("value")) for each in headers]
    else:
        pairs = list(zip((headers or [])[::2], (headers or [])[1::2], strict=False))
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(_text(name).lower(), []).extend(map(_text, value if isinstance(value, list) else [value]))
    return {name: ", ".join(each) for name, each in values.items()}


def body_bytes(body: Any) -> bytes:
    """A body that was stored as bytes, as text, or as the JSON that it parsed to."""
    if body is None or isinstance(body, bytes):
        return body or b""
    return body.encode(errors="surrogatepass") if isinstance(body, str) else jsontext.dumps(body)


def vcr_body(body: Any) -> bytes:
    """The `body` of the VCR family, which is a mapping with `string` or the value itself."""
    if not isinstance(body, dict):
        return body_bytes(body)
    if "base64_string" in body:
        return b64decode(body["base64_string"])
    if "string" in body or body.keys() <= {"encoding"}:
        return body_bytes(body.get("string"))
    return body_bytes(body)


def _text(value: Any) -> str:
    return body_bytes(value).decode(errors="replace")


def _decoded(body: bytes, coding: str | None) -> bytes:
    """The header often stays on a body that was decoded already, so the bytes decide."""
    if coding and body.startswith(ZSTD_MAGIC):
        return unzstd(body)
    if coding and body.startswith(GZIP_MAGIC):
        return inflate(body)[0]
    if coding == "deflate":
        data, whole = inflate(body, coding)
        return data if whole else inflate(body)[0] or body  # text that was decoded already can pass for raw deflate
    if coding == "br":
        import brotli

        decoder = brotli.Decompressor()
        try:
            data = decoder.process(body, output_buffer_limit=limits.FILE_BYTES + 1)
        except brotli.error:
            return body
        check_size(len(data))
        return data if decoder.is_finished() else body
    return body
