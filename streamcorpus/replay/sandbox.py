"""Model names that misbehave on demand, in every dialect, with no key and no cassettes of your own."""

import re

from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError, unknown
from streamcorpus.core.model import Exchange, Request, Response
from streamcorpus.corpus.sources import shipped_streams
from streamcorpus.dialects.base import FAULT, Dialect
from streamcorpus.judge.shape import Shape, shape_of
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.mutators.http import error_response
from streamcorpus.mutate.stream import Stream
from streamcorpus.mutate.variant import CONTROL, Variant

PREFIX = "sandbox-"
_ALIASES = {"ok": CONTROL, "stream-truncate": "cut-at-event", "stream-error": "error-event", "fail": "cut-at-event"}
_ONCE = "-once"


class Sandbox:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._variants: dict[tuple[str, str], Variant] = {}
        self._failed: set[tuple[str, Shape]] = set()
        self._awaited: dict[str, Shape] = {}  # by model: the request that has just failed

    def _has_failed(self, model: str, shape: Shape) -> bool:
        """Each prompt fails once. The retry may differ from it a little, as by a timestamp."""
        awaited = self._awaited.pop(model, None)
        if (model, shape) in self._failed or (awaited and awaited.matches(shape)):
            return True
        self._failed.add((model, shape))
        self._awaited[model] = shape
        return False

    def answer(self, model: str, request: Request) -> Response:
        name, path = model.removeprefix(PREFIX), request.url.partition("?")[0]
        if (dialect := self._configuration.dialects.asked_for(request)) is None:
            raise StreamcorpusError(f"the sandbox knows no API at {path}")
        if name.endswith(_ONCE):
            self.answer(model.removesuffix(_ONCE), request)  # a misspelt name is an error every time
            shape = shape_of(dialect.conversation(request), request.body)
            name = "ok" if self._has_failed(model, shape) else name.removesuffix(_ONCE)
        if status := re.fullmatch(r"status-([2-5]\d\d)", name):
            return error_response(dialect, int(status[1]), f"The sandbox answers with status {status[1]}.")
        if name not in (names := (*_ALIASES, *catalogue.mutators(self._configuration))):
            raise unknown("sandbox model", model, (PREFIX + each for each in names))
        key = request.url, _ALIASES.get(name, name)
        if key not in self._variants or self._variants[key].stream.dialect is not dialect:
            self._variants[key] = self._variant(dialect, key[1], request)
        variant = self._variants[key]
        return variant.response() if dialect.streams(request) else _without_streaming(variant)

    def _variant(self, dialect: type[Dialect], mutator: str, request: Request) -> Variant:
        """The mutator's most telling variant: one that is scored, after some text and before the rest."""
        for exchange in shipped_streams(dialect.name):
            stream = Stream(_as_asked(exchange, dialect, request), self._configuration)
            if found := list(catalogue.variants(stream, mutator)):
                return min(found, key=_dullness)
        raise StreamcorpusError(f"{mutator} has no site in the sandbox's {dialect.name} streams")


def _dullness(variant: Variant) -> tuple[bool, ...]:
    return (
        variant.expect == "undetectable",
        "mid-delta" not in variant.damage.site,
        "-delta" not in variant.damage.site,
    )


def _as_asked(exchange: Exchange, dialect: type[Dialect], request: Request) -> Exchange:
    response = exchange.cassette.response
    if (body := dialect.as_asked(request, response.body)) == response.body:
        return exchange
    return replace(exchange, cassette=replace(exchange.cassette, response=replace(response, chunks=[body], times=None)))


def _without_streaming(variant: Variant) -> Response:
    """What becomes of the same answer or fault when it is one JSON reply."""
    response, dialect = variant.response(), variant.stream.dialect
    answer = dialect()
    answer.read(dialect.framing().feed(response.body))
    if variant.expect in ("accept", "either"):
        answer = variant.stream.answer
    if response.status != 200:
        return response
    if answer.error:
        return error_response(dialect, 500, FAULT)
    is_whole = answer.finished and answer.terminal
    if (reply := (answer if is_whole else variant.stream.answer).whole_reply()) is None:
        return response
    body = jsontext.dumps(reply)
    return Response(200, {"content-type": "application/json"}, [body if is_whole else body[: len(body) // 2]], "clean")
