"""Text as it arrives, from a loop that cannot end quietly on an incomplete answer. Nothing here retries."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Unpack

from streamcorpus.contract.checker import Checker, Rules
from streamcorpus.contract.verdict import Verdict


class IncompleteStream(Exception):
    """The stream was not a whole answer. `text` is what arrived, and `verdict.action` says what to do."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict, self.text = verdict, verdict.text

    def __str__(self) -> str:
        return f"{self.verdict.why}: {self.verdict.detail} ({self.verdict.chars} characters arrived)"


class _Checked:
    def __init__(self, response: Any, expect_json: bool = False, **rules: Unpack[Rules]) -> None:
        self._response = response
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
        self._verdict = self._checker.finish(self._error)
        if text := self._checker.new_text():
            yield text
        if not self._verdict.ok:
            raise IncompleteStream(self._verdict) from self._error


class iter_text(_Checked):
    """Iterate over the text of a requests, httpx or httpx2 response, or of any iterable of bytes.

    The loop raises IncompleteStream instead of ending if the answer is not whole.
    """

    def __iter__(self) -> Iterator[str]:
        for chunk in self._chunks():
            if text := self._checker.feed(chunk):
                yield text
        yield from self._conclude()

    def _chunks(self) -> Iterator[bytes]:
        response = self._response
        if hasattr(response, "iter_content"):
            source = _requests_chunks(response)
        else:
            source = iter(response.iter_bytes() if hasattr(response, "iter_bytes") else response)
        try:
            yield from source
        except Exception as error:
            self._error = error


class aiter_text(_Checked):
    """`iter_text` for `async for`, over an httpx, httpx2 or aiohttp response or an async iterable of bytes."""

    async def __aiter__(self) -> AsyncIterator[str]:
        async for chunk in self._chunks():
            if text := self._checker.feed(chunk):
                yield text
        for text in self._conclude():
            yield text

    async def _chunks(self) -> AsyncIterator[bytes]:
        response = self._response
        if hasattr(response, "aiter_bytes"):
            source = response.aiter_bytes()
        else:
            source = aiter(response.content.iter_any() if hasattr(response, "content") else response)
        try:
            async for chunk in source:
                yield chunk
        except Exception as error:
            self._error = error


def _requests_chunks(response: Any) -> Iterator[bytes]:
    """`iter_content` waits for the whole of a body that is not chunked; `read1` gives what is there."""
    if getattr(response.raw, "chunked", True) or response.raw.closed:
        yield from response.iter_content(None)
    else:
        yield from iter(lambda: response.raw.read1(1 << 16, decode_content=True), b"")
