"""What a validator did in one cell: each request and its answer, its result, and the tools that it ran."""

from typing import Literal

from msgspec import Struct

from streamcorpus.core.model import Request, ToolCall
from streamcorpus.dialects.conversation import Conversation
from streamcorpus.judge.cell import Stopped
from streamcorpus.judge.scenario import Fields

# What a request was, to the scenario:
#   turn          the next one, or one that carries on as the control did.
#   repeat        the same as one that was answered already.
#   again         another way of asking for the damaged turn, such as an error sent as a tool's result.
#   continuation  it hands the partial text back, for the model to go on from.
#   aside         not a turn; the recordings answer it, or nothing does.
#   other_api     for a stream in a dialect that the scenario is not in.
Role = Literal["turn", "repeat", "again", "continuation", "aside", "other_api"]


class Asked(Struct, gc=False):
    request: Request
    role: Role
    turn: int | None = None  # past the last one, it got the closing text
    damaged: bool = False
    status: int = 200
    conversation: Conversation | None = None  # read only where it matters


class Outcome(Struct, gc=False):
    ok: bool
    text: str | None = None
    finish_reason: str | None = None
    tool_calls: tuple[ToolCall, ...] | None = None
    why: str | None = None
    fields: Fields | None = None  # of a structured result
    ran: tuple[ToolCall, ...] | None = None  # by its own account
    stubbed: dict[str, list[ToolCall]] = {}  # the calls of each of its stubs
    printed: str | None = None  # a command's standard output
    warnings: frozenset[str] = frozenset()  # the places in its code that raised one
    entered: frozenset[str] = frozenset()  # functions of its own that it called, and that are named like a tool
    crashed: bool = False  # by a programming error
    stopped: Stopped | Literal["still_retrying"] | None = None


class Reading(Struct, frozen=True):
    """The stream on one side of a gateway, as the contract reads it."""

    ok: bool
    finish_class: str | None  # in a dialect with no finish reasons, the terminal event counts as `stop`
    reports_error: bool  # by its status, or in the stream
    broken: bool  # the connection did not end quietly
    chars: int
    choices: int


class Relayed(Struct, frozen=True):
    """What went into a gateway, and what came out."""

    went_in: Reading
    came_out: Reading
    tail: bytes  # of what came out
    unchanged: bool  # the status and the body came out as they went in
    takes_tools: bool  # it serves a provider's API, whose callers can offer tools
    # Each is None unless this cell looked for it.
    held_back: bool | None = None
    left_open: bool | None = None


class Transcript(Struct, gc=False):
    asked: list[Asked]
    outcome: Outcome
    withheld: bool = False  # we did not send a call of ours, as the client's tools do not include it as a safe one
    ambiguous: bool = False  # a request could be a repeat or the next turn
    safe: tuple[str, ...] = ()
    relayed: Relayed | None = None

    @property
    def turns(self) -> list[Asked]:
        return [each for each in self.asked if each.turn is not None]

    def after_damage(self) -> list[Asked]:
        turns = self.turns
        return turns[next((at + 1 for at, each in enumerate(turns) if each.damaged), len(turns)) :]
