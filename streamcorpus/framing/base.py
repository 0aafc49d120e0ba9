"""What every framing does. An instance reads one body; the class methods write frames."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from streamcorpus.core import jsontext, limits

Event = tuple[str, bytes]  # name ("" if it has none) and payload

BOM = b"\xef\xbb\xbf"
DONE = b"[DONE]"

# Names of events that the framing itself reports. No provider can send one: a name holds no newline.
DAMAGED = "\ndamaged"  # the payload says what is wrong; nothing more can be read
BARE = "\nbare"  # JSON outside any field, which is how some servers report an error
END = "\nend"  # the framing's own end marker
TOO_LONG = f"an event is longer than the limit of {limits.FRAME_BYTES // limits.MIB} MiB"


class Framing:
    name: ClassVar[str]
    content_type: ClassVar[str]
    suffix: ClassVar[str]  # of a file that holds a raw body

    def __init__(self) -> None:
        self.held = bytearray()
        self.damaged = False
        self._start: bytes | None = b""

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        if self._start is not None:
            chunk = self._start + chunk
            if BOM.startswith(chunk):
                self._start = chunk
                return []
            chunk, self._start = chunk.removeprefix(BOM), None
        if self.damaged or not chunk:
            return []
        events = self.parse(chunk)
        if len(self.held) > limits.FRAME_BYTES:
            events.append(self.give_up(TOO_LONG))
        return events

    def give_up(self, reason: str) -> Event:
        self.damaged = True
        self.held.clear()
        return DAMAGED, reason.encode()

    def flush(self) -> list[Event]:
        """At a quiet EOF: the last event, if its payload is whole and only its terminator is missing."""
        events = self.unterminated()
        if events and all(name == "error" or _whole(data) for name, data in events):
            self.held.clear()
            return events
        return []

    def parse(self, chunk: bytes) -> list[Event]:
        raise NotImplementedError

    def unterminated(self) -> list[Event]:
        return []

    @property
    def inside_event(self) -> bool:
        return bool(self.held.strip())

    @classmethod
    def split(cls, body: bytes) -> Iterator[tuple[bytes, list[Event]]]:
        """Each frame's bytes and events. Bytes that make no event belong to the next frame."""
        reader, pieces = cls(), []
        for piece in cls.pieces(body):
            pieces.append(piece)
            if events := reader.feed(piece):
                yield b"".join(pieces), events
                pieces.clear()
        if pieces:
            yield b"".join(pieces), reader.flush()

    @classmethod
    def pieces(cls, body: bytes) -> Iterable[bytes]:
        """The body, divided at least wherever a frame may end."""
        raise NotImplementedError

    @classmethod
    def encode(cls, event: Event, newline: bytes = b"\n") -> bytes:
        raise NotImplementedError

    @classmethod
    def rewrite(cls, raw: bytes, event: Event, data: bytes, newline: bytes = b"\n") -> bytes:
        """The frame `raw`, which holds `event`, with another payload."""
        before, found, after = raw.rpartition(event[1])
        return before + data + after if found else cls.encode((event[0], data), newline)

    @classmethod
    def terminated(cls, raw: bytes, newline: bytes) -> bytes:
        """A last frame, with whatever it lacks of its terminator."""
        return raw

    @classmethod
    def payload_end(cls, raw: bytes) -> int:
        """The length of the shortest prefix of a frame that holds its whole payload."""
        return len(raw.rstrip())

    @classmethod
    def join(cls, frames: list[bytes]) -> list[bytes]:
        """Frames that were added, dropped or moved, with the separators between them put right."""
        return frames


def _whole(data: bytes) -> bool:
    return data.strip() == DONE or (data.lstrip().startswith(b"{") and jsontext.parses(data))
