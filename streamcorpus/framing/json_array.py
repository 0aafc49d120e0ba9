"""One JSON array whose objects arrive gradually. A frame is an object with the separator before it."""

import re
from collections.abc import Iterator

from streamcorpus.core import jsontext
from streamcorpus.framing.base import END, Event, Framing

_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|%s)*+' % jsontext.STRING, re.DOTALL)
_TO_QUOTE = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_PIECE = re.compile(rb"[^}\]]*+[}\]]|.+", re.DOTALL)
_SPACE = re.compile(rb"\s*+")
# Between elements: what may come next after each thing. "}" stands for a whole element.
_FOLLOWS = {b"": b"[", b"[": b"{]", b"}": b",]", b",": b"{", b"]": b""}


class JsonArray(Framing):
    name = "json-array"
    content_type = "application/json"
    suffix = ".json-array"

    _last = b""
    _depth = 0  # inside an element
    _scanned = 0
    _in_string = False

    def parse(self, chunk: bytes) -> list[Event]:
        held = self.held
        held += chunk
        events: list[Event] = []
        while held:
            if self._depth:
                if not self._scan_element():
                    break
                events.append(("", bytes(held[: self._scanned])))
                del held[: self._scanned]
                self._last = b"}"
                continue
            del held[: _end(_SPACE, held, 0)]
            mark = bytes(held[:1])
            if mark not in _FOLLOWS[self._last]:
                return [*events, self.give_up("the body is not one JSON array of objects")]
            if mark == b"{":
                self._depth = self._scanned = 1
            elif mark:
                del held[:1]
                self._last = mark
                if mark == b"]":
                    events.append((END, b"]"))
        return events

    def _scan_element(self) -> bool:
        """Read on from where the last chunk ended. True once the element is closed."""
        held, at = self.held, self._scanned
        while self._depth:
            at = _end(_TO_QUOTE if self._in_string else _TO_BRACKET, held, at)
            if at == len(held) or held[at] == ord("\\"):  # the rest of the escape is still to come
                break
            if held[at] == ord('"'):
                self._in_string = not self._in_string
            else:
                self._depth += 1 if held[at] in b"{[" else -1
            at += 1
        self._scanned = at
        return not self._depth

    @classmethod
    def pieces(cls, body: bytes) -> Iterator[bytes]:
        return (match[0] for match in _PIECE.finditer(body))

    @classmethod
    def encode(cls, event: Event, newline: bytes = b"\n") -> bytes:
        return newline + b"]" if event[0] == END else b"," + newline + event[1]

    @classmethod
    def join(cls, frames: list[bytes]) -> list[bytes]:
        joined = []
        for position, frame in enumerate(frames):
            mark, wanted = frame.lstrip()[:1], b"," if position else b"["
            if mark in (b"[", b","):
                frame = frame.replace(mark, wanted, 1)
            elif mark == b"]" and not position:
                frame = b"[" + frame
            joined.append(frame)
        return joined


def _end(pattern: re.Pattern[bytes], data: bytearray, start: int) -> int:
    match = pattern.match(data, start)
    return match.end() if match else start
