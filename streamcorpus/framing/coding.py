"""Undo an HTTP content coding as the bytes arrive."""

import zlib
from collections.abc import Iterator

from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Inflater:
    """Decodes gzip, of any number of members, and deflate, wrapped or raw. Raises zlib.error on damage."""

    def __init__(self, coding: str = "gzip") -> None:
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
        self._start = b"" if coding == "deflate" else None  # held until two bytes show whether it has a wrapper

    @property
    def whole(self) -> bool:
        return self._member.eof

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        if self._start is not None:
            chunk = self._start = self._start + chunk
            if len(chunk) < 2:
                return
            self._start = None
            is_zlib = chunk[0] & 0x0F == 8 and int.from_bytes(chunk[:2]) % 31 == 0
            if not is_zlib and not chunk.startswith(GZIP_MAGIC):
                self._member = zlib.decompressobj(-zlib.MAX_WBITS)
        while chunk:
            if self._member.eof:
                self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
            if data := self._member.decompress(chunk, limits.MIB):
                yield data
            chunk = self._member.unused_data if self._member.eof else self._member.unconsumed_tail


def offered(accepted: str) -> str:
    """A client's Accept-Encoding, narrowed to what a recorder can decode."""
    return ", ".join(coding for coding in ("gzip", "deflate") if coding in accepted.lower()) or "identity"


def inflate(data: bytes, coding: str = "gzip") -> tuple[bytes, bool]:
    """As much of `data` as can be decoded, and whether that was all of it."""
    inflater, decoded = Inflater(coding), bytearray()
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
