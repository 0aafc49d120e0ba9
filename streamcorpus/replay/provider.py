"""An offline provider. It answers from cassettes, the sandbox or a variant's id, and never from the network."""

import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import unquote

from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange, Request
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.request import model_of
from streamcorpus.framing import sniff
from streamcorpus.interop.files import is_stream
from streamcorpus.mutate import catalogue
from streamcorpus.redaction.redactor import redacted
from streamcorpus.replay import sandbox
from streamcorpus.replay.matching import Matcher
from streamcorpus.transport import wire
from streamcorpus.transport.connection import Connection
from streamcorpus.transport.wire import Wire

VARIANT_HEADER = "x-streamcorpus-variant"
_VARIANT_IN_PATH = re.compile(r"/variants/(.+?:(?:clean|close|fin|short|rst|hold))(?:[/?]|$)")


class Provider:
    def __init__(
        self,
        exchanges: list[Exchange],
        configuration: Configuration,
        speed: float | None = None,
        only: str | None = None,
        on_miss: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._configuration = configuration
        self._exchanges = [redacted(exchange, configuration) for exchange in exchanges]
        self._by_name = {exchange.name: exchange for exchange in self._exchanges}
        self._matcher = Matcher(self._exchanges, configuration)
        self._speed, self._only, self._on_miss = speed, only, on_miss
        self._recorded = lru_cache(256)(self._encode_recorded)
        self._variant = lru_cache(64)(self._encode_variant)
        self.misses: list[str] = []
        if only:
            self._variant(only)

    def __call__(self, connection: Connection, request: Request) -> None:
        try:
            connection.send(self._answer(request), self._speed)
        except RecursionError:
            connection.send(wire.refusal(400, "the request's JSON is nested too deeply"))
        except StreamcorpusError as miss:
            self.misses.append(str(miss))
            self._on_miss(str(miss))
            body = (sandbox.dialect_of(request, self._configuration.dialects) or Dialect).http_error(404, str(miss))[1]
            connection.send(wire.refusal(404, str(miss), body))

    def _answer(self, request: Request) -> Wire:
        in_path = _VARIANT_IN_PATH.match(unquote(request.url))
        if wanted := (in_path and in_path[1]) or request.headers.get(VARIANT_HEADER) or self._only:
            return self._variant(wanted)
        if sandbox.PREFIX in request.url or sandbox.PREFIX.encode() in request.body:
            model = model_of(request) or ""
            if model.startswith(sandbox.PREFIX):
                return wire.encode(sandbox.answer(model, request, self._configuration))
        if candidates := self._matcher.candidates(request):
            return self._recorded(self._matcher.take(candidates).name)
        raise StreamcorpusError(self._matcher.explain(request))

    def _encode_variant(self, wanted: str) -> Wire:
        return wire.encode(
            catalogue.find(
                catalogue.mutable(self._exchanges, self._configuration.dialects)[0], self._configuration, wanted
            ).response()
        )

    def _encode_recorded(self, name: str) -> Wire:
        cassette = self._by_name[name].cassette
        response = cassette.response
        if (
            cassette.meta.provenance == "imported"
            and is_stream(cassette, self._configuration.dialects)
            and (kind := sniff(response.body[:64]))
        ):
            headers = {"content-type": kind.content_type} | response.headers
            response = replace(response, headers=headers, chunks=[raw for raw, _ in kind.split(response.body)])
        return wire.encode(response)
