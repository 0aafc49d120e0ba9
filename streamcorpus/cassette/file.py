"""Cassettes on disk: `.jsonl.zst`, or plain `.jsonl` for people who review them in diffs."""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import zstandard

from streamcorpus.cassette import lines
from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError, naming
from streamcorpus.core.model import Cassette
from streamcorpus.framing.coding import check_size

SUFFIX = ".jsonl.zst"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor(max_window_size=limits.FILE_BYTES)


_per_thread = _PerThread()


def read_all(stream: IO[bytes]) -> bytes:
    return _bounded(iter(lambda: stream.read(1 << 16), b""))


def _bounded(pieces: Iterable[bytes]) -> bytes:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        check_size(size := size + len(piece))
    return b"".join(kept)


def unzstd(data: bytes) -> bytes:
    """Decompress as far as the data goes. A torn file shows in its missing end record."""
    decompressor = _per_thread.decompressor
    try:
        with suppress(zstandard.ZstdError):  # a sealed cassette is one whole frame that states its size
            if 0 <= zstandard.frame_content_size(data) <= limits.FILE_BYTES:
                return decompressor.decompress(data, allow_extra_data=False)
        # Not stream_reader, which keeps back the last of a frame that has no end. A KiB unpacks to 32 MiB at most.
        frames = decompressor.decompressobj(read_across_frames=True)
        return _bounded(frames.decompress(data[start : start + 1024]) for start in range(0, len(data), 1024))
    except zstandard.ZstdError as error:
        raise StreamcorpusError(f"the compressed data is damaged ({error}); restore the file") from None


def parse(data: bytes) -> Cassette:
    if data.startswith(ZSTD_MAGIC):
        data = unzstd(data)
        if not data:
            raise StreamcorpusError("it is torn: nothing can be unpacked; restore the file or record again")
    return lines.decode(data)


def load(path: str | os.PathLike[str]) -> Cassette:
    """Read a cassette. Raises StreamcorpusError if the file is missing, torn, damaged or foreign."""
    with naming(path), open(path, "rb", buffering=0) as stream:
        return parse(read_all(stream))


def pack(cassette: Cassette, plain: bool = False, level: int = 9) -> bytes:
    """The file's bytes. The cassette must have been through the redactor."""
    data = lines.encode(cassette, checksum=plain)
    check_size(len(data))
    if len(cassette.chunks) > limits.PIECES:
        raise StreamcorpusError(f"more than the limit of {limits.PIECES:,} chunks")
    return data if plain else zstandard.ZstdCompressor(level, write_checksum=True).compress(data)


def write(path: Path, data: bytes, overwrite: bool = False, durable: bool = False) -> None:
    """Write a file whole or not at all. A file that already holds these very bytes is left alone."""
    with naming(path):
        if not overwrite and path.exists():
            if path.read_bytes() == data:
                return
            raise FileExistsError
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_name(f".{os.urandom(6).hex()}.tmp")
        try:
            with open(scratch, "xb") as stream:
                stream.write(data)
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            os.replace(scratch, path)
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise
