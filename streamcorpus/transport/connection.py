"""One client's connection: requests in, and bytes and an ending out."""

import asyncio
from collections.abc import Callable
from itertools import pairwise
from typing import cast

import httptools

from streamcorpus import system
from streamcorpus.core import limits
from streamcorpus.core.model import Request, WireEnding
from streamcorpus.transport import wire
from streamcorpus.transport.wire import Wire

Handler = Callable[["Connection", Request], None]
_PULSE_SECONDS = 0.02
_HEAD_BYTES = 1 << 20


class Connection(asyncio.Protocol):
    def __init__(self, handler: Handler, connections: set["Connection"]) -> None:
        self._handler, self._connections = handler, connections
        self._parser = httptools.HttpRequestParser(self)
        self._keep_alive = True
        self._head_only = False
        self.takes_chunks = True  # false for HTTP/1.0
        self._playing: asyncio.Task[None] | None = None  # the loop itself holds a task only weakly
        self.gone = False
        self.on_gone: Callable[[], None] | None = None
        self.on_pressure: Callable[[bool], None] | None = None  # told when the client falls behind, and catches up
        self._reset()

    def _reset(self) -> None:
        self._url, self._size, self._limit = b"", 0, _HEAD_BYTES
        self._headers: dict[str, str] = {}
        self._body: list[bytes] = []

    # From asyncio

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.gone = True
        self._connections.discard(self)
        if self.on_gone:
            self.on_gone()

    def pause_writing(self) -> None:
        if self.on_pressure:
            self.on_pressure(True)

    def resume_writing(self) -> None:
        if self.on_pressure:
            self.on_pressure(False)

    def data_received(self, data: bytes) -> None:
        if self._limit < 0:  # refused already; closing with bytes unread would reset, and lose the refusal
            return
        self._size += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError:
            raise
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._refuse(400, "this is not an HTTP/1 request; use an http:// base URL")
        if self._size > self._limit >= 0:
            self._refuse_size()

    def _decline_upgrade(self, rest: bytes) -> None:
        """The parser stops at a head that offers another protocol, so it reads that head again without the offer."""
        if self._limit < 0 or "upgrade" not in self._headers:  # CONNECT, which has been answered
            self._limit = -1
            return
        line = b"%s %s HTTP/1.1" % (self._parser.get_method(), self._url)
        fields = [f"{name}: {value}".encode("latin-1") for name, value in wire.end_to_end(self._headers.items())]
        self._parser = httptools.HttpRequestParser(self)
        self._reset()
        self.data_received(b"\r\n".join([line, *fields, b"", rest]))

    # From httptools

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode("latin-1").lower(), value.decode("latin-1")
        self._headers[key] = f"{self._headers[key]}, {text}" if key in self._headers else text

    def on_headers_complete(self) -> None:
        self._limit = limits.REQUEST_BYTES + _HEAD_BYTES
        if int(self._headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            self._refuse_size()
        elif self._headers.get("expect", "").lower() == "100-continue":
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        if self._limit < 0 or (self._parser.should_upgrade() and "upgrade" in self._headers):
            return
        method, url = self._parser.get_method().decode(), self._url.decode("latin-1")
        request = Request(method, url, self._headers, b"".join(self._body))
        self._keep_alive = self._parser.should_keep_alive() and method != "CONNECT"
        self._head_only, self.takes_chunks = method == "HEAD", self._parser.get_http_version() != "1.0"
        self._keep_alive &= self.takes_chunks
        self._reset()
        self._handler(self, request)

    def _refuse_size(self) -> None:
        self._refuse(413, f"the request is larger than the limit of {limits.REQUEST_BYTES // limits.MIB} MiB")

    def _refuse(self, status: int, message: str) -> None:
        self._reset()
        self._limit = -1
        self.write(wire.refusal(status, message).data)
        self.transport.write_eof()

    # For handlers

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def send(self, response: Wire, speed: float | None = None) -> None:
        """Send a whole response: at once, or at `speed` times its recorded pace."""
        if self._head_only or not self.takes_chunks:
            response = wire.encode(response.response, self.takes_chunks, self._head_only)
        if speed and response.response.times and response.ends[1:]:
            self._playing = asyncio.create_task(self._play(response, response.response.times, speed))
        else:
            self.write(response.data)
            self.end(response.ending, response.pulse)

    async def _play(self, response: Wire, times: list[float], speed: float) -> None:
        clock = asyncio.get_running_loop().time
        start = clock()
        data, ends = response.data, response.ends
        self.write(data[: ends[0]])
        for (before, after), time in zip(pairwise(ends), times, strict=True):
            await asyncio.sleep(start + time / speed - clock())
            if self.gone:
                return
            self.write(data[before:after])
        self.write(data[ends[-1] :])
        self.end(response.ending, response.pulse)

    def end(self, ending: WireEnding, pulse: bytes = b"") -> None:
        if self.transport.is_closing():
            return
        later = asyncio.get_running_loop().call_later
        if ending == "hold":
            if pulse:
                self.write(pulse)
                later(_PULSE_SECONDS, self.end, ending, pulse)
        elif ending == "rst":
            # A reset throws away whatever has not been sent.
            socket = self.transport.get_extra_info("socket")
            if self.transport.get_write_buffer_size() or system.unsent_bytes(socket):
                later(0.001, self.end, ending)
            else:
                system.reset_on_close(socket)
                self.transport.abort()
        elif ending != "clean" or not self._keep_alive:
            self.transport.close()
