"""One response on its way from the upstream to the client, by way of the tape.

This reads the socket itself. An HTTP client costs several times as much per event, and blurs what
matters here: where the chunks were cut, and how the message ended.
"""

import asyncio
from collections.abc import Callable

import httptools

from streamcorpus.core.model import Ending
from streamcorpus.record.tape import Tape, ending_of
from streamcorpus.redaction.headers import URLS
from streamcorpus.transport import wire
from streamcorpus.transport.connection import Connection

# SDKs hang up right after the sentinel, so the upstream gets a moment more to end its message.
READ_ON_SECONDS = 1.0


class Relay(asyncio.Protocol):
    def __init__(
        self, client: Connection, tape: Tape, method: str, idle_timeout: float, ours: Callable[[str], str]
    ) -> None:
        self._ours = ours  # an address of the upstream's, as the client must ask for it
        self._client, self._tape, self._method, self._idle_timeout = client, tape, method, idle_timeout
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._pairs: list[tuple[str, str]] = []
        self._heard = self._loop.time()
        self._left_early = False
        self._timer: asyncio.TimerHandle | None = None
        self._ending: asyncio.Future[Ending] = self._loop.create_future()
        self.began = self.chunked = False

    async def run(self, upstream: asyncio.Transport, request: bytes) -> Ending:
        client = self._client
        client.on_gone = self._client_left
        client.on_pressure = lambda full: upstream.pause_reading() if full else upstream.resume_reading()
        self._watch_silence()
        try:
            if client.gone:
                return "client_left"
            upstream.write(request)
            return await self._ending
        finally:
            client.on_gone = client.on_pressure = None
            if self._timer:
                self._timer.cancel()
            upstream.abort()

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)

    def _watch_silence(self) -> None:
        if self._loop.time() >= self._heard + self._idle_timeout:
            self._end("hold")
        else:
            self._timer = self._loop.call_at(self._heard + self._idle_timeout, self._watch_silence)

    def _client_left(self) -> None:
        self._left_early = not self._tape.looks_whole()
        self._loop.call_later(READ_ON_SECONDS, self._end, "client_left" if self._left_early else "unknown")

    # From asyncio

    def data_received(self, data: bytes) -> None:
        self._heard = self._loop.time()
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError:
            raise
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._end("fin")

    def connection_lost(self, exc: Exception | None) -> None:
        headers = dict(self._pairs)
        framed = "content-length" in headers or "transfer-encoding" in headers
        self._end(ending_of(headers, exc or (EOFError() if framed else None)))

    # From httptools

    def on_header(self, name: bytes, value: bytes) -> None:
        self._pairs.append((name.decode("latin-1").lower(), value.decode("latin-1")))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200 or self._ending.done():
            self._pairs.clear()
            return
        bodiless = status in wire.NO_BODY or self._method == "HEAD"
        self.began, self.chunked = True, not bodiless and "transfer-encoding" in dict(self._pairs)
        self.chunked &= self._client.takes_chunks
        self._tape.begin(status, self._pairs)
        returned = (
            (name, self._ours(value) if name in URLS else value)
            for name, value in wire.end_to_end(self._pairs)
            if self._client.takes_chunks or name != "transfer-encoding"
        )
        self._client.write(wire.head(status, returned))
        if bodiless:
            self._end("clean")

    def on_body(self, body: bytes) -> None:
        if self._left_early:
            self._end("client_left")
        elif not self._ending.done():
            self._tape.add(body)
            self._client.write(wire.chunk(body) if self.chunked else body)

    def on_message_complete(self) -> None:
        if self.began:
            self._end("clean")
