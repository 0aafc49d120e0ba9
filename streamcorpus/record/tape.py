"""Write exchanges as they happen. Whatever goes wrong here is reported, and never reaches the live stream."""

import time
import zlib
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from streamcorpus import system
from streamcorpus.cassette import part
from streamcorpus.config.configuration import Configuration
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.core.model import UNFINISHED_RECORDINGS, Cassette, Ending, Meta, Profile, Request, Response, Route
from streamcorpus.core.visible import printable
from streamcorpus.dialects.reader import read_whole
from streamcorpus.dialects.registry import Dialects
from streamcorpus.framing.coding import Inflater
from streamcorpus.interop.exchange import header_fields, request_of
from streamcorpus.interop.files import is_stream
from streamcorpus.redaction import patterns
from streamcorpus.redaction.masker import Masker
from streamcorpus.redaction.redactor import ANSWER, changed_answer
from streamcorpus.transport import wire

_FAILURES = (OSError, StreamcorpusError, zlib.error)


class Options(Struct, frozen=True):
    tags: tuple[str, ...] = ()
    note: str | None = None
    profile: Profile | None = None
    max_bytes: int = limits.BODY_BYTES
    max_seconds: float = 3600


class Deck:
    """One recording run: a folder, and what has become of each exchange."""

    def __init__(
        self, folder: Path, configuration: Configuration, options: Options, say: Callable[[str], None]
    ) -> None:
        Masker(configuration.settings.redact)  # a bad pattern stops the run before it starts
        patterns.compiled(configuration.settings.ignore_text, "ignore-text")
        system.allow_many_files()
        self.configuration, self.options, self.say = configuration, options, say
        self.folder = part.Folder(folder)
        self.sealed: list[Path] = []
        self.failures: list[str] = []
        for path in part.recover(folder, configuration):
            say(f"recovered an interrupted recording: {path}")


class Tape:
    """One exchange."""

    def __init__(self, deck: Deck, request: Request, route: Route | None = None) -> None:
        self._deck, self._started = deck, time.monotonic()
        self._part: part.Part | None = None
        self._inflater: Inflater | None = None
        self._decoded: list[bytes] = []
        self._size = 0
        self._began = False
        options, now = deck.options, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        meta = Meta("recorded", now, profile=options.profile, tags=options.tags, note=options.note, route=route)
        try:
            request = request_of(request.method, request.url, request.headers, request.body)
            self._part = part.Part(deck.folder, meta, request, deck.configuration)
        except _FAILURES as error:
            self._fail(error)

    def begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        fields = header_fields([text for pair in wire.end_to_end(headers) for text in pair])
        coding = fields.pop("content-encoding", "identity").lower()
        self._began = True
        try:
            if coding in ("gzip", "x-gzip", "deflate"):
                self._inflater = Inflater(coding)
            elif coding != "identity":
                raise StreamcorpusError(f"the upstream used the content coding {coding!r}, which was not offered")
            if self._part:
                self._part.begin(Response(status, fields, coding=coding if self._inflater else None))
        except _FAILURES as error:
            self._fail(error)

    def add(self, raw: bytes) -> None:
        """Call this before the client gets the bytes, so that it never has any that are not on disk."""
        options, elapsed = self._deck.options, round(time.monotonic() - self._started, 4)
        try:
            for chunk in self._inflater.feed(raw) if self._inflater else (raw,):
                if self._part is None:
                    return
                self._part.add(chunk, elapsed)
                self._decoded.append(chunk)
                self._size += len(chunk)
                full = len(self._decoded) >= limits.PIECES or self._part.stored > limits.FILE_BYTES * 0.8
                if full or self._size > options.max_bytes or elapsed > options.max_seconds:
                    self.end("capped")
        except _FAILURES as error:
            self._fail(error)

    def looks_whole(self) -> bool:
        """The terminal event has passed, so a client that leaves now has had the whole answer."""
        return read_whole(b"".join(self._decoded), self._deck.configuration.dialects).terminal

    def end(self, ending: Ending) -> None:
        """Seal the cassette. With no response at all, there is nothing to keep."""
        recording, self._part = self._part, None
        if recording is None:
            return
        if not self._began:
            recording.abandon()
            return
        try:
            path, cassette = recording.seal(ending, b"".join(self._decoded))
        except _FAILURES as error:
            self._fail(error)
            return
        self._deck.sealed.append(path)
        self._deck.say(printable(f"{path}  {_summary(cassette, self._deck.configuration.dialects)}"))
        if ANSWER in cassette.redacted:
            self._deck.say(changed_answer(path, cassette))

    def _fail(self, error: Exception) -> None:
        if self._part:
            self._part.abandon()
        self._part = self._inflater = None
        cause = str(error) if isinstance(error, StreamcorpusError) else describe(error)
        self._deck.failures.append(cause)
        self._deck.say(printable(f"error: RECORDING FAILED, and the live stream goes on: {cause}"))


def _summary(cassette: Cassette, dialects: Dialects) -> str:
    if cassette.ending in UNFINISHED_RECORDINGS:
        verdict = UNFINISHED_RECORDINGS[cassette.ending]
    elif is_stream(cassette, dialects):
        verdict = check_cassette(cassette, dialects).why or "ok"
    else:
        verdict = f"status {cassette.status}, not a stream"
    times = cassette.response.times
    first = f"first byte {times[0] * 1000:.0f} ms" if times else "no body"
    return f"{cassette.meta.model or '-'}  {len(cassette.body):,} bytes  {first}  {cassette.ending}  {verdict}"


def ending_of(headers: dict[str, str], error: BaseException | None) -> Ending:
    """How an HTTP/1.1 message ended, from its framing and the error that its reader raised."""
    sized = "content-length" in headers and "transfer-encoding" not in headers
    if error is None:
        return "clean" if sized or "transfer-encoding" in headers else "close"
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    if any("Timeout" in type(cause).__name__ for cause in causes):
        return "hold"
    if any(isinstance(cause, ConnectionResetError) or type(cause).__name__ == "ReadError" for cause in causes):
        return "rst"
    return "short" if sized else "fin"
