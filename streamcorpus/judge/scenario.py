"""What a validator is put through: healthy turns, one of which is damaged."""

from typing import Any

from msgspec import Struct

from streamcorpus.core.model import Expectation, Profile, Response, ToolCall
from streamcorpus.dialects.base import Dialect
from streamcorpus.judge.shape import Shape

Fields = dict[str, Any]  # a structured result, as the value at each dotted path


class Turn(Struct, frozen=True):
    name: str
    dialect: type[Dialect]
    response: Response
    text: str
    calls: tuple[ToolCall, ...]
    shape: Shape | None = None  # of the request that it answers, where that is known
    times: int = 1  # how often the control sent that same request


class Played(Struct, frozen=True):
    """A turn as the control asked for it."""

    source: int | None  # among the subject's streams; None is the text that closes any conversation
    shape: Shape
    times: int = 1


class Control(Struct):
    """What the validator did with the healthy turns."""

    played: list[Played]
    followed_recording: bool
    own_result: bool  # its result is not simply the stream's text, so cells are compared with this one
    result: Fields  # those that stayed the same in every run of the control
    paths: frozenset[str]  # of all its fields
    ran: tuple[ToolCall, ...]
    finish_reason: str | None
    warnings: frozenset[str]
    prints_text: bool  # it is a command whose standard output is the answer
    claims: frozenset[str]  # those that it has shown, without declaring them
    offered: dict[str, Any]  # its tools, each with its schema
    schema: dict[str, Any] | None  # that it asked the answer to follow
    forces_tool: bool
    safe: tuple[str, ...]  # the tools that may be given damaged arguments
    touched: frozenset[str]  # the tools for which there is any sign that it runs them


class Scenario(Struct):
    id: str
    turns: list[Turn]
    closing: Turn  # answers a request that goes on past the turns
    turn: int | None  # the damaged one; None in a control
    response: Response  # of that turn
    expectation: Expectation
    heals: bool = True  # a repeat gets the turn healthy
    ours: bool = False  # its tool calls come from us, not from the user's recordings
    control: Control | None = None
    profile: Profile | None = None
    expect_json: bool = False
    request_body: bytes = b""
    sdk_refuses: bool = False  # the variant is legal, and the dialect's own SDK refuses it

    @property
    def subject(self) -> Turn:
        """The turn that the cell is about."""
        return self.turns[self.turn or 0]
