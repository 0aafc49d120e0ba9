"""A recording in progress: a `.part` file that holds all that has arrived, whenever the process dies.

The recorder holds a lock on it. A part that nobody has locked is an interrupted recording.
"""

import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import zstandard
from msgspec.structs import replace

from streamcorpus import system
from streamcorpus.cassette import file, lines
from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import NotARecording, naming
from streamcorpus.core.model import Cassette, Ending, Meta, Request, Response
from streamcorpus.redaction.redactor import Redactor, is_binary, with_own_asterisks

SUFFIX = ".part"
_IGNORE = b"*.part"
# Small tables and no entropy coding: a block is flushed for every read, and sealing compresses again.
_QUICK = zstandard.ZstdCompressionParameters.from_level(-1, window_log=14, hash_log=10, chain_log=10)


class Folder:
    """Hands out numbers in request order. Several recorders can share one folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with naming(path):
            path.mkdir(parents=True, exist_ok=True)
            with open(path / ".gitignore", "a+b") as ignore:
                ignore.seek(0)
                if _IGNORE not in (rules := ignore.read()).split():
                    ignore.write(b"\n" * bool(rules) + _IGNORE + b"\n")
            taken = (int(found[0]) for name in os.listdir(path) if (found := re.match(r"\d{4,9}(?=\.)", name)))
            self._numbers = count(max(taken, default=0) + 1)

    def claim(self) -> tuple[Path, int]:
        while True:
            path = self.path / f"{next(self._numbers):04d}{file.SUFFIX}{SUFFIX}"
            try:
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            except FileExistsError:
                continue
            if not path.with_suffix("").exists() and system.try_lock(descriptor):
                return path, descriptor
            path.unlink(missing_ok=True)
            os.close(descriptor)


class Part:
    """Nothing reaches the file before the redactor has seen the whole line or frame that it is in."""

    def __init__(self, folder: Folder, meta: Meta, request: Request, configuration: Configuration) -> None:
        self._redactor = Redactor(request, configuration)
        self.meta, self.request = self._redactor.start(meta)
        self.meta = with_own_asterisks(self.meta, request)
        self._response = Response()
        self._chunks: list[bytes] = []
        self._times: list[float] = []
        self._written = 0  # chunks that are on disk
        self._clear = 0  # bytes of the next chunk that are masked already
        self.stored = 0  # bytes of lines, before compression
        self._open = bytearray()  # the unfinished binary frame
        self._binary: bool | None = None
        self._compressor = zstandard.ZstdCompressor(compression_params=_QUICK).compressobj()
        self.path, descriptor = folder.claim()
        self._file = open(descriptor, "wb", buffering=0)  # noqa: SIM115

    def begin(self, response: Response) -> None:
        self._response = self._redactor.head(response)
        meta = replace(self.meta, fingerprints=self._redactor.masker.fingerprints())
        self._append(lines.header_line(meta, self.request) + lines.head_line(self._response))

    def add(self, chunk: bytes, time: float) -> None:
        self._chunks.append(chunk)
        self._times.append(time)
        unfinished = self._unfinished(chunk)
        if unfinished >= len(chunk):
            return
        # Mask the whole lines. The chunk that holds the start of an unfinished one waits.
        start = self._written
        self._chunks[-1] = chunk[: len(chunk) - unfinished]
        self._mask()
        self._chunks[-1] += chunk[len(chunk) - unfinished :]
        self._written = len(self._chunks) - bool(unfinished)
        self._clear = len(chunk) - unfinished if unfinished else 0
        if self._written > start:
            self._append(lines.chunk_lines(self._chunks[start : self._written], self._times[start : self._written]))

    def _unfinished(self, chunk: bytes) -> int:
        """How many of the last bytes belong to a line or frame that is not whole yet."""
        if self._binary is None:
            self._binary = is_binary(chunk)
        if not self._binary:
            return len(chunk) - 1 - max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        self._open += chunk
        while len(self._open) >= (total := max(int.from_bytes(self._open[:4]), 16)):
            del self._open[:total]
        return len(self._open)

    def _mask(self) -> None:
        if waiting := self._chunks[self._written :]:
            done, waiting[0] = waiting[0][: self._clear], waiting[0][self._clear :]
            masked = self._redactor.chunks(waiting, bool(self._binary))
            self._chunks[self._written :] = [done + masked[0], *masked[1:]]

    def _append(self, data: bytes) -> None:
        """A zstd block, not a frame, per read: later blocks still compress against earlier ones."""
        self.stored += len(data)
        block = self._compressor.compress(data) + self._compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        while block:
            block = block[self._file.write(block) :]

    def seal(self, ending: Ending, original: bytes | None = None) -> tuple[Path, Cassette]:
        with self._file:
            self._mask()
            response = replace(self._response, chunks=self._chunks, times=self._times or None, ending=ending)
            return _seal(self.path, self._redactor.finish(Cassette(self.meta, self.request, response), original))

    def abandon(self) -> None:
        """Stop, and leave what is on disk to be recovered."""
        with self._file:
            if not self._file.closed and not self._file.tell():
                self.path.unlink(missing_ok=True)


def _seal(part: Path, cassette: Cassette) -> tuple[Path, Cassette]:
    file.write(part.with_suffix(""), file.pack(cassette), durable=True)
    part.unlink()
    return part.with_suffix(""), cassette


def _interrupted(path: Path, descriptor: int, configuration: Configuration) -> Cassette:
    if not system.try_lock(descriptor):
        raise NotARecording("it is still being recorded")
    if path.with_suffix("").exists():
        raise NotARecording("it has been sealed already")
    with open(descriptor, "rb", closefd=False) as stream:
        data = file.unzstd(file.read_all(stream))
    if data.count(b"\n") < 2:
        raise NotARecording("the recording was interrupted before any response arrived")
    cassette = lines.decode(data, unsealed=True)
    return Redactor(cassette.request, configuration).finish(cassette)


def read(path: Path, configuration: Configuration) -> Cassette:
    """What a dead recorder left, as an interrupted recording. The file stays as it is."""
    with open(path, "rb") as stream:
        return _interrupted(path, stream.fileno(), configuration)


def recover(folder: Path, configuration: Configuration) -> Iterator[Path]:
    """Seal each part in the folder whose recorder is dead."""
    for path in sorted(folder.glob(f"*{file.SUFFIX}{SUFFIX}")):
        with naming(path):
            try:
                with open(path, "rb") as stream:
                    if os.fstat(stream.fileno()).st_size:  # an empty one may be about to be locked
                        yield _seal(path, _interrupted(path, stream.fileno(), configuration))[0]
            except (NotARecording, FileNotFoundError):
                continue
