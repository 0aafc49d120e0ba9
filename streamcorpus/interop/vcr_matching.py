"""Let vcrpy's matchers, its own and a suite's, compare a live request with a redacted one.

A persister is never shown the live request, so this wraps the one function through which vcrpy
compares two requests. It changes nothing for a request that did not come from our persister.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from typing import Any

import vcr.cassette
from vcr.request import Request as VcrRequest

from streamcorpus.config.configuration import Configuration, in_effect
from streamcorpus.core.model import Meta, Request
from streamcorpus.interop.exchange import body_bytes, request_of
from streamcorpus.redaction import markers, prompts
from streamcorpus.redaction.redactor import Redactor


class Stored(VcrRequest):  # type: ignore[misc]
    """A request that was loaded from a cassette of ours. vcrpy's filters copy it, so it holds only plain data."""

    kind_of_markers: re.Pattern[str] = markers.OF_BODY
    prompts_dropped = False
    accounts: frozenset[str] = frozenset()  # of the whole cassette


def plain(request: Any) -> Request:
    body = request.body.read() if hasattr(request.body, "read") else request.body
    if not isinstance(body, bytes | bytearray | str | dict | None):
        body = b"".join(map(body_bytes, body))
    data = bytes(body) if isinstance(body, bytearray) else body_bytes(body)
    return request_of(request.method, request.uri, dict(request.headers.items()), data)


_in_use: list[Configuration] = []


def install() -> None:
    """Called for each cassette that is loaded, which is when the configuration is looked up."""
    _in_use[:] = [in_effect(".")]
    _wrap()


@cache
def _wrap() -> None:
    match: Callable[[Any, Any, Any], bool] = vcr.cassette.requests_match

    @wraps(match)
    def requests_match(live: Any, stored: Any, matchers: Any) -> bool:
        return match(*(_comparable(live, stored) if isinstance(stored, Stored) else (live, stored)), matchers)

    vcr.cassette.requests_match = requests_match


def _comparable(live: Any, stored: Stored) -> tuple[Any, Any]:
    """Both as they would be stored. A filter may have put real values back into the stored one."""
    recorded = _redacted(plain(stored), drop=False)
    asked = _redacted(plain(live), drop=stored.prompts_dropped and not isinstance(live, Stored))
    url = recorded.url if markers.fits(recorded.url, asked.url, markers.OF_URL, stored.accounts) else asked.url
    body = asked.body
    if stored.kind_of_markers.search(recorded.body.decode("latin-1")):
        was, now = (prompts.canonical(prompts.parsed(each)) for each in (recorded.body, body))
        body = recorded.body if markers.fits(was, now, stored.kind_of_markers, stored.accounts) else body
    return (
        VcrRequest(asked.method, url, body or None, asked.headers),
        VcrRequest(recorded.method, recorded.url, recorded.body or None, recorded.headers),
    )


def _redacted(request: Request, drop: bool) -> Request:
    return _remembered(request.method, request.url, tuple(request.headers.items()), request.body, drop, _in_use[0])


@lru_cache(maxsize=256)
def _remembered(
    method: str, url: str, headers: tuple[tuple[str, str], ...], body: bytes, drop: bool, configuration: Configuration
) -> Request:
    redactor = Redactor(Request(method, url, dict(headers), body), configuration.plus(drop), all_headers=True)
    return redactor.start(Meta("imported"))[1] if drop else redactor.request
