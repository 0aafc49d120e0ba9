"""What the guard does with one response: whether it is an LLM stream, and when its verdict is due."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from streamcorpus.config.configuration import in_effect
from streamcorpus.contract.checker import Rules
from streamcorpus.contract.guarding_lazily import LazyChecker
from streamcorpus.contract.verdict import Verdict
from streamcorpus.contract.wrappers import IncompleteStream
from streamcorpus.core.model import Request
from streamcorpus.framing import EventStream, Ndjson, Sse
from streamcorpus.transport import hook

OnIncomplete = Callable[[Verdict], object]

_STREAM_TYPES = (Sse.content_type, Ndjson.content_type, EventStream.content_type)
_NOT_ANSWERS = (None, "mcp", "a2a")  # the clients of these protocols handle their errors, and resume them
_NOT_STREAMED = "the reply came as one JSON object, in which an SDK finds no events; `text` holds the answer"
_RESUMES = re.compile(r"[?&](starting_after|last_event_id)=")


class Terms(NamedTuple):
    expect_json: bool
    rules: Rules
    on_incomplete: OnIncomplete | None

    @classmethod
    def of(cls, expect_json: bool, rules: Rules, on_incomplete: OnIncomplete | None) -> "Terms":
        """The lists are read once, as every stream needs them and a generator would be spent on the first."""
        kept: Any = {name: tuple(value) if isinstance(value, Iterator) else value for name, value in rules.items()}
        return cls(expect_json, kept, on_incomplete)


class Watch(hook.Listener):
    decoded = True

    def __init__(self, terms: Terms, request: Request) -> None:
        self._terms, self._request = terms, request
        self._checker: LazyChecker | None = None  # only while the verdict is open

    def begin(self, response: Any) -> bool:
        return self.take_head(response.status_code, response.headers)

    def take_head(self, status: int, headers: Mapping[str, str]) -> bool:
        request = self._request
        lacks_its_start = "last-event-id" in request.headers or _RESUMES.search(request.url)
        if not 200 <= status < 300 or lacks_its_start:
            return False
        content_type = headers.get("content-type", "").lower()
        if not (content_type.startswith(_STREAM_TYPES) or self._asked_for_stream):
            return False
        rules: Rules = {"url": request.url, **self._terms.rules}
        self._checker = LazyChecker(self._terms.expect_json, **rules)
        return True

    @cached_property
    def _asked_for_stream(self) -> bool:
        """A path such as /api/chat may be anyone's, so the request must also name a model."""
        request = self._request
        dialect = in_effect().dialects.asked_for(request) if request.method == "POST" else None
        return bool(dialect and dialect.streams(request) and dialect.model_of(request))

    def shortcut(self) -> Callable[[bytes], bool] | None:
        return self._checker.put_off if self._checker else None

    def pass_on(self, chunk: bytes) -> Iterator[bytes]:
        """The chunk as it is, unless it ends a bad answer: then only the events before that end."""
        if (checker := self._checker) is None:
            yield chunk
            return
        before_end = checker.read_until_end(chunk)
        if before_end is not None and (failure := self._conclude(checker)):
            if before_end:
                yield chunk[:before_end]
            raise failure
        # The SDK sees an error event first, so that it can raise its own exception for it.
        failure = self._conclude(checker) if self._checker and checker.answer.error else None
        yield chunk
        if failure:
            raise failure

    def end(self, error: BaseException | None) -> None:
        if self._checker and (failure := self._conclude(self._checker, error)):
            raise failure from error

    def _conclude(self, checker: LazyChecker, error: BaseException | None = None) -> IncompleteStream | None:
        self._checker = None
        verdict = checker.finish(error)
        if verdict.ok and not checker.answer.streamed and checker.answer.framing is not Ndjson:
            verdict = replace(verdict, ok=False, why="not_streamed", action="fail", detail=_NOT_STREAMED)
        if verdict.ok or not self._is_an_answer(checker, verdict):
            return None
        if self._terms.on_incomplete is None:
            return IncompleteStream(verdict)
        self._terms.on_incomplete(verdict)
        return None

    def _is_an_answer(self, checker: LazyChecker, verdict: Verdict) -> bool:
        if not checker.answer.streamed:
            return self._asked_for_stream
        if self._terms.rules.get("dialect"):
            return True
        if verdict.dialect in _NOT_ANSWERS:
            return False
        return self._asked_for_stream or checker.answer.first.delivered or checker.answer.started
