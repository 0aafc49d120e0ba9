"""Model names that misbehave on demand, in every dialect, with no key and no cassettes of your own."""

import re
from functools import cache

from msgspec.structs import replace

from streamcorpus.config.configuration import DEFAULT, Configuration, shipped
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError, unknown
from streamcorpus.core.model import Exchange, Request, Response
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.bedrock import InvokeAnthropic, InvokeNova
from streamcorpus.dialects.registry import Dialects
from streamcorpus.dialects.request import asks_for_stream
from streamcorpus.interop.files import Search
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.mutators.http import error_response
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import CONTROL, Variant

PREFIX = "sandbox-"
_ALIASES = {"ok": CONTROL, "stream-truncate": "cut-at-event", "stream-error": "error-event"}
_CHAT_MESSAGE = re.compile(rb'"message":\{"role":"assistant","content":(%s)\}' % jsontext.STRING)


def dialect_of(request: Request, dialects: Dialects) -> type[Dialect] | None:
    if "/invoke-with-response-stream" in request.url:  # a sandbox name does not tell the model's family
        return InvokeAnthropic if b'"anthropic_version"' in request.body else InvokeNova
    return dialects.for_url(request.url.replace(":generateContent", ":streamGenerateContent"))


def answer(model: str, request: Request, configuration: Configuration) -> Response:
    name, dialect = model.removeprefix(PREFIX), dialect_of(request, DEFAULT.dialects)
    if dialect is None:
        raise StreamcorpusError(f"the sandbox knows no API at {request.url.partition('?')[0]}")
    if status := re.fullmatch(r"status-([2-5]\d\d)", name):
        return error_response(dialect, int(status[1]), f"The sandbox answers with status {status[1]}.")
    if name not in _ALIASES and name not in catalogue.mutators(configuration):
        raise unknown(
            "sandbox model", model, (PREFIX + each for each in (*_ALIASES, *catalogue.mutators(configuration)))
        )
    variant = _variant(configuration, dialect.name, _ALIASES.get(name, name))
    reply = variant.source.answer.whole_reply()
    if name == "ok" and reply and not asks_for_stream(request):
        return Response(200, {"content-type": "application/json"}, [jsontext.dumps(reply)])
    if request.url.startswith("/api/generate"):
        variant = _variant(configuration, dialect.name, _ALIASES.get(name, name), generate=True)
    return variant.response()


@cache
def _shipped() -> list[Exchange]:
    found = Search([str(shipped())], DEFAULT).all()
    return sorted(found, key=lambda exchange: not exchange.name.endswith("/text"))


@cache
def _variant(configuration: Configuration, dialect: str, mutator: str, generate: bool = False) -> Variant:
    """The mutator's most telling variant: one that is scored, after some text and before the rest."""
    for exchange in _shipped():
        if exchange.cassette.meta.dialect == dialect:
            found = list(
                catalogue.variants(Source(_as_generate(exchange) if generate else exchange, configuration), mutator)
            )
            if found:
                return min(found, key=_dullness)
    raise StreamcorpusError(f"{mutator} has no site in the sandbox's {dialect} streams")


def _dullness(variant: Variant) -> tuple[bool, ...]:
    return (variant.expect == "undetectable", "mid-delta" not in variant.id, "-delta" not in variant.damage.site)


def _as_generate(exchange: Exchange) -> Exchange:
    response = exchange.cassette.response
    chunks = [_CHAT_MESSAGE.sub(rb'"response":\1', response.body)]
    return replace(exchange, cassette=replace(exchange.cassette, response=replace(response, chunks=chunks, times=None)))
