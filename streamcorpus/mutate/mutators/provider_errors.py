"""The provider, or something in front of it, reports a failure after the status has been sent."""

import json
from collections.abc import Iterator

from streamcorpus.core import jsontext
from streamcorpus.core.model import Response
from streamcorpus.dialects.base import FAULT, Dialect, typed
from streamcorpus.mutate.closings import sentinel_of, then
from streamcorpus.mutate.conditions import has, is_sse, opens_with
from streamcorpus.mutate.labels import lenient
from streamcorpus.mutate.mutators.cuts import DEMAND_FINISH
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Build, Damage, mutator

_PAGE = b"<html>\n<head><title>502 Bad Gateway</title></head>\n<body><h1>502 Bad Gateway</h1></body>\n</html>\n"


def instead(source: Source, body: bytes, content_type: str | None = None) -> Build:
    """A 200 with another body."""
    headers = source.headers | ({"content-type": content_type} if content_type else {})
    return lambda: Response(200, headers, [body])


@mutator(
    "error-event",
    expects="`reject` before the finish reason, `either` after it; if the rest follows, `reject` only with `--strict`",
    fix="Check every event for the provider's error shape, and raise, even if the sentinel follows.",
)
def error_event(source: Source) -> Iterator[Damage]:
    """Sends the dialect's in-band error, then ends at once, sends the sentinel, or goes on to a natural finish."""
    if (event := source.outline.answer.error_event()) is None:
        return
    error = source.encode(event)
    for site, kept in source.boundaries():
        tails = {site: [error]}
        if sentinel_of(source) and kept <= source.expect.terminal:
            tails[f"{site}:then-sentinel"] = [error, sentinel_of(source)]
        for name, frames in tails.items():
            yield Damage(name, source.expect.failure(kept), source.end_with(kept, *frames), source.offset(kept))
    for site, kept in source.boundaries(1, source.expect.finish, few=True):
        build = source.splice(kept, kept, error, renumber=True)
        yield Damage(f"{site}:then-the-rest", source.expect.failure_passed_over(), build, source.offset(kept))


@mutator(
    "nested-error",
    only_if=opens_with("response.created"),
    expects="`reject`",
    fix="Read the code and message of an `error` event from the event itself, or from its `error` member.",
)
def nested_error(source: Source) -> Iterator[Damage]:
    """Sends a Responses `error` event whose fields are under `error`, not beside its type."""
    error = {"type": "server_error", "code": "server_error", "message": FAULT, "param": None}
    number = {"sequence_number": 0} if source.outline.answer.numbered else {}
    frame = source.encode(typed({"type": "error", **number, "error": error}))
    for site, kept in source.boundaries(last=source.expect.finish, few=True):
        yield Damage(site, source.expect.failure(kept), source.end_with(kept, frame), source.offset(kept))


@mutator(
    "error-in-chunk",
    only_if=has("chat-chunks"),
    expects="`reject`",
    fix="Look for a top-level `error` before skipping a chunk, and allow finish reasons by name.",
)
def error_in_chunk(source: Source) -> Iterator[Damage]:
    """Sends an ordinary-looking chat chunk with an `error`: finishing with `error`, or with no choices."""
    chat = source.outline.answer
    for site, kept in source.boundaries(last=source.expect.finish, few=True):
        for name, choices in {"finish-error": [chat.empty_choice(0, "error")], "no-choices": []}.items():
            chunk = source.encode(chat.chunk(choices, error={"code": 502, "message": FAULT}))
            build = source.cut(kept, chunk, sentinel_of(source))
            yield Damage(f"{site}:{name}", source.expect.failure(kept), build, source.offset(kept))


@mutator("error-field", only_if=has("chat-chunks"), expects="`reject`", fix=DEMAND_FINISH)
def error_field(source: Source) -> Iterator[Damage]:
    """Reports the error in an `error:` field, which a conforming SSE parser drops, then sends the sentinel."""
    field = b"error: " + jsontext.dumps({"code": 500, "message": FAULT}) + source.newline * 2
    for site, kept in source.boundaries(last=source.expect.finish, few=True):
        expectation = source.expect.sentinel_alone(kept, source.outline.state(kept))
        yield Damage(site, expectation, source.cut(kept, field, sentinel_of(source)), source.offset(kept))


@mutator(
    "failed-terminal",
    only_if=lambda source: source.outline.answer.failure() is not None,
    expects="`reject`; a visible `failed` status counts",
    fix="Accept only `response.completed`. The other terminal events arrive like any event.",
)
def failed_terminal(source: Source) -> Iterator[Damage]:
    """Ends a Responses stream with `response.failed`, which carries the error and the output so far."""

    def failure(state: Dialect) -> list[bytes]:
        return [source.encode(event) for event in [state.failure()] if event]

    for site, kept in source.boundaries(1, source.expect.terminal):
        yield Damage(site, source.expect.failure(kept), then(source, kept, failure), source.offset(kept))


@mutator(
    "html-body",
    expects="`reject`; after the terminal event of an SSE stream, `accept`",
    fix="An SSE parser skips HTML without a word, so demand the finish reason.",
)
def html_body(source: Source) -> Iterator[Damage]:
    """Puts a proxy's HTML error page in place of the body, or after some events."""
    nothing = source.expect.reject("the body is an HTML error page")
    yield Damage("whole:as-html", nothing, instead(source, _PAGE, "text/html"))
    yield Damage("whole:as-stream", nothing, instead(source, _PAGE))
    for site, kept in source.boundaries(1, few=True):
        expectation = source.expect.cut(kept)
        if not source.is_sse:
            expectation = lenient(expectation, "HTML follows it")
        yield Damage(site, expectation, source.cut(kept, _PAGE), source.offset(kept))


@mutator(
    "bare-json-error",
    only_if=is_sse,
    expects="`reject`; after a sentinel, `accept`",
    fix="An SSE parser skips JSON that has no `data:` before it, so demand the finish reason.",
)
def bare_json_error(source: Source) -> Iterator[Damage]:
    """Sends an error object with no `data:` before it, as the whole body or after some events."""
    error = source.dialect.http_error(500, FAULT)[1]
    nothing = source.expect.reject("the body is an error object")
    yield Damage("whole", nothing, instead(source, jsontext.dumps(error), "application/json"))
    for site, kept in source.boundaries(1, few=True):
        expectation = source.expect.cut(kept)
        if not source.expect.hard_end:
            expectation = lenient(expectation, "an error follows it")
        for form, indent in {"one-line": None, "pretty": 2}.items():
            text = json.dumps(error, indent=indent).encode() + b"\n"
            yield Damage(f"{site}:{form}", expectation, source.cut(kept, text), source.offset(kept))
