"""Undo an HTTP content coding as the bytes arrive."""

import zlib
from collections.abc import Iterator

from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Inflater:
    """Decodes gzip, of any number of members, and deflate. Raises zlib.error on damage."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)

    @property
    def whole(self) -> bool:
        return self._member.eof

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        while chunk:
            if self._member.eof:
                self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
            if data := self._member.decompress(chunk, limits.MIB):
                yield data
            chunk = self._member.unused_data if self._member.eof else self._member.unconsumed_tail


def offered(accepted: str) -> str:
    """A client's Accept-Encoding, narrowed to what a recorder can decode."""
    return ", ".join(coding for coding in ("gzip", "deflate") if coding in accepted.lower()) or "identity"


def inflate(data: bytes) -> tuple[bytes, bool]:
    """As much of `data` as can be decoded, and whether that was all of it."""
    inflater, decoded = Inflater(), bytearray()
    try:
        for start in range(0, len(data), 1 << 16):
            for piece in inflater.feed(data[start : start + (1 << 16)]):
                decoded += piece
                check_size(len(decoded))
    except zlib.error:
        return bytes(decoded), False
    return bytes(decoded), inflater.whole


def check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise StreamcorpusError(f"larger than the limit of {limits.FILE_BYTES // limits.MIB} MiB, unpacked")
