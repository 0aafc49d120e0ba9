"""AWS event-stream: binary frames with two checksums each.

An exception frame becomes an `error` event, with the exception's name under `__type`. A `chunk`
event, in which InvokeModel wraps the model's own event, is unwrapped from its base64.
"""

import struct
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator
from functools import lru_cache
from zlib import crc32

import msgspec

from streamcorpus.core import jsontext, limits
from streamcorpus.framing.base import TOO_LONG, Event, Framing

PRELUDE = struct.Struct(">III")  # total length, length of the headers, CRC of those two
_FIXED_WIDTHS = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class _Chunk(msgspec.Struct):
    inner: str = msgspec.field(name="bytes")


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class EventStream(Framing):
    name = "event-stream"
    content_type = "application/vnd.amazon.eventstream"
    suffix = ".eventstream"

    _wanted = PRELUDE.size

    def parse(self, chunk: bytes) -> list[Event]:
        self.held += chunk
        if len(self.held) < self._wanted:
            return []
        data, at, events = bytes(self.held), 0, list[Event]()
        self._wanted = PRELUDE.size
        while len(data) - at >= PRELUDE.size:
            total, headers, checksum = PRELUDE.unpack_from(data, at)
            if crc32(data[at : at + 8]) != checksum or total < headers + 16:
                return [*events, self.give_up("a frame's prelude has a wrong checksum")]
            if total > limits.FRAME_BYTES:
                return [*events, self.give_up(TOO_LONG)]
            end, payload = at + total, at + 12 + headers
            if end > len(data):
                self._wanted = total
                break
            if crc32(data[at : end - 4]) != int.from_bytes(data[end - 4 : end]):
                return [*events, self.give_up("a frame has a wrong checksum")]
            try:
                events.append(_event(data[at + 12 : payload], data[payload : end - 4]))
            except (ValueError, LookupError, RecursionError, msgspec.DecodeError):
                return [*events, self.give_up("a frame's headers or wrapping are malformed")]
            at = end
        del self.held[:at]
        return events

    @property
    def inside_event(self) -> bool:
        return bool(self.held)

    @classmethod
    def pieces(cls, body: bytes) -> Iterator[bytes]:
        at = 0
        while at < len(body):
            total = max(int.from_bytes(body[at : at + 4]), 16)
            yield body[at : at + total]
            at += total

    @classmethod
    def encode(cls, event: Event, newline: bytes = b"\n") -> bytes:
        """An event whose name ends in `Exception` becomes an exception frame."""
        name, data = event
        kind = "exception" if name.endswith("Exception") else "event"
        fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
        headers = b"".join(
            bytes([len(key)]) + key.encode() + b"\7" + len(value).to_bytes(2) + value.encode()
            for key, value in fields.items()
        )
        return _frame(headers, b'{"bytes":"%s"}' % _base64(data) if name == "chunk" else data)

    @classmethod
    def rewrite(cls, raw: bytes, event: Event, data: bytes, newline: bytes = b"\n") -> bytes:
        payload = 12 + PRELUDE.unpack_from(raw)[1]
        if event[0] == "chunk":
            wrapped = _base64(data).decode()
            data = jsontext.edit_strings(raw[payload:-4], ["bytes"], lambda _: wrapped)
        return _frame(raw[12:payload], data)

    @classmethod
    def payload_end(cls, raw: bytes) -> int:
        return len(raw)


def _base64(data: bytes) -> bytes:
    return b2a_base64(data, newline=False)


def _frame(headers: bytes, payload: bytes) -> bytes:
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return message + crc32(message).to_bytes(4)


def _event(headers: bytes, payload: bytes) -> Event:
    name, kind, message = _read_headers(headers)
    if name == "chunk":
        return name, a2b_base64(_decode_chunk(payload).inner)
    if name == "error":
        said = jsontext.as_object(payload) or {"message": payload.decode(errors="replace") or message or kind}
        return name, jsontext.dumps({**said, "__type": kind})
    return name, payload


@lru_cache(maxsize=64)
def _read_headers(block: bytes) -> tuple[str, str, str]:
    """The event's name, and an error's type and message."""
    fields, at = {}, 0
    while at < len(block):
        key = block[at + 1 : at + 1 + block[at]]
        at += len(key) + 2
        if block[at - 1] in (6, 7):
            width, at = int.from_bytes(block[at : at + 2]), at + 2
        else:
            width = _FIXED_WIDTHS[block[at - 1]]
        fields[key] = block[at : at + width]
        at += width
    if fields.get(b":message-type", b"event") != b"event":
        kind = fields.get(b":exception-type") or fields.get(b":error-code", b"")
        return "error", kind.decode(errors="replace"), fields.get(b":error-message", b"").decode(errors="replace")
    return fields.get(b":event-type", b"").decode().replace("\n", " "), "", ""
