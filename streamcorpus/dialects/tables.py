"""The tables of the configuration that declare a dialect or a profile."""

from typing import Literal

from streamcorpus.core.model import Profile
from streamcorpus.core.tables import Strings, Table


class DialectSettings(Table, frozen=True):
    terminal: Strings
    framing: Literal["sse", "ndjson"] = "sse"
    recognise: Strings = ()
    path: str | None = None
    text: Strings = ()
    text_so_far: Strings = ()
    whole_text: Strings = ()
    refusal: Strings = ()
    tool_calls: Strings = ()
    finish_reason: Strings = ()
    error: Strings = "error"
    finish: dict[str, Literal["stop", "tool_call", "length", "filtered", "paused", "error"]] = {}


class ProfileSettings(Table, frozen=True):
    profile: Profile
    host: str = "*"
    path: str = "*"
    model: str = "*"
