"""Open a connection to an upstream: verified TLS, through the proxy that the environment names."""

import asyncio
import ssl
from base64 import b64encode
from collections.abc import Mapping
from functools import cached_property
from typing import cast
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from streamcorpus.core.errors import StreamcorpusError, describe


class Dialler:
    def __init__(self, url: str, ca_file: str | None) -> None:
        self._origin, self._ca_file = urlsplit(url), ca_file
        self._authority = self._origin.netloc.rpartition("@")[2]
        proxies = getproxies()
        proxy = None if proxy_bypass(self._authority) else proxies.get(self._origin.scheme) or proxies.get("all")
        self._proxy = urlsplit(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
        if self._proxy and self._proxy.scheme not in ("http", "https"):
            raise StreamcorpusError(f"the proxy variables name a {self._proxy.scheme} proxy; only HTTP ones work here")
        if ca_file or self._origin.scheme == "https":
            self._trust  # noqa: B018  (a bad file stops the run before it starts)

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        try:
            if self._ca_file:
                context.load_verify_locations(self._ca_file)
        except OSError as error:
            raise StreamcorpusError(f"--ca-file {self._ca_file}: cannot be read as PEM: {describe(error)}") from None
        return context

    def head(self, method: str, url: str, headers: Mapping[str, str]) -> bytes:
        """A request's head. A proxy without a tunnel takes the whole URL, and its own credentials."""
        target = "/" + url.split("/", 3)[3]
        fields = {"host": self._authority, **_credentials(self._origin, "authorization"), **headers}
        if self._proxy and self._origin.scheme == "http":
            target = f"http://{self._authority}{target}"
            fields |= _credentials(self._proxy, "proxy-authorization")
        return _head(f"{method} {target}", fields)

    async def connect(self, protocol: asyncio.Protocol) -> asyncio.Transport:
        loop, first = asyncio.get_running_loop(), self._proxy or self._origin
        trust, tunnel = self._trust if first.scheme == "https" else None, _Tunnel()
        direct = not self._proxy or self._origin.scheme == "http"
        transport, _ = await loop.create_connection(lambda: protocol if direct else tunnel, *_address(first), ssl=trust)
        if direct:
            return transport
        host, port = _address(self._origin)
        place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            transport.write(_head(f"CONNECT {place}", {"host": place, **_credentials(first, "proxy-authorization")}))
            if (status := await tunnel.status_line).partition(" ")[2][:1] != "2":
                raise ConnectionError(f"the proxy refused the tunnel: {status or 'no answer'}")
            return cast(asyncio.Transport, await loop.start_tls(transport, protocol, self._trust, server_hostname=host))
        except BaseException:
            transport.abort()
            raise


class _Tunnel(asyncio.Protocol):
    def __init__(self) -> None:
        self.status_line: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._head = b""

    def data_received(self, data: bytes) -> None:
        self._head += data
        if b"\r\n\r\n" in self._head or len(self._head) > 1 << 16:
            self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.status_line.done():
            self.status_line.set_result(self._head.partition(b"\r\n")[0].decode("latin-1"))


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def _credentials(url: SplitResult, header: str) -> dict[str, str]:
    pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return {header: "Basic " + b64encode(pair.encode()).decode()} if pair != ":" else {}


def _head(request_line: str, fields: Mapping[str, str]) -> bytes:
    lines = [f"{request_line} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1")
