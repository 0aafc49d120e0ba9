"""One JSON value per line."""

from io import BytesIO

from streamcorpus.framing.base import Event, Framing


class Ndjson(Framing):
    name = "ndjson"
    content_type = "application/x-ndjson"
    suffix = ".ndjson"

    def parse(self, chunk: bytes) -> list[Event]:
        self.held += chunk
        if b"\n" not in chunk:
            return []
        lines = bytes(self.held).split(b"\n")
        self.held[:] = lines.pop()
        return [("", data) for line in lines if (data := line.strip())]

    def unterminated(self) -> list[Event]:
        return [("", bytes(self.held.strip()))] if self.inside_event else []

    @classmethod
    def pieces(cls, body: bytes) -> BytesIO:
        return BytesIO(body)

    @classmethod
    def encode(cls, event: Event, newline: bytes = b"\n") -> bytes:
        return event[1] + newline

    @classmethod
    def terminated(cls, raw: bytes, newline: bytes) -> bytes:
        return raw if raw.endswith(b"\n") else raw.rstrip(b"\r") + newline
