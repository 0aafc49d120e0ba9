"""An offline provider. It answers from cassettes, the sandbox or a variant's id, and never from the network."""

import os
import re
from collections.abc import Callable
from functools import lru_cache, partial
from urllib.parse import unquote

from msgspec.structs import replace

from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange, Request, Response
from streamcorpus.dialects.base import Dialect
from streamcorpus.framing import in_frames, sniff
from streamcorpus.interop.files import Search, is_stream
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.variant import Variant
from streamcorpus.redaction import headers
from streamcorpus.redaction.redactor import redacted
from streamcorpus.replay import environment, sandbox
from streamcorpus.replay.addresses import Address, Door
from streamcorpus.replay.matching import Matcher, Miss, Recording
from streamcorpus.replay.offline import ORIGIN_HEADER
from streamcorpus.transport import wire
from streamcorpus.transport.connection import Connection
from streamcorpus.transport.server import LOOPBACK, Server
from streamcorpus.transport.wire import Wire

VARIANT_HEADER = "x-streamcorpus-variant"
_VARIANT_IN_PATH = re.compile(r"/variants/(.+?:(?:clean|close|fin|short|rst|hold))(?:[/?]|$)")
_REMEMBERED_BYTES = 1 << 16


class Provider:
    def __init__(
        self,
        search: Search,
        speed: float | None = None,
        only: str | None = None,
        on_miss: Callable[[str], None] = lambda message: None,
        damage: str | None = None,
    ) -> None:
        """`only` is a variant for every request. `damage` is one for its own turn, once."""
        self._configuration = configuration = search.configuration
        self._exchanges = [redacted(exchange, configuration) for exchange in search.all()]
        self._by_name = {exchange.name: exchange for exchange in self._exchanges}
        self._matcher = Matcher(filter(_has_request, self._exchanges), configuration)
        self._captures = _captures(self._exchanges, search.paths)
        self._sandbox = sandbox.Sandbox(configuration)
        self._speed, self._only, self._on_miss = speed, only, on_miss
        self._recorded = lru_cache(256)(self._encode_recorded)
        self._variant = lru_cache(64)(self._encode_variant)
        self._found = lru_cache(256)(self._find)
        self.misses: list[str] = []
        self.on_request: Callable[[Request], None] = lambda request: None
        # What this returns is sent in a recording's place, and a repeat of the request gets that recording.
        self.intercept: Callable[[Request, Exchange], Response | None] | None = None
        self._owed: dict[int, Exchange] = {}
        self.undelivered: Variant | None = None  # the damage, until its turn has come
        if only and damage:
            raise StreamcorpusError("a variant is either for every request or for one turn; give one of the two")
        if only:
            self._variant(only)
        if damage:
            self.undelivered, self.intercept = self._named(damage), self._damage_once

    def _damage_once(self, request: Request, exchange: Exchange) -> Response | None:
        if (variant := self.undelivered) is None or variant.stream.name != exchange.name:
            return None
        self.undelivered = None
        return variant.response()

    def listen(self, server: Server, port: int = 0, host: str = LOOPBACK) -> tuple[list[str], dict[str, str]]:
        """The addresses, one for each upstream of a run as in `record`, and the SDKs' variables.

        An SDK for which only some of the recordings are meant gets a port of its own.
        """
        upstreams = self._matcher.upstreams
        numbers = range(min(max((each.number for each in upstreams), default=0), 64) + 1)
        origins = [server.listen(partial(self._serve, Door(number=n)), port and port + n, host) for n in numbers]
        by_ranks: dict[tuple[int | None, ...], str] = {}
        variables: dict[str, str] = {}
        for sdk in environment.SDKS:
            ranks = tuple(Door(sdk).rank(each) for each in upstreams)
            if None not in ranks and len(set(ranks)) <= 1 and not origins[1:]:
                by_ranks[ranks] = origins[0]
            elif ranks not in by_ranks:
                by_ranks[ranks] = server.listen(partial(self._serve, Door(sdk)), 0, host)
            variables |= environment.base_urls(by_ranks[ranks], [sdk])
        return origins, variables

    def _serve(self, door: Door, connection: Connection, request: Request) -> None:
        self.on_request(request)
        try:
            door = door._replace(origin=request.headers.get(ORIGIN_HEADER, ""))
            connection.send(self._answer(request, door), self._speed)
        except RecursionError:
            connection.send(wire.refusal(400, "the request's JSON is nested too deeply"))
        except StreamcorpusError as miss:
            self.misses.append(str(miss))
            self._on_miss(str(miss))
            body = (self._configuration.dialects.asked_for(request) or Dialect).http_error(404, str(miss))[1]
            connection.send(wire.refusal(404, str(miss), body))

    def _answer(self, request: Request, door: Door) -> Wire:
        in_path = _VARIANT_IN_PATH.match(unquote(request.url))
        if wanted := (in_path and in_path[1]) or request.headers.get(VARIANT_HEADER) or self._only:
            return self._variant(wanted)
        if sandbox.PREFIX in request.url or sandbox.PREFIX.encode() in request.body:
            model = self._configuration.dialects.model_of(request) or ""
            if model.startswith(sandbox.PREFIX):
                return wire.encode(self._sandbox.answer(model, request))
        find = self._found if len(request.body) < _REMEMBERED_BYTES else self._find
        try:
            recording = find(request.method, request.url, tuple(request.headers.items()), request.body, door)
            exchange = self._owed.pop(id(recording), None) or recording.take()
        except Miss:
            if (capture := self._capture(request)) is None:
                raise
            recording, exchange = None, capture
        if self.intercept and (response := self.intercept(request, exchange)):
            self._owed[id(recording)] = exchange
            return wire.encode(response)
        return self._recorded(exchange.name, request.headers.get("host", ""))

    def _find(self, method: str, url: str, fields: tuple[tuple[str, str], ...], body: bytes, door: Door) -> Recording:
        return self._matcher.find(Request(method, url, dict(fields), body), door)

    def _capture(self, request: Request) -> Exchange | None:
        """The next capture that is a stream of the API that is asked for. The last one stays."""
        dialect = self._configuration.dialects.asked_for(request)
        fitting = [each for each in self._captures if not dialect or each.cassette.meta.dialect in (None, dialect.name)]
        if fitting[1:]:
            self._captures.remove(fitting[0])
        return fitting[0] if fitting else None

    def _named(self, wanted: str) -> Variant:
        sources = catalogue.mutable(self._exchanges, self._configuration.dialects)[0]
        return catalogue.find(sources, self._configuration, wanted)

    def _encode_variant(self, wanted: str) -> Wire:
        return wire.encode(self._named(wanted).response())

    def _encode_recorded(self, name: str, host: str) -> Wire:
        """An address that the provider handed out, such as that of an upload, leads back here."""
        cassette = self._by_name[name].cassette
        response, theirs = cassette.response, Address.of(cassette.request.url).origin
        fields = {
            name: value.replace(f"{theirs}/", f"http://{host}/") if theirs and host and name in headers.URLS else value
            for name, value in response.headers.items()
        }
        response = replace(response, headers=fields)
        is_import = cassette.meta.provenance == "imported" and is_stream(cassette, self._configuration.dialects)
        if is_import and (kind := sniff(response.body[:64])):
            response = replace(
                response, headers={"content-type": kind.content_type} | fields, chunks=in_frames(response)
            )
        return wire.encode(response)


def _has_request(exchange: Exchange) -> bool:
    return bool(exchange.cassette.request.url) and not exchange.cassette.meta.body_unknown


def _captures(exchanges: list[Exchange], paths: list[str]) -> list[Exchange]:
    """A raw capture has no request to match. It answers if it was named, or is in a folder of nothing but streams."""
    named = {each.path for each in exchanges} & set(paths)
    with_requests = {each.path for each in exchanges if _has_request(each)}
    folders = [os.path.join(path, "") for path in paths if path not in named]
    own = tuple(folder for folder in folders if not any(path.startswith(folder) for path in with_requests))
    return [
        each
        for each in exchanges
        if not _has_request(each) and (each.path in named or (each.cassette.meta.dialect and each.path.startswith(own)))
    ]
