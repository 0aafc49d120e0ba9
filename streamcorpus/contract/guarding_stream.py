"""What the guard does with one response: whether it is an LLM stream, and when its verdict is due."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from streamcorpus import framing
from streamcorpus.config.configuration import in_effect
from streamcorpus.contract.checker import Checker, Rules
from streamcorpus.contract.verdict import Verdict
from streamcorpus.contract.wrappers import IncompleteStream
from streamcorpus.core.model import Request
from streamcorpus.framing import EventStream, Framing, Ndjson, Sse
from streamcorpus.framing.base import DONE
from streamcorpus.transport import hook

OnIncomplete = Callable[[Verdict], object]

_STREAM_TYPES = (Sse.content_type, Ndjson.content_type, EventStream.content_type)
_NOT_ANSWERS = (None, "mcp", "a2a")  # the clients of these protocols handle their errors, and resume them
_RESUMES = re.compile(r"[?&](starting_after|last_event_id)=")
_DONE_LINE = re.compile(rb"[\r\n]data: ?\[DONE\]")
_TAIL = len(b"\ndata: [DONE]") - 1


class Terms(NamedTuple):
    expect_json: bool
    rules: Rules
    on_incomplete: OnIncomplete | None

    @classmethod
    def of(cls, expect_json: bool, rules: Rules, on_incomplete: OnIncomplete | None) -> "Terms":
        """The lists are read once, as every stream needs them and a generator would be spent on the first."""
        rules = rules.copy()
        for name in ("allow_finish", "required_keys"):
            if not isinstance(values := rules.get(name, ""), str):
                rules[name] = tuple(values)
        return cls(expect_json, rules, on_incomplete)


class Watch(hook.Listener):
    decoded = True

    def __init__(self, terms: Terms, request: Request) -> None:
        self._terms, self._request = terms, request
        self._checker: Checker | None = None  # only while the verdict is open
        self._framing: type[Framing] | None = None
        self._tail = b"\n"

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
        self._checker = Checker(self._terms.expect_json, **rules)
        return True

    @cached_property
    def _asked_for_stream(self) -> bool:
        """A path such as /api/chat may be anyone's, so the request must also name a model."""
        request = self._request
        dialect = in_effect().dialects.asked_for(request) if request.method == "POST" else None
        return bool(dialect and dialect.streams(request) and dialect.model_of(request))

    def pass_on(self, chunk: bytes) -> Iterator[bytes]:
        """The chunk as it is, unless it ends a bad answer: then only the events before that end."""
        checker, passed = self._checker, 0
        if checker is None:
            yield chunk
            return
        self._framing = self._framing or framing.sniff(chunk)
        for piece in (self._framing or Sse).pieces(chunk) if self._framing is not EventStream else (chunk,):
            checker._read(piece)
            if failure := self._at_terminal(checker, piece):
                if passed:
                    yield chunk[:passed]
                raise failure
            if self._checker is None:
                break
            passed += len(piece)
        # The SDK sees an error event first, so that it can raise its own exception for it.
        failure = self._conclude(checker) if self._checker and checker._reader.answer.error else None
        yield chunk
        if failure:
            raise failure

    def end(self, error: BaseException | None) -> None:
        if self._checker and (failure := self._conclude(self._checker, error)):
            raise failure from error

    def _at_terminal(self, checker: Checker, piece: bytes) -> IncompleteStream | None:
        recent = self._tail + piece
        self._tail = recent[-_TAIL:]
        if DONE in recent and _DONE_LINE.search(recent):  # SDKs stop here, whatever the dialect
            return self._conclude(checker)
        if not checker.terminal:
            return None
        # With no sentinel, more may follow a finish reason. Only a reason that is not allowed settles it.
        if checker._reader.answer.has_sentinel or checker._verdict().action == "surface":
            return self._conclude(checker)
        return None

    def _conclude(self, checker: Checker, error: BaseException | None = None) -> IncompleteStream | None:
        self._checker = None
        verdict = checker.finish(error)
        if verdict.ok or not self._is_an_answer(checker, verdict):
            return None
        if self._terms.on_incomplete is None:
            return IncompleteStream(verdict)
        self._terms.on_incomplete(verdict)
        return None

    def _is_an_answer(self, checker: Checker, verdict: Verdict) -> bool:
        if self._terms.rules.get("dialect"):
            return True
        if verdict.dialect in _NOT_ANSWERS:
            return False
        return self._asked_for_stream or checker._reader.answer.first.delivered or checker._reader.answer.started
