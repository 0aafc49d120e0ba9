"""Read a body of any dialect, recognising it on the way: from the bytes, else from the request path."""

from contextlib import suppress

from msgspec.structs import replace

from streamcorpus import framing
from streamcorpus.core import jsontext, limits
from streamcorpus.core.model import Json, Meta
from streamcorpus.dialects.base import MALFORMED, Dialect
from streamcorpus.dialects.registry import Dialects
from streamcorpus.framing import Framing, Sse
from streamcorpus.framing.base import BOM, DONE, Event

_EVENTS_TO_RECOGNISE = 256  # pings and filter results may come first
_BYTES_TO_RECOGNISE = 48 << 20
_SLICE = 1 << 16
_HEAD = 1 << 16  # kept for the cause that an HTTP error gives
_HEAD_OF_ANSWER = 1 << 10


class Unknown(Dialect):
    """Reads a stream that nothing recognises, for its errors and for whether any event came."""

    name = "unknown"
    mutable = False

    def take(self, name: str, payload: Json) -> None:
        self.started = True

    def take_marker(self, name: str, data: bytes) -> bool:
        self.started = self.started or data == DONE or bool(name) or jsontext.parses(data)
        return True


class Recogniser:
    """Watches the start of a body until an event gives its dialect away."""

    def __init__(self, dialects: Dialects) -> None:
        self._dialects = dialects
        self.seen = bytearray()
        self.framing: Framing | None = None
        self.dialect: type[Dialect] | None = None
        self._events = 0

    @property
    def done(self) -> bool:
        gave_up = self._events >= _EVENTS_TO_RECOGNISE or len(self.seen) > _BYTES_TO_RECOGNISE
        return gave_up or self.dialect is not None

    def feed(self, chunk: bytes) -> None:
        self.seen += chunk
        if self.framing is None:
            kind = framing.sniff(bytes(self.seen)) if chunk.strip() else None
            if kind is None:
                return
            self.framing, chunk = kind(), bytes(self.seen)
        for start in range(0, len(chunk), 1024):
            if self.done:
                return
            self._look(self.framing.feed(chunk[start : start + 1024]))

    def flush(self) -> None:
        if self.framing is not None:
            self._look(self.framing.flush())

    def _look(self, events: list[Event]) -> None:
        for name, data in events:
            if self.dialect or self._events >= _EVENTS_TO_RECOGNISE:
                return
            self._events += 1
            self.dialect = self._claim(name, jsontext.as_object(data))

    def _claim(self, name: str, payload: Json) -> type[Dialect] | None:
        for dialect in self._dialects:
            try:
                if type(self.framing) is dialect.framing and dialect.recognises(name, payload):
                    return dialect
            except MALFORMED:
                continue
        return None


def recognise(body: bytes, dialects: Dialects, url: str = "") -> type[Dialect] | None:
    recogniser = Recogniser(dialects)
    for start in range(0, len(body), _SLICE):
        if recogniser.done:
            break
        recogniser.feed(body[start : start + _SLICE])
    recogniser.flush()
    return recogniser.dialect or dialects.for_url(url)


class Reader:
    """Feed it chunks, close it, and find the facts in `answer`."""

    def __init__(self, dialects: Dialects, dialect: str | None = None, url: str = "") -> None:
        self._dialects, self._url = dialects, url
        self._recogniser = None if dialect else Recogniser(dialects)
        self.answer: Dialect = dialects.named(dialect)() if dialect else Unknown()
        self.framing: Framing = self.answer.framing()
        self._start = bytearray()  # of the body; all of it, while it may be one whole reply
        self._keeping = True

    def feed(self, chunk: bytes) -> None:
        if self._keeping:
            self._start += chunk
            size = _HEAD_OF_ANSWER if self.answer.first.delivered else _HEAD
            if len(self._start) > size and not self._may_be_whole_reply():
                self._keeping, self._start = False, self._start[:size]
        self._read(chunk)

    def _read(self, chunk: bytes) -> None:
        for start in range(0, len(chunk), _SLICE):
            piece = chunk[start : start + _SLICE]
            if self._recogniser is None:
                self.answer.read(self.framing.feed(piece))
            else:
                self._recogniser.feed(piece)
                if self._recogniser.done:
                    self._settle(self._recogniser)

    def close(self, quiet: bool = True) -> None:
        """`quiet` says that the body ended in an ordinary EOF, not in a transport error."""
        if self._recogniser is not None:
            self._recogniser.flush()
            self._settle(self._recogniser)
        if quiet:
            self.answer.read(self.framing.flush())
            if self._keeping and self._may_be_whole_reply():
                self._read_whole_reply()
        self.answer.head = bytes(self._start[:_HEAD])

    def _settle(self, recogniser: Recogniser) -> None:
        self._recogniser = None
        if dialect := recogniser.dialect or self._dialects.for_url(self._url):
            self.answer, self.framing = dialect(), dialect.framing()
        elif recogniser.framing and not recogniser.seen.lstrip().startswith((b"{\n", b"{\r")):
            self.framing = type(recogniser.framing)()
        else:
            self.framing = Sse()  # which also finds an error object that is spread over lines
        self._read(bytes(recogniser.seen))

    def _may_be_whole_reply(self) -> bool:
        is_object = self._start[:_HEAD].removeprefix(BOM).lstrip().startswith(b"{")
        is_stream = self.answer.terminal or self.answer.first.delivered
        return is_object and not is_stream and len(self._start) <= limits.FRAME_BYTES

    def _read_whole_reply(self) -> None:
        """Some gateways ignore the request for a stream, and answer with one JSON object."""
        reply = jsontext.as_object(bytes(self._start).removeprefix(BOM))
        for dialect in (type(self.answer), *self._dialects) if reply else ():
            with suppress(*MALFORMED):
                if dialect.is_whole_reply(reply):
                    answer = dialect()
                    answer.take_whole_reply(reply)
                    answer.terminal, answer.streamed = True, False
                    self.answer, self.framing = answer, dialect.framing()
                    return


def read_whole(body: bytes, dialects: Dialects, dialect: str | None = None) -> Dialect:
    """The facts of a body that ended in an ordinary EOF."""
    reader = Reader(dialects, dialect)
    reader.feed(body)
    reader.close()
    return reader.answer


def described(meta: Meta, url: str, answer: Dialect, dialects: Dialects) -> Meta:
    """A cassette's metadata, completed from what its stream says."""
    model = meta.model or (answer.model if isinstance(answer.model, str) else None)
    profile = meta.profile or dialects.profile_for(url, answer.model, type(answer))
    return replace(meta, dialect=meta.dialect or answer.name, model=model, profile=profile)
