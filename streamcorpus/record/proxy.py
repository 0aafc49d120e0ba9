"""A reverse proxy that records. The client gets each chunk at once, and the ending that the upstream gave."""

import asyncio
import ipaddress
from contextlib import suppress
from functools import partial
from typing import Self
from urllib.parse import urlsplit

from msgspec import Struct

from streamcorpus import system
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.core.model import Request, Route
from streamcorpus.framing.coding import offered
from streamcorpus.record.dial import Dialler
from streamcorpus.record.relay import READ_ON_SECONDS, Relay
from streamcorpus.record.tape import Deck, Tape
from streamcorpus.record.upstream import Upstream
from streamcorpus.redaction.headers import TRANSPORT
from streamcorpus.replay import environment
from streamcorpus.transport import wire
from streamcorpus.transport.connection import Connection
from streamcorpus.transport.server import LOOPBACK, Server

_CONNECT_SECONDS = 30
_NOT_FORWARDED = TRANSPORT - {"content-encoding", "date"}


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
        self._diallers = {upstream: Dialler(upstream.base, network.ca_file) for upstream in upstreams}
        self._exchanges: set[asyncio.Task[None]] = set()
        self.unreachable = 0
        self.origins: list[str] = []
        self.environment: dict[str, str] = {}
        self._server = Server(system.event_loop_that_sees_resets())
        try:
            for upstream in upstreams:
                port = network.port and network.port + upstream.number
                self.origins.append(self._server.listen(partial(self._accept, upstream), port, network.host))
                self.environment |= environment.base_urls(self.origins[-1], upstream.sdks) | environment.direct()
        except StreamcorpusError:
            self._server.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.run(self._settle())
        self._server.close()

    async def _settle(self) -> None:
        if self._exchanges:  # closing the server cancels the rest, which seals them as interrupted
            await asyncio.wait(self._exchanges, timeout=READ_ON_SECONDS * 1.5)

    def _accept(self, upstream: Upstream, connection: Connection, request: Request) -> None:
        if not request.url.startswith("/") or not self._is_ours(request.headers.get("host", "localhost")):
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

    async def _forward(self, upstream: Upstream, client: Connection, request: Request) -> None:
        url, dialler = upstream.url(request.url), self._diallers[upstream]
        headers, route = (
            dict(wire.end_to_end(request.headers.items())),
            Route(request.url, upstream.sdks, upstream.number),
        )
        tape = Tape(self._deck, Request(request.method, url, headers, request.body), route)
        headers = {name: value for name, value in headers.items() if name not in _NOT_FORWARDED}
        headers["accept-encoding"] = offered(request.headers.get("accept-encoding", ""))
        if request.body or request.method in ("POST", "PUT", "PATCH"):
            headers["content-length"] = str(len(request.body))
        ours = partial(upstream.through, f"http://{request.headers.get('host', '')}")
        relay = Relay(client, tape, request.method, self._network.idle_timeout, ours)
        try:
            transport = await asyncio.wait_for(dialler.connect(relay), _CONNECT_SECONDS)
            ending = await relay.run(transport, dialler.head(request.method, url, headers) + request.body)
            if not relay.began and not client.gone:
                raise ConnectionError("it sent no HTTP response")
            # Sealing first means that the cassette is there once the client sees the end.
            await asyncio.to_thread(tape.end, ending)
        except (OSError, ValueError) as error:
            self.unreachable += 1
            message = f"cannot reach the upstream {upstream.shown}: {describe(error)}"
            self._deck.say(f"error: {message}")
            client.send(wire.refusal(502, message))
        else:
            if ending == "clean" and relay.chunked:
                client.write(wire.LAST_CHUNK)
            client.end(wire.REPLAYED_AS[ending])
        finally:
            tape.end("interrupted")
