"""Server-sent events, as the WHATWG standard reads them, with two additions.

A conforming parser drops an `error:` field and JSON that has no `data:` before it. Real servers
report failures in both ways, so both are passed on.
"""

from collections.abc import Iterator
from io import BytesIO

from streamcorpus.framing.base import BARE, Event, Framing


class Sse(Framing):
    name = "sse"
    content_type = "text/event-stream"
    suffix = ".sse"

    _after_cr = False

    def parse(self, chunk: bytes) -> list[Event]:
        if self._after_cr:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if b"\r" in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        held = self.held
        if held:
            held += chunk
            if held.find(b"\n\n", max(len(held) - len(chunk) - 1, 0)) < 0:
                return []
            chunk = bytes(held)
        blocks = chunk.split(b"\n\n")
        held[:] = blocks.pop()
        events: list[Event] = []
        for block in blocks:
            if block[:6] == b"data: " and 10 not in block:
                events.append(("", block[6:]))
            else:
                _read_block(block, events)
        return events

    def unterminated(self) -> list[Event]:
        events: list[Event] = []
        _read_block(bytes(self.held), events)
        return events

    @property
    def inside_event(self) -> bool:
        last_line = self.held.rpartition(b"\n")[2]
        return bool(self.unterminated() or (last_line and b"data".startswith(last_line)))

    @classmethod
    def pieces(cls, body: bytes) -> Iterator[bytes]:
        start = end = 0
        for run in BytesIO(body):  # up to each LF, without a copy of the whole body
            for line in run.splitlines(keepends=True):  # bytes split at CR, LF and CRLF alone
                end += len(line)
                if line[0] in b"\r\n":
                    yield body[start:end]
                    start = end
        if start < end:
            yield body[start:]

    @classmethod
    def encode(cls, event: Event, newline: bytes = b"\n") -> bytes:
        name, data = event
        lines = [b"event: " + name.encode()] if name else []
        lines += [b"data: " + line for line in data.split(b"\n")]
        return newline.join(lines) + newline * 2

    @classmethod
    def terminated(cls, raw: bytes, newline: bytes) -> bytes:
        return raw if raw.splitlines()[-1:] == [b""] else raw.rstrip(b"\r\n") + newline * 2

    @classmethod
    def payload_end(cls, raw: bytes) -> int:
        lines = raw.splitlines(keepends=True)
        while len(lines) > 1 and not lines[-1].startswith(b"data"):
            lines.pop()
        return len(b"".join(lines).rstrip())


def _read_block(block: bytes, events: list[Event]) -> None:
    name = b""
    data: list[bytes] = []
    stray: list[bytes] = []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif field == b"error":
            events.append(("error", value.strip()))
        elif stray or field.lstrip()[:1] == b"{":
            stray.append(line)
    if stray:
        events.append((BARE, b"\n".join(stray)))
    if data:
        events.append((name.decode(errors="replace"), b"\n".join(data)))
