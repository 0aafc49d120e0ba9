"""Text as it arrives, from a loop that cannot end quietly on an incomplete answer. Nothing here retries."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, Unpack

from msgspec.structs import replace

from streamcorpus.contract.checker import Checker, Rules
from streamcorpus.contract.conditions import heed_headers
from streamcorpus.contract.verdict import Verdict
from streamcorpus.transport import hook

_WHAT_TO_PASS = (
    "pass an HTTP response, a stream of the openai or anthropic SDK, or the body's raw bytes."
    " For any other SDK, call streamcorpus.guard(client) and read its stream as usual"
)
_REVISED = "the stream revised text that had already been yielded"


class IncompleteStream(Exception):
    """The stream was not a whole answer. `text` is what arrived, and `verdict.action` says what to do."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict, self.text = verdict, verdict.text

    def __str__(self) -> str:
        return f"{self.verdict.why}: {self.verdict.detail} ({self.verdict.chars} characters arrived)"

    @classmethod
    def behind(cls, error: BaseException) -> "IncompleteStream | None":
        """The IncompleteStream that `error` is, or that an SDK or a task group has wrapped in it."""
        waiting, seen = [error], set()
        while waiting:
            if isinstance(each := waiting.pop(), cls):
                return each
            if id(each) not in seen:
                seen.add(id(each))
                waiting += filter(None, (each.__context__, each.__cause__))
                waiting += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        return None


class _Checked:
    def __init__(self, response: Any, expect_json: bool = False, **rules: Unpack[Rules]) -> None:
        self._given = response  # an SDK may close the response when its stream is dropped
        self._response = response = _response_of(response)
        self._yielded: list[str] = []
        rules.setdefault("status", getattr(response, "status_code", None) or getattr(response, "status", 200))
        rules.setdefault("url", str(getattr(response, "url", "")))
        self._checker = Checker(expect_json, **rules)
        self._error: Exception | None = None
        self._verdict: Verdict | None = None

    @property
    def verdict(self) -> Verdict:
        if self._verdict is None:
            raise RuntimeError("there is no verdict before the stream has been read to its end")
        return self._verdict

    def _conclude(self) -> Iterator[str]:
        verdict, yielded = self._checker.finish(self._error), "".join(self._yielded)
        verdict = heed_headers(verdict, getattr(self._response, "headers", {}))
        agrees = verdict.text.startswith(yielded)
        if verdict.ok and not agrees:
            verdict = replace(verdict, ok=False, why="inconsistent", action="fail", detail=_REVISED)
        self._verdict = verdict
        if agrees and (rest := verdict.text[len(yielded) :]):
            yield rest
        if not verdict.ok:
            raise IncompleteStream(verdict) from self._error

    def _feed(self, chunk: bytes) -> str:
        if not isinstance(chunk, bytes | bytearray | memoryview):
            raise TypeError(f"{type(self).__name__}() was given a stream of {type(chunk).__name__}; {_WHAT_TO_PASS}")
        if text := self._checker.feed(chunk):
            self._yielded.append(text)
        return text

    def _unreadable(self, hint: str) -> TypeError:
        return TypeError(f"{type(self).__name__}() cannot read this {type(self._given).__name__}; {hint}")


class iter_text(_Checked):
    """Iterate over the text of a requests, httpx or httpx2 response, an SDK's stream, or an iterable of bytes.

    The loop raises IncompleteStream instead of ending if the answer is not whole.
    """

    def __iter__(self) -> Iterator[str]:
        for chunk in self._chunks():
            if text := self._feed(chunk):
                yield text
        yield from self._conclude()

    def _chunks(self) -> Iterator[bytes]:
        response = self._response
        if isinstance(self._given, AsyncIterable) and not isinstance(self._given, Iterable):
            raise self._unreadable("use aiter_text, with `async for`")
        if hasattr(response, "iter_content"):
            source = _requests_chunks(response)
        elif hasattr(response, "iter_bytes"):
            source = response.iter_bytes()
        else:
            try:
                source = iter([response] if isinstance(response, bytes | bytearray) else response)
            except TypeError:
                raise self._unreadable(_WHAT_TO_PASS) from None
        try:
            yield from source
        except Exception as error:
            self._error = error


class aiter_text(_Checked):
    """`iter_text` for `async for`, over an httpx, httpx2 or aiohttp response or an async iterable of bytes."""

    async def __aiter__(self) -> AsyncIterator[str]:
        async for chunk in self._chunks():
            if text := self._feed(chunk):
                yield text
        for text in self._conclude():
            yield text

    async def _chunks(self) -> AsyncIterator[bytes]:
        response = self._response
        if isinstance(self._given, Iterable) and not isinstance(self._given, AsyncIterable):
            raise self._unreadable("use iter_text, with a plain `for`")
        if hasattr(response, "aiter_bytes"):
            source = response.aiter_bytes()
        elif hasattr(response, "content"):
            source = aiter(response.content.iter_any())
        elif isinstance(response, AsyncIterable):
            source = aiter(response)
        else:
            raise self._unreadable(_WHAT_TO_PASS)
        try:
            async for chunk in source:
                yield chunk
        except Exception as error:
            self._error = error


def _response_of(given: Any) -> Any:
    """The httpx response inside an SDK's stream, else what was given."""
    for each in (given, *(getattr(given, name, None) for name in ("response", "_response", "http_response"))):
        if each is not None and hasattr(each, "iter_raw"):
            if each.is_stream_consumed and not hasattr(each, "_content"):
                raise TypeError("this stream has been read already, at least in part; pass it before reading from it")
            hook.release(each)  # from a guard: the caller's own rules apply to this stream
            return each
    return given


def _requests_chunks(response: Any) -> Iterator[bytes]:
    """`iter_content` waits for the whole of a body that is not chunked; `read1` gives what is there."""
    if getattr(response.raw, "chunked", True) or response.raw.closed:
        yield from response.iter_content(None)
    else:
        yield from iter(lambda: response.raw.read1(1 << 16, decode_content=True), b"")
