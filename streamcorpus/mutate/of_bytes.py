"""The variants of a stream that is given as bytes, for a harness of the user's own."""

from collections.abc import Iterable

from streamcorpus.config.configuration import in_effect
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Cassette, Exchange, Meta, Request, Response
from streamcorpus.dialects.reader import described, read_whole, recognise
from streamcorpus.framing.coding import GZIP_MAGIC, inflate
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.variant import Variant


def variants(
    body: bytes | Iterable[bytes],
    *,
    dialect: str | None = None,
    url: str = "",
    mutators: Iterable[str] = (),
    endings: Iterable[str] = ("clean",),
    exhaustive: bool = False,
    strict: bool = False,
) -> list[Variant]:
    """The variants of one healthy response body. Each has `id`, `expect`, `text` and `response()`.

    Bytes alone cannot break a connection, so other endings come only when they are named. Nothing is masked.
    """
    configuration, data = in_effect(), _whole(body)
    dialects = configuration.dialects
    found = dialects.named(dialect) if dialect else recognise(data, dialects, url)
    if found is None:
        raise StreamcorpusError("no dialect recognises these bytes; pass the body of a stream, or name its `dialect`")
    if not found.mutable:
        raise StreamcorpusError(f"{found.name} is for `check` only, and has no variants")
    meta = described(Meta("imported"), url, read_whole(data, dialects, found.name), dialects)
    exchange = Exchange("body", 0, "body", Cassette(meta, Request(url=url), Response(chunks=[data], ending="clean")))
    selection = Selection(_names(mutators), _names(endings), exhaustive=exhaustive, strict=strict)
    if not (stream := selection.stream(exchange, configuration)).has_sites:
        raise StreamcorpusError(f"this stream is not healthy: {stream.whole.expectation.reason}; pass a whole one")
    return list(catalogue.select([exchange], configuration, selection))


def _whole(body: bytes | Iterable[bytes]) -> bytes:
    try:
        data = bytes(body) if isinstance(body, bytes | bytearray | memoryview) else b"".join(body)
    except TypeError:
        raise StreamcorpusError(f"variants() takes bytes or chunks of bytes, not this {type(body).__name__}") from None
    return inflate(data)[0] if data.startswith(GZIP_MAGIC) else data


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
