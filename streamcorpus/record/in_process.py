"""Record inside the process, through a client's own hooks. Streams stay live."""

import os
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from streamcorpus.config.configuration import in_effect
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Request
from streamcorpus.framing.coding import offered
from streamcorpus.interop.exchange import body_bytes, header_fields
from streamcorpus.record.tape import Deck, Options, Tape, ending_of

Client = TypeVar("Client")


class Recorder:
    """Records every exchange of the clients that are attached to it, one cassette each.

    Leaving its `with` block raises StreamcorpusError if anything could not be written.
    """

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
        self._deck = Deck(Path(folder), rules, Options(tuple(tags), note), _report_failure)
        self._tees: set[_Tee] = set()
        self._waiting: WeakKeyDictionary[Any, _Tee] = WeakKeyDictionary()
        self._sending: ContextVar[_Tee | None] = ContextVar("sending", default=None)
        self._closed = False

    @property
    def paths(self) -> list[Path]:
        """The cassettes so far, in request order."""
        return sorted(self._deck.sealed)

    def attach(self, client: Client) -> Client:
        """Record an httpx or httpx2 client, sync or async, or a botocore client. Returns the client."""
        hooked: Any = client
        if hasattr(hooked, "aclose") and hasattr(hooked, "event_hooks"):
            hooked.event_hooks["request"].append(self._on_async_request)
            hooked.event_hooks["response"].insert(0, self._on_async_response)
        elif hasattr(hooked, "event_hooks"):
            hooked.event_hooks["request"].append(self._on_request)
            hooked.event_hooks["response"].insert(0, self._on_response)
        elif hasattr(getattr(hooked, "meta", None), "events"):
            hooked.meta.events.register_last("before-send", self._before_send)
            hooked.meta.events.register_first("before-parse", self._before_parse)
        else:
            raise TypeError(f"attach() takes an httpx, httpx2 or botocore client, not {type(client).__name__}")
        return client

    def close(self) -> None:
        self._closed = True
        for tee in list(self._tees):
            tee.close()
        if self._deck.failures:
            raise StreamcorpusError(f"{len(self._deck.failures)} recording(s) failed: {self._deck.failures[0]}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, method: str, url: object, headers: Any, body: bytes) -> "_Tee":
        request = Request(method, str(url), header_fields(dict(headers.items())), body)
        return _Tee(Tape(self._deck, request), self._tees)

    def _on_request(self, request: Any) -> None:
        if not self._closed:
            request.headers["accept-encoding"] = offered(request.headers.get("accept-encoding", ""))
            self._waiting[request] = self._start(request.method, request.url, request.headers, request.read())

    def _on_response(self, response: Any) -> None:
        if tee := self._waiting.pop(response.request, None):
            tee.begin(response.status_code, response.headers, response.http_version == "HTTP/1.1")
            library = type(response).__module__.partition(".")[0]
            response.stream = _stream_class(library)(response.stream, tee)

    async def _on_async_request(self, request: Any) -> None:
        await request.aread()
        self._on_request(request)

    async def _on_async_response(self, response: Any) -> None:
        self._on_response(response)

    def _before_send(self, request: Any, **_: object) -> None:
        body = b"" if hasattr(request.body, "read") else body_bytes(request.body)
        self._sending.set(None if self._closed else self._start(request.method, request.url, request.headers, body))

    def _before_parse(self, response_dict: dict[str, Any], **_: object) -> None:
        if (tee := self._sending.get()) is None:
            return
        body, headers = response_dict["body"], dict(response_dict["headers"])
        tee.begin(response_dict["status_code"], headers)
        if hasattr(body, "stream"):
            response_dict["body"] = _Stream(body, tee)
            return
        data = b"".join(tee.pump([body if isinstance(body, bytes) else body.read()]))
        if not isinstance(body, bytes):
            response_dict["body"] = type(body)(BytesIO(data), len(data))


class _Tee:
    def __init__(self, tape: Tape, unfinished: set["_Tee"]) -> None:
        self.tape, self._unfinished = tape, unfinished
        self._headers: dict[str, str] = {}
        unfinished.add(self)

    def begin(self, status: int, headers: Any, framed_by_headers: bool = True) -> None:
        self.tape.begin(status, headers.items())
        self._headers = header_fields(dict(headers.items())) if framed_by_headers else {"transfer-encoding": ""}

    def pump(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            for chunk in chunks:
                self.tape.add(chunk)
                yield chunk
        except Exception as error:
            self.end(error)
            raise
        self.end(None)

    def end(self, error: Exception | None) -> None:
        self._unfinished.discard(self)
        self.tape.end(ending_of(self._headers, error))

    def close(self) -> None:
        if self in self._unfinished:
            self._unfinished.discard(self)
            self.tape.end("unknown" if self.tape.looks_whole() else "client_left")


class _Stream:
    """Stands in for httpx's byte stream, and for the urllib3 response that botocore reads events from."""

    def __init__(self, inner: Any, tee: _Tee) -> None:
        self._inner, self._tee = inner, tee

    def __iter__(self) -> Iterator[bytes]:
        return self._tee.pump(self._inner)

    def stream(self) -> Iterator[bytes]:
        return self._tee.pump(self._inner.stream())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._inner:
                self._tee.tape.add(chunk)
                yield chunk
        except Exception as error:
            self._tee.end(error)
            raise
        self._tee.end(None)

    def close(self) -> None:
        self._tee.close()
        self._inner.close()

    async def aclose(self) -> None:
        self._tee.close()
        await self._inner.aclose()


@cache
def _stream_class(library: str) -> type[_Stream]:
    """Each of the two libraries insists on its own base classes."""
    module = sys.modules[library]
    return type("RecordedStream", (_Stream, module.SyncByteStream, module.AsyncByteStream), {})


def _report_failure(message: str) -> None:
    if message.startswith("error:"):
        print(f"streamcorpus: {message}", file=sys.stderr)
