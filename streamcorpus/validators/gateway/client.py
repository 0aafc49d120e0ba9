"""One request to a gateway. Unlike an HTTP library, it can wait for a while, look, and then wait again."""

import socket
from contextlib import suppress
from urllib.parse import quote, urlsplit

import httptools

from streamcorpus.core.errors import describe
from streamcorpus.core.model import Request
from streamcorpus.framing.coding import inflate

_CONNECT_SECONDS = 10


def connect(url: str) -> socket.socket:
    address = urlsplit(url)
    port = address.port or (443 if address.scheme == "https" else 80)
    return socket.create_connection((address.hostname, port), _CONNECT_SECONDS)


class Call:
    def __init__(self, url: str, request: Request) -> None:
        self.status, self.size, self.over = 0, 0, False
        self.error: str | None = None  # why the response did not end quietly
        self._headers: dict[str, str] = {}
        self._pieces: list[bytes] = []
        self._parser = httptools.HttpResponseParser(self)
        self._socket: socket.socket | None = None
        try:
            self._send(url, request)
        except OSError as error:
            self._end(describe(error))

    def _send(self, url: str, request: Request) -> None:
        address, self._socket = urlsplit(url), connect(url)
        if address.scheme == "https":
            import ssl

            self._socket = ssl.create_default_context().wrap_socket(self._socket, server_hostname=address.hostname)
        fields = {"host": address.netloc, **request.headers, "content-length": len(request.body)}
        target = quote(address.path.rstrip("/") + request.url, safe="/?&=:%@+,;")
        lines = [f"{request.method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
        self._socket.sendall("\r\n".join([*lines, "", ""]).encode() + request.body)

    @property
    def body(self) -> bytes:
        body = b"".join(self._pieces)
        return inflate(body)[0] if self._headers.get("content-encoding") == "gzip" else body

    def read(self, seconds: float) -> None:
        """Take what comes next, if anything does in this time."""
        assert self._socket
        try:
            self._socket.settimeout(seconds)
            data = self._socket.recv(1 << 18)
            self.size += len(data)
            self._parser.feed_data(data)
        except TimeoutError:
            return
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._end(describe(error))
            return
        if not data:
            ends_by_closing = self.status and not self._headers.keys() & {"content-length", "transfer-encoding"}
            self._end(None if ends_by_closing else "it closed before the end of its response")

    def _end(self, error: str | None) -> None:
        if not self.over:
            self.over, self.error = True, error

    def close(self) -> None:
        if self._socket:
            with suppress(OSError):
                self._socket.close()

    # From httptools

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1").lower()

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        self._pieces.append(data)

    def on_message_complete(self) -> None:
        if self.status >= 200:
            self._end(None)
