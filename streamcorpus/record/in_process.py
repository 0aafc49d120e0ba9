"""Record inside the process, through a client's own hooks. Streams stay live."""

import os
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from streamcorpus.config.configuration import in_effect
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Request
from streamcorpus.framing.coding import offered
from streamcorpus.interop.exchange import body_bytes, header_fields
from streamcorpus.record.tape import Deck, Options, Tape, ending_of
from streamcorpus.transport import hook

Client = TypeVar("Client")


class Recorder:
    """Records every exchange of the clients that are attached to it, one cassette each.

    Leaving its `with` block raises StreamcorpusError if anything could not be written.
    """

    suspended: ClassVar[bool] = False  # for the whole process, while a suite runs under --streamcorpus-mutate

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        tags: Iterable[str] = (),
        note: str | None = None,
        redact: Iterable[str] = (),
        drop_prompts: bool = False,
    ) -> None:
        rules = in_effect(".").plus(drop_prompts, redact=redact)
        self._deck = Deck(Path(folder), rules, Options(tuple(tags), note), _report)
        self._tap = _RecordingTap(self._deck)
        self._sending: ContextVar[_Tee | None] = ContextVar("sending", default=None)

    @property
    def paths(self) -> list[Path]:
        """The cassettes so far, in request order."""
        return sorted(self._deck.sealed)

    def attach(self, client: Client) -> Client:
        """Record an httpx or httpx2 client, sync or async, or a botocore client. Returns the client."""
        if hook.library_of(client):
            hook.attach(client, self._tap)
        elif events := getattr(getattr(client, "meta", None), "events", None):
            events.register_last("before-send", self._before_send)
            events.register_first("before-parse", self._before_parse)
            events.register_first("response-received", self._after_attempt)
        else:
            raise TypeError(f"attach() takes an httpx, httpx2 or botocore client, not {type(client).__name__}")
        return client

    def close(self) -> None:
        self._tap.closed = True
        for tee in list(self._tap.unfinished):
            tee.close()
        if self._deck.failures:
            raise StreamcorpusError(f"{len(self._deck.failures)} recording(s) failed: {self._deck.failures[0]}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _before_send(self, request: Any, **_: object) -> None:
        body = b"" if hasattr(request.body, "read") else body_bytes(request.body)
        self._sending.set(self._tap.start(request, body))

    def _before_parse(self, response_dict: dict[str, Any], **_: object) -> None:
        if (tee := self._sending.get()) is None:
            return
        body = response_dict["body"]
        tee.take_head(response_dict["status_code"], dict(response_dict["headers"]))
        if hasattr(body, "stream"):
            response_dict["body"] = hook.TappedStream(body, tee)
            return
        data = b"".join(hook.pumped([body if isinstance(body, bytes) else body.read()], tee))
        if not isinstance(body, bytes):
            response_dict["body"] = type(body)(BytesIO(data), len(data))

    def _after_attempt(self, exception: Exception | None = None, **_: object) -> None:
        if exception and (tee := self._sending.get()):
            tee.end(exception)


class _RecordingTap(hook.Tap):
    distance = 1
    reads_request = True

    def __init__(self, deck: Deck) -> None:
        self._deck = deck
        self.unfinished: set[_Tee] = set()
        self.closed = False

    def __call__(self, client: Any, request: Any) -> "_Tee | None":
        if not (self.closed or Recorder.suspended):
            request.headers["accept-encoding"] = offered(request.headers.get("accept-encoding", ""))
        return self.start(request, request.content)

    def start(self, request: Any, body: bytes) -> "_Tee | None":
        if self.closed or Recorder.suspended:
            return None
        asked = Request(request.method, str(request.url), header_fields(dict(request.headers.items())), body)
        return _Tee(Tape(self._deck, asked), self.unfinished)


class _Tee(hook.Listener):
    def __init__(self, tape: Tape, unfinished: set["_Tee"]) -> None:
        self._tape, self._unfinished = tape, unfinished
        self._headers: dict[str, str] = {}
        unfinished.add(self)

    def begin(self, response: Any) -> bool:
        self.take_head(response.status_code, response.headers)
        if response.http_version != "HTTP/1.1":  # its headers do not tell how it is framed
            self._headers = {"transfer-encoding": ""}
        return True

    def take_head(self, status: int, headers: Any) -> None:
        self._tape.begin(status, headers.items())
        self._headers = header_fields(dict(headers.items()))

    def pass_on(self, chunk: bytes) -> Iterable[bytes]:
        self._tape.add(chunk)
        return (chunk,)

    def end(self, error: BaseException | None) -> None:
        self._unfinished.discard(self)
        self._tape.end(ending_of(self._headers, error))

    def close(self) -> None:
        if self in self._unfinished:
            self._unfinished.discard(self)
            self._tape.end("unknown" if self._tape.looks_whole() else "client_left")


def _report(message: str) -> None:
    if message.startswith(("error:", "warning:")):
        print(f"streamcorpus: {message}", file=sys.stderr)
