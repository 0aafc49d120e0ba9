"""Read what a validator returned. No result is read by truthiness: a rejection tuple is truthy."""

from collections.abc import Mapping
from typing import Any, Protocol

from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import ToolCall
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Outcome, Transcript
from streamcorpus.validators.plain import field_names, flattened, plain

_MISSING = object()
_OUR_KEYS = frozenset({"id", "text", "finish_reason", "tool_calls", "ran"})


class Validator(Protocol):
    claims: frozenset[str]  # the needs that it meets, and the profiles that it knows

    def __call__(self, scenario: Scenario) -> Transcript: ...


def declared_claims(settings: ValidatorSettings) -> frozenset[str]:
    timeouts = {"timeout": settings.timeout or settings.total_timeout, "total_timeout": settings.total_timeout}
    return frozenset({*settings.checks, *settings.profiles, *(name for name, given in timeouts.items() if given)})


def interpret(result: Any, settings: ValidatorSettings) -> Outcome:
    if not (settings.ok or settings.text):
        if result is None or isinstance(result, str):
            return Outcome(True, result)
        if isinstance(result, bool):
            return Outcome(result)
    ok = _select(result, settings.ok or "ok")
    if ok is _MISSING and not settings.ok:
        if settings.text or (isinstance(result, Mapping) and result.keys() - {"id"} and result.keys() <= _OUR_KEYS):
            ok = True
        elif isinstance(result, Mapping | list) or field_names(result):
            return Outcome(True, fields=dict(flattened(plain(result))), ran=calls(_select(result, "ran")))
    if not isinstance(ok, bool):
        found = "nothing" if ok is _MISSING else type(ok).__name__
        raise StreamcorpusError(
            f"it returned a {type(result).__name__} with {found} at `{settings.ok or 'ok'}`; return a string, None,"
            " a bool, a model or a mapping, or set the selectors `ok` and `text` in the configuration"
        )
    beside = (settings.ok or "").removesuffix("ok") if (settings.ok or "").endswith(".ok") else ""

    def field(name: str, path: str | None = None) -> Any:
        value = _select(result, path or beside + name)
        if value is _MISSING and path and ok:
            raise StreamcorpusError(f"its result has nothing at `{path}`; correct the selector `{name}`")
        return None if value is _MISSING else value

    reason = field("finish_reason", settings.finish_reason)
    reason = None if reason is None else str(getattr(reason, "value", reason))
    ran, crashed = calls(field("ran")), field("crashed")
    if not ok or crashed:
        why = field("why") or (crashed if isinstance(crashed, str) else None)
        return Outcome(False, finish_reason=reason, why=why and str(why), ran=ran, crashed=bool(crashed))
    text, returned = field("text", settings.text), field("tool_calls", settings.tool_calls)
    if not isinstance(text, str | None):
        raise StreamcorpusError(f"its `text` is a {type(text).__name__}, not a string")
    return Outcome(True, text, reason, calls(returned), ran=ran)


def _select(result: Any, path: str) -> Any:
    if "." not in path and not path.isdecimal():
        return result.get(path, _MISSING) if isinstance(result, Mapping) else getattr(result, path, _MISSING)
    return next(iter(jsontext.pluck(result, path)), _MISSING)


def calls(given: Any) -> tuple[ToolCall, ...] | None:
    return tuple(map(_tool_call, given)) if isinstance(given, list | tuple) else None


def _tool_call(call: Any) -> ToolCall:
    """A mapping or object with `name` and `arguments`, or a call as an SDK has it."""
    if isinstance(call, ToolCall):
        return call
    function = next(iter(jsontext.pluck(call, "function")), call)
    names = jsontext.pluck(function, "name")
    if not names:
        raise StreamcorpusError("each of its `tool_calls` and `ran` needs a `name` and `arguments`")
    given = (value for key in ("arguments", "input", "args") for value in jsontext.pluck(function, key))
    arguments = next(given, None) or ""
    return ToolCall(
        str(names[0]), arguments if isinstance(arguments, str) else jsontext.dumps(plain(arguments)).decode()
    )
