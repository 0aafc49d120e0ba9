"""The record that a check leaves."""

from typing import Literal

from msgspec import Struct

from streamcorpus.core.model import Json, Profile, ToolCall

Action = Literal["accept", "retry", "surface", "fail"]
_CONTENT = ("text", "thinking", "tool_calls", "choices")


class Verdict(Struct, frozen=True, kw_only=True):
    """Whether a stream is a whole answer. It is true only if `ok`, and keeps what arrived either way."""

    dialect: str | None
    ok: bool
    why: str | None
    action: Action
    detail: str | None  # `why` in plain words
    sentinel: bool
    finish_reason: str | None  # as the provider spelled it
    finish_class: str | None
    profile: Profile | None
    chars: int
    sha256: str  # of `text`
    bytes: int
    body_sha256: str
    usage: Json
    text: str  # this, `thinking` and `tool_calls` are the first choice's
    thinking: str
    tool_calls: tuple[ToolCall, ...]
    choices: tuple[str, ...]  # the text of every choice

    def __bool__(self) -> bool:
        return self.ok

    def record(self) -> Json:
        """The fields to log: all but the answer itself."""
        return {name: getattr(self, name) for name in self.__struct_fields__ if name not in _CONTENT}
