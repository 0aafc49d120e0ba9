"""Dialects that a few lines of configuration declare.

A condition is an event's name, a payload such as `[DONE]`, or `PATH=VALUE`; `*` is a wildcard.
A source of text, finish reason or error is `PATH` or `PATH when CONDITION`.
"""

from fnmatch import fnmatchcase, translate
from typing import Any, ClassVar

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json
from streamcorpus.core.tables import Strings, listed
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.base import Dialect, finishes
from streamcorpus.dialects.conversation import first
from streamcorpus.dialects.tables import DialectSettings
from streamcorpus.framing import FRAMINGS

_COMMON_FINISHES = finishes(
    stop="stop STOP end_turn stop_sequence STOP_SEQUENCE COMPLETE completed eos eos_token",
    tool_call="tool_calls tool_use TOOL_CALL",
    length="length max_tokens MAX_TOKENS",
    filtered="content_filter",
    error="error ERROR failed",
)


class Declared(Dialect):
    rules: ClassVar[DialectSettings]

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return any(_holds(condition, name, payload) for condition in listed(cls.rules.recognise))

    def take(self, name: str, payload: Json) -> None:
        choice = self.choices[0]
        for piece in _values(self.rules.text, name, payload):
            choice.add("text", piece)
        for so_far in _values(self.rules.text_so_far, name, payload):
            if not string(so_far).startswith(before := "".join(choice.text)):
                choice.text.clear()
                before = ""
            choice.add("text", so_far[len(before) :])
        if not choice.text:
            for whole in _values(self.rules.whole_text, name, payload):
                choice.add("text", whole)
        for piece in _values(self.rules.refusal, name, payload):
            choice.add("refusal", piece)
        for call in _values(self.rules.tool_calls, name, payload):
            choice.calls[len(choice.calls)] = _whole_call(call)
        for reason in _values(self.rules.finish_reason, name, payload):
            self.note_finish(choice, str(reason))
        for error in _values(self.rules.error, name, payload):
            self.fail(error)
        self.terminal = any(_holds(condition, name, payload) for condition in listed(self.rules.terminal))

    def take_marker(self, name: str, data: bytes) -> bool:
        self.terminal = not {name, data.decode(errors="replace")}.isdisjoint(listed(self.rules.terminal))
        return self.terminal or super().take_marker(name, data)


def declare(name: str, rules: DialectSettings) -> type[Dialect]:
    spelled = (*listed(rules.text), *listed(rules.whole_text), *listed(rules.refusal))
    members = {
        "name": name,
        "rules": rules,
        "framing": FRAMINGS[rules.framing],
        "path": (rules.path or "/").replace("*", "x"),
        "route": translate(rules.path).removesuffix(r"\Z").removesuffix(r"\z") + r"(\?|$)" if rules.path else None,
        "finish_classes": _COMMON_FINISHES | rules.finish,
        "has_finish": bool(rules.finish_reason),
        "reads_calls": bool(rules.tool_calls),
        "content_keys": tuple(each.partition(" when ")[0].rpartition(".")[2] for each in spelled),
    }
    return type(name, (Declared,), members)


def _whole_call(given: Json) -> Call:
    call, arguments = Call(string(given["name"])), first(given, "arguments", "parameters", "input")
    if isinstance(arguments, str):
        call.fragments.append(arguments)
    else:
        call.whole = arguments
    return call


def _holds(condition: str, name: str, payload: Json) -> bool:
    path, compares, wanted = condition.partition("=")
    if not compares:
        return fnmatchcase(name, condition)
    values = (v if isinstance(v, str) else jsontext.dumps(v).decode() for v in jsontext.pluck(payload, path.strip()))
    return any(fnmatchcase(value, wanted.strip()) for value in values)


def _values(sources: Strings, name: str, payload: Json) -> list[Any]:
    found: list[Any] = []
    for source in listed(sources):
        path, _, condition = source.partition(" when ")
        if not condition or _holds(condition, name, payload):
            found += filter(None, jsontext.pluck(payload, path))
    return found
