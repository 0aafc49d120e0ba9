"""The conditions of the contract. The first that a stream breaks gives the verdict its reason."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.contract.verdict import Action, Verdict
from streamcorpus.core import jsontext
from streamcorpus.core.model import Profile
from streamcorpus.dialects import failures
from streamcorpus.dialects.base import NATURAL as NATURAL
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.reader import Unknown

_FINISH_WORDS = {
    "length": "the stream is whole, but the answer hit the token cap; a retry hits it again",
    "filtered": "a content filter stopped the answer",
    "refusal": "the model refused",
    "paused": "the provider paused the turn and expects it to be continued",
    "unknown": "this finish reason is not a known one; allow it by name if it is a natural stop",
}
_HTTP_STATUS = "http_status="
_DECLARE = "if this provider never sends one, declare it: --profile {0}, or [[profiles]] in the configuration"


class Case(Struct):
    """What is judged, and by which rules."""

    answer: Dialect
    text: str
    status: int
    inside_event: bool
    broken: str | None  # the transport error that ended the body
    profile: Profile | None
    allow_finish: frozenset[str]
    expect_json: bool
    required_keys: tuple[str, ...]
    min_chars: int


class Breach(NamedTuple):
    why: str
    action: Action
    detail: str


def http_status(case: Case) -> Breach | None:
    if 200 <= case.status < 300:
        return None
    message, passing = failures.of_response(case.status, case.answer.head, case.answer.error)
    detail = f"the request was answered with status {case.status}" + (f": {message}" if message else "")
    return Breach(f"{_HTTP_STATUS}{case.status}", "retry" if passing else "fail", detail)


def provider_error(case: Case) -> Breach | None:
    answer = case.answer
    failed = [choice.finish for choice in answer.choices.values() if answer.finish_class(choice) == "error"]
    if not answer.error and not failed:
        return None
    message, passing = failures.of_event(answer.error or {"message": failed[0], "code": failed[0]})
    return Breach("provider_error", "retry" if passing else "fail", f"the provider reported: {message}")


def unparsable_chunk(case: Case) -> Breach | None:
    if case.answer.unparsable is None:
        return None
    return Breach("unparsable_chunk", "fail", f"an event cannot be read: {case.answer.unparsable}")


def known_dialect(case: Case) -> Breach | None:
    if not (isinstance(case.answer, Unknown) and case.answer.started):
        return None
    detail = "no dialect recognises these events; name one with --dialect, or declare it under [dialects]"
    return Breach("unknown_dialect", "fail", detail)


def sentinel(case: Case) -> Breach | None:
    answer = case.answer
    if answer.terminal and answer.has_sentinel:
        return None
    waived = case.profile == "no-sentinel" and answer.finished and not case.broken
    if (answer.terminal or waived) and not case.inside_event:
        return None
    if case.broken:
        detail = f"the connection broke before the terminal event ({case.broken})"
    elif case.inside_event:
        detail = "the stream stops inside an event"
    elif answer.finished:
        detail = "the finish reason came, the sentinel did not; " + _DECLARE.format("no-sentinel")
    else:
        detail = "the stream stops with no finish reason and no terminal event"
    return Breach("no_sentinel", "retry", detail)


def finish_reason_seen(case: Case) -> Breach | None:
    answer = case.answer
    if answer.finished or not answer.has_finish or (case.profile == "no-finish-reason" and answer.first.delivered):
        return None
    detail = "the sentinel came, a finish reason did not; " + _DECLARE.format("no-finish-reason")
    return Breach("finish_reason=None", "retry", detail)


def finish_reason_allowed(case: Case) -> Breach | None:
    for choice in case.answer.choices.values():
        kind = case.answer.finish_class(choice) or ("refusal" if choice.refusal else None)
        reason = "refusal" if kind == "refusal" else choice.finish
        if kind and kind not in case.allow_finish and reason not in case.allow_finish:
            detail = _FINISH_WORDS.get(kind, "this finish reason is not in the allow-list")
            return Breach(f"finish_reason={reason}", "surface", detail)
    return None


def consistent(case: Case) -> Breach | None:
    return Breach("inconsistent", "fail", case.answer.inconsistent) if case.answer.inconsistent else None


def announced_calls(case: Case) -> Breach | None:
    answer = case.answer
    for choice in answer.choices.values() if answer.reads_calls else ():
        if answer.finish_class(choice) == "tool_call" and not choice.calls:
            return Breach("inconsistent", "fail", "the finish reason announces a tool call, and none came")
    return None


def tool_calls(case: Case) -> Breach | None:
    for choice in case.answer.choices.values():
        seen = set()
        for call in choice.calls.values():
            arguments = call.arguments
            if not call.name:
                return Breach("inconsistent", "fail", "a tool call has no name, so its opening event was lost")
            if call.free_text is None and arguments.strip() and not jsontext.parses(arguments):
                return Breach("tool_arguments_not_json", "fail", f"the arguments of {call.name} are not JSON")
            if call.unfinished:
                return Breach("inconsistent", "fail", f"the stream ends in the middle of a call of {call.name}")
            if call.id and (str(call.id), call.name, arguments) in seen:
                return Breach("inconsistent", "fail", f"one call of {call.name} comes twice")
            seen.add((str(call.id), call.name, arguments))
    return None


def structure(case: Case) -> Breach | None:
    if (case.expect_json or case.required_keys) and not jsontext.parses(case.text):
        return Breach("body_not_json", "fail", "the answer is not JSON")
    if case.required_keys:
        present = jsontext.as_object(case.text)
        if missing := [key for key in case.required_keys if key not in present]:
            return Breach("missing_keys", "fail", f"the answer lacks {', '.join(missing)}")
    if len(case.text) < case.min_chars:
        return Breach("too_short", "fail", f"the answer has {len(case.text)} of {case.min_chars} characters")
    return None


def streamed(case: Case) -> Breach | None:
    """Such a reply is not accepted, because code that reads it as a stream finds no answer in it."""
    if case.answer.streamed:
        return None
    return Breach("not_streamed", "surface", "the answer is whole, and came as one JSON reply instead of a stream")


def heed_headers(verdict: Verdict, headers: Mapping[str, str]) -> Verdict:
    """The verdict, with the action that the headers of an HTTP error ask for."""
    passing = failures.passing_by_headers(headers)
    if passing is None or not (verdict.why or "").startswith(_HTTP_STATUS):
        return verdict
    return replace(verdict, action="retry" if passing else "fail")


CONDITIONS: list[Callable[[Case], Breach | None]] = [
    http_status,
    provider_error,
    unparsable_chunk,
    known_dialect,
    sentinel,
    finish_reason_seen,
    finish_reason_allowed,
    consistent,
    announced_calls,
    tool_calls,
    structure,
    streamed,
]
