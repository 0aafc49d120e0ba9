"""Find the recording for a request: by method, path and canonical JSON body, after the same redaction."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.model import Exchange, Request
from streamcorpus.dialects.registry import Dialects
from streamcorpus.dialects.request import canonical, without_prompts
from streamcorpus.interop.exchange import request_of
from streamcorpus.redaction.redactor import Redactor

_ORIGIN = re.compile(r"\w+://[^/]*")


class Matcher:
    """The exchanges must have been through the redactor."""

    def __init__(self, exchanges: Iterable[Exchange], configuration: Configuration) -> None:
        self._configuration = configuration
        self._by_body: defaultdict[tuple[str, bool, str], dict[str, list[Exchange]]] = defaultdict(dict)
        self._served: Counter[int] = Counter()
        self._forms: set[bool] = set()  # whether recordings have their prompts dropped, kept, or both
        self._requestless: list[Exchange] = []
        for exchange in exchanges:
            request, dropped = exchange.cassette.request, exchange.cassette.meta.prompts_dropped
            self._forms.add(dropped)
            if request.url:
                key = request.method, dropped, self._comparable(request.body)
                self._by_body[key].setdefault(_path(request.url), []).append(exchange)
            else:
                self._requestless.append(exchange)

    def _comparable(self, body: bytes) -> str:
        try:
            value = jsontext.loads(body)
            for field in self._configuration.settings.ignore_fields:
                parent, _, last = field.rpartition(".")
                for holder in jsontext.pluck(value, parent):
                    if isinstance(holder, dict):
                        holder.pop(last, None)
            return canonical(value)
        except (ValueError, RecursionError):
            return canonical(body.decode("latin-1"))

    def _redacted(self, request: Request) -> Request:
        if "content-encoding" in request.headers:
            request = request_of(request.method, request.url, request.headers, request.body)
        redactor = Redactor(request, self._configuration)
        return Request(request.method, redactor.url, {}, redactor.body)

    def _key(self, request: Request, dropped: bool) -> tuple[str, bool, str]:
        return (request.method, dropped, self._comparable(without_prompts(request.body) if dropped else request.body))

    def candidates(self, request: Request) -> list[Exchange]:
        """Every recording of this request, in order. A raw capture has no request, and answers any."""
        request = self._redacted(request)
        path = _path(request.url)
        for dropped in self._forms:
            by_path = self._by_body.get(self._key(request, dropped), {})
            found = by_path.get(path) or next(
                (v for k, v in by_path.items() if _is_prefixed(k, path, self._configuration.dialects)), None
            )
            if found:
                return found
        return self._requestless

    def take(self, candidates: list[Exchange]) -> Exchange:
        """Repeats get the recordings in order, and then stay on the last."""
        turn = self._served[id(candidates)]
        self._served[id(candidates)] = turn + 1
        return candidates[min(turn, len(candidates) - 1)]

    def explain(self, request: Request) -> str:
        """Why nothing matched: a diff against the nearest recording."""
        request = self._redacted(request)
        path = _path(request.url)
        wanted = {dropped: _lines(path, self._key(request, dropped)) for dropped in self._forms}
        nearest: tuple[int, list[str], list[str], str] | None = None
        for key, by_path in self._by_body.items():
            for recorded_path, exchanges in by_path.items():
                lines = _lines(recorded_path, key)
                distance = len(set(lines) ^ set(wanted[key[1]]))
                if nearest is None or distance < nearest[0]:
                    nearest = distance, lines, wanted[key[1]], exchanges[0].name
        message = f"no recording matches {request.method} {path}"
        if nearest is None:
            return message
        diff = difflib.unified_diff(nearest[1][:2000], nearest[2][:2000], nearest[3], "this request", lineterm="", n=2)
        shown = [line[:200] for line, _ in zip(diff, range(40), strict=False)]
        return "\n".join([f"{message}; record it again, or pass --ignore FIELD. The nearest recording:", *shown])


def _path(url: str) -> str:
    return unquote(_ORIGIN.sub("", url, count=1).partition("?")[0])


def _is_prefixed(recorded: str, asked: str, dialects: Dialects) -> bool:
    """A recorded path may also hold the upstream's own prefix, such as Groq's /openai/v1."""
    suffix = asked.removeprefix("/v1") if asked.startswith("/v1/") else asked
    return recorded.endswith(suffix) and dialects.for_url(asked) in (None, dialects.for_url(recorded))


def _lines(path: str, key: tuple[str, bool, str]) -> list[str]:
    body: Any = jsontext.loads(key[2])
    return [f"{key[0]} {path}", *canonical(body, indent=2).split("\n")]
