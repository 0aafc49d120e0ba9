"""Faults in the HTTP message around the stream. A validator that is handed chunks cannot see most of them."""

import zlib
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from streamcorpus.core import jsontext
from streamcorpus.core.model import Expectation, Response
from streamcorpus.dialects.base import Dialect
from streamcorpus.framing.coding import inflate
from streamcorpus.mutate.conditions import is_sse
from streamcorpus.mutate.labels import lenient
from streamcorpus.mutate.mutators.cuts import DEMAND_FINISH
from streamcorpus.mutate.mutators.provider_errors import instead
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator

# The headers in milliseconds keep an SDK's own retries short.
_RETRY_SOON = {"retry-after-ms": "1", "x-amz-retry-after": "1"}


def error_response(dialect: type[Dialect], status: int, message: str) -> Response:
    headers, body = dialect.http_error(status, message)
    headers = {"content-type": "application/json", **headers, **_RETRY_SOON}
    return Response(status, headers | ({"retry-after": "1"} if status == 429 else {}), [jsontext.dumps(body)])


@mutator("http-error", expects="`reject`", fix="Check the status before reading the body as a stream.", patience=30)
def http_error(source: Source) -> Iterator[Damage]:
    """Answers with 429 and Retry-After, 500 or 529, in the provider's own error shape."""
    expectation = source.expect.reject("the request fails before the stream", needs="http")
    for status, message in {429: "Too many requests.", 500: "Internal error.", 529: "Overloaded."}.items():
        build = partial(error_response, source.dialect, status, message)
        yield Damage(f"status-{status}", expectation, build, endings=("clean",))


@mutator(
    "non-stream-json",
    only_if=is_sse,
    expects="`either`",
    fix="Read the whole reply as the answer, or reject it. No events must never mean an empty success.",
)
def non_stream_json(source: Source) -> Iterator[Damage]:
    """Answers with the equivalent JSON reply instead of a stream, or labels the stream wrongly."""
    if reply := source.outline.answer.whole_reply():
        expectation = source.expect.either("the answer is whole, and is not a stream")
        yield Damage("whole-reply", expectation, instead(source, jsontext.dumps(reply), "application/json"))
    mislabelled = source.expect.either("the stream is whole, and not labelled as one", needs="http")
    others = {name: value for name, value in source.headers.items() if name != "content-type"}
    for site, headers in {"labelled-json": others | {"content-type": "application/json"}, "unlabelled": others}.items():
        yield Damage(site, mislabelled, partial(Response, 200, headers, source.outline.raws))


def _compressed(raws: list[bytes]) -> list[bytes]:
    """One gzip member, flushed after each frame. The last chunk ends the member."""
    member = zlib.compressobj(wbits=31)
    return [*(member.compress(raw) + member.flush(zlib.Z_SYNC_FLUSH) for raw in raws), member.flush()]


def _gzipped(source: Source, chunks: list[bytes], kept: int | None = None, inside: int = 0) -> Response:
    partial_chunk = [chunks[kept][:inside]] if kept is not None and inside else []
    return Response(200, source.headers | {"content-encoding": "gzip"}, chunks[:kept] + partial_chunk)


@mutator(
    "gzip-valid",
    expects="`accept`; `either` with several members",
    fix="Decode the content coding as the bytes arrive, or do not offer it.",
)
def gzip_valid(source: Source) -> Iterator[Damage]:
    """Compresses the body with gzip, as one member that is flushed after each event or as one per event."""
    legal = source.expect.accept("the stream is whole, and compressed", needs="http")
    yield Damage("one-member", legal, lambda: _gzipped(source, _compressed(source.outline.raws)))
    yield Damage(
        "many-members",
        lenient(legal, "HTTP clients differ on several gzip members"),
        lambda: _gzipped(source, [zlib.compress(raw, wbits=31) for raw in source.outline.raws]),
    )


@mutator(
    "gzip-cut",
    expects="`reject` if what can be decoded stops before the finish reason, otherwise `either`",
    fix="Most HTTP clients do not notice a gzip stream that stops early. " + DEMAND_FINISH,
)
def gzip_cut(source: Source) -> Iterator[Damage]:
    """Compresses the body, cuts the compressed bytes, and ends the HTTP message in good order."""
    chunks, total = _compressed(source.outline.raws), len(source.frames)

    def damage(site: str, label: Expectation, kept: int, inside: int = 0) -> Damage:
        label = replace(lenient(label, "the gzip stream is cut"), needs="http")
        offset = sum(map(len, chunks[:kept])) + inside
        return Damage(site, label, partial(_gzipped, source, chunks, kept, inside), offset)

    for site, kept in source.boundaries(1, few=True):
        yield damage(site, source.expect.cut(kept), kept)
    yield damage("in-header", source.expect.cut(0), 0, 5)
    for site, frame in source.sites("delta", "finish", few=True):
        half = len(chunks[frame.index]) // 2
        decoded = len(inflate(b"".join([*chunks[: frame.index], chunks[frame.index][:half]]))[0])
        whole = bisect_right(source.frames, decoded, key=lambda each: each.end)
        yield damage(f"{site}:in-block", source.expect.cut(whole, decoded - source.offset(whole)), frame.index, half)
    for lost in range(8, 0, -1):
        yield damage(f"trailer-minus-{lost}", source.expect.cut(total), total, len(chunks[-1]) - lost)
