"""A reverse proxy that records. The client gets each chunk at once, and the ending that the upstream gave."""

import asyncio
import ipaddress
import ssl
from contextlib import suppress
from functools import partial
from typing import Self
from urllib.parse import urlsplit

import httpx2
from msgspec import Struct

from streamcorpus.cassette.redactor import TRANSPORT_HEADERS
from streamcorpus.errors import StreamcorpusError, describe
from streamcorpus.framing.coding import offered
from streamcorpus.model import WIRE_ENDINGS, Ending, Request
from streamcorpus.record.tape import Deck, Tape, ending_of
from streamcorpus.record.upstream import Upstream
from streamcorpus.replay import environment, wire
from streamcorpus.replay.connection import Connection
from streamcorpus.replay.server import LOOPBACK, Server

# SDKs hang up right after the sentinel, so the upstream gets a moment more to end its message.
_READ_ON_SECONDS = 1.0
_NOT_FORWARDED = TRANSPORT_HEADERS - {"content-encoding", "date"}
_NOT_RETURNED = ("connection", "keep-alive")


class Network(Struct, frozen=True):
    port: int = 0
    host: str = LOOPBACK
    allowed_hosts: tuple[str, ...] = ()
    ca_file: str | None = None
    idle_timeout: float = 600


class Proxy:
    """Listens on one port per upstream, so that nothing a client sends can choose where it goes."""

    def __init__(self, upstreams: list[Upstream], deck: Deck, network: Network) -> None:
        self._deck, self._network = deck, network
        self._client = httpx2.AsyncClient(verify=_trust(network.ca_file), limits=httpx2.Limits(max_connections=None))
        self._exchanges: set[asyncio.Task[None]] = set()
        self.unreachable = 0
        self.origins: list[str] = []
        self.environment: dict[str, str] = {}
        # Not uvloop: libuv reports a reset that follows data as an ordinary EOF.
        self._server = Server(asyncio.SelectorEventLoop())
        try:
            for number, upstream in enumerate(upstreams):
                port = network.port and network.port + number
                self.origins.append(self._server.listen(partial(self._accept, upstream), port, network.host))
                self.environment |= environment.base_urls(self.origins[-1], upstream.sdks)
        except StreamcorpusError:
            self._server.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.run(self._settle())
        self._server.close()

    async def _settle(self) -> None:
        if self._exchanges:
            _, running = await asyncio.wait(self._exchanges, timeout=_READ_ON_SECONDS * 1.5)
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        await self._client.aclose()

    def _accept(self, upstream: Upstream, connection: Connection, request: Request) -> None:
        if not request.url.startswith("/") or not self._is_ours(request.headers.get("host", "")):
            message = "this recorder answers only to its own address, and forwards only to its upstream"
            connection.send(wire.refusal(403, f"{message}; see --allow-host"))
            return
        task = asyncio.create_task(self._forward(upstream, connection, request))
        self._exchanges.add(task)
        task.add_done_callback(self._exchanges.discard)

    def _is_ours(self, host: str) -> bool:
        """A page in a browser can reach loopback through a name of its own, and that name shows here."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", self._network.host, *self._network.allowed_hosts):
                return True
            return ipaddress.ip_address(name).is_loopback or self._network.host in ("0.0.0.0", "::")
        return False

    async def _forward(self, upstream: Upstream, connection: Connection, request: Request) -> None:
        url = upstream.url(request.url)
        tape = Tape(self._deck, Request(request.method, url, request.headers, request.body))
        headers = {name: value for name, value in request.headers.items() if name not in _NOT_FORWARDED}
        headers["accept-encoding"] = offered(request.headers.get("accept-encoding", ""))
        timeout = httpx2.Timeout(self._network.idle_timeout, connect=30).as_dict()
        relay = _Relay(connection, tape)
        try:
            fields = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]
            outgoing = httpx2.Request(
                request.method, url, headers=fields, content=request.body, extensions={"timeout": timeout}
            )
            await relay.run(self._client, outgoing)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            self.unreachable += 1
            message = f"cannot reach the upstream {upstream.shown}: {describe(error)}"
            self._deck.say(f"error: {message}")
            connection.send(wire.refusal(502, message))
        finally:
            tape.end("interrupted")


class _Relay:
    """One exchange, from the request going out to the ending going back."""

    def __init__(self, connection: Connection, tape: Tape) -> None:
        self._connection, self._tape = connection, tape
        self._patience = asyncio.timeout(None)
        self._left_early = self._chunked = False

    def _client_left(self) -> None:
        self._left_early = not self._tape.looks_whole()
        self._patience.reschedule(asyncio.get_running_loop().time() + _READ_ON_SECONDS)

    async def run(self, client: httpx2.AsyncClient, request: httpx2.Request) -> None:
        ending: Ending
        try:
            async with self._patience:
                self._connection.on_gone = self._client_left
                response = await client.send(request, stream=True)
                try:
                    ending = await self._pass_on(response)
                finally:
                    await response.aclose()
        except TimeoutError:
            ending = "client_left" if self._left_early else "unknown"
        finally:
            self._connection.on_gone = None
        # Sealing first means that the cassette is there once the client sees the end.
        await asyncio.to_thread(self._tape.end, ending)
        if ending == "clean" and self._chunked:
            self._connection.write(wire.LAST_CHUNK)
        for sent in WIRE_ENDINGS:
            if sent == ending:
                self._connection.end(sent)

    async def _pass_on(self, response: httpx2.Response) -> Ending:
        connection, tape = self._connection, self._tape
        pairs = [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.headers.raw]
        headers = dict(pairs)
        bodiless = response.status_code in wire.NO_BODY or response.request.method == "HEAD"
        self._chunked = chunked = "transfer-encoding" in headers and not bodiless
        tape.begin(response.status_code, pairs)
        connection.write(wire.head(response.status_code, (pair for pair in pairs if pair[0] not in _NOT_RETURNED)))
        try:
            async for raw in response.aiter_raw():
                if self._left_early:
                    return "client_left"
                tape.add(raw)
                connection.write(wire.chunk(raw) if chunked else raw)
                await connection.drain()
        except httpx2.TransportError as error:
            return ending_of(headers, error)
        return "clean" if bodiless else ending_of(headers, None)


def _trust(ca_file: str | None) -> ssl.SSLContext | bool:
    if not ca_file:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise StreamcorpusError(f"--ca-file {ca_file}: no PEM certificate can be read: {describe(error)}") from None
    return context
