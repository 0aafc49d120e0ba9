"""Bytes to frames and back. No I/O, and no result depends on how the bytes were chunked."""

from streamcorpus.core.model import Response
from streamcorpus.framing.base import BOM, Framing
from streamcorpus.framing.event_stream import EventStream
from streamcorpus.framing.json_array import JsonArray
from streamcorpus.framing.ndjson import Ndjson
from streamcorpus.framing.sse import Sse

__all__ = ["FRAMINGS", "EventStream", "Framing", "JsonArray", "Ndjson", "Sse", "in_frames", "sniff"]

FRAMINGS: dict[str, type[Framing]] = {each.name: each for each in (Sse, Ndjson, JsonArray, EventStream)}
_BY_FIRST_BYTE: dict[bytes, type[Framing]] = {b"\0": EventStream, b"\1": EventStream, b"[": JsonArray, b"{": Ndjson}


def sniff(start: bytes) -> type[Framing] | None:
    """The framing of a body that starts like this, or None if it is too early to tell."""
    first = b"" if BOM.startswith(start) else start.removeprefix(BOM).lstrip()[:1]
    return _BY_FIRST_BYTE.get(first, Sse) if first else None


def in_frames(response: Response) -> list[bytes]:
    """The chunks of a stream. An import's boundaries were never known, so it gets one for each frame."""
    if response.times is not None or len(response.chunks) != 1:
        return response.chunks
    return [raw for raw, _ in (sniff(response.chunks[0][:64]) or Sse).split(response.chunks[0])]
