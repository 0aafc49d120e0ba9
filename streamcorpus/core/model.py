"""Plain immutable types that every layer shares."""

from typing import Any, Literal, get_args

from msgspec import Struct

WireEnding = Literal["clean", "close", "fin", "short", "rst", "hold"]
# These say what happened to the recording, and nothing about the provider.
RecorderEnding = Literal["client_left", "capped", "interrupted"]
Ending = Literal[WireEnding, RecorderEnding, "unknown"]
Expect = Literal["reject", "accept", "either", "undetectable"]
Profile = Literal["no-sentinel", "no-finish-reason"]
# What a validator must have or declare before a variant counts for it.
Need = Literal["json", "tool_args", "tool_calls", "timeout", "total_timeout", "http"]

WIRE_ENDINGS: tuple[WireEnding, ...] = get_args(WireEnding)
PROFILES: tuple[Profile, ...] = get_args(Profile)
QUIET_ENDINGS = ("clean", "close", "unknown")  # the client sees an ordinary EOF
UNFINISHED_RECORDINGS = {
    "client_left": "the client hung up before the end",
    "capped": "the recorder stopped at its size or time cap",
    "interrupted": "the recording was interrupted",
}


class ToolCall(Struct, frozen=True):
    name: str
    arguments: str


class Expectation(Struct, frozen=True, omit_defaults=True):
    """What a right client does with a variant, and why."""

    expect: Expect
    reason: str
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    needs: Need | None = None
    capped: bool = False  # reporting the cap as the finish reason passes too
    salvageable: bool = False  # returning exactly the source's text passes too
    may_stop_at: int | None = None  # returning just this many characters is defensible, and not scored


class Label(Struct, frozen=True, omit_defaults=True):
    """What a variant keeps when it is written as a cassette."""

    id: str
    source: str
    mutator: str
    expectation: Expectation
    offset: int = 0
    expect_json: bool = False


class Route(Struct, frozen=True, omit_defaults=True):
    """How a request reached the recording proxy."""

    target: str  # the path and query that the client sent
    sdks: tuple[str, ...] = ()  # whose base URLs pointed at this upstream
    number: int = 0  # of the upstream, among those of the run


class Meta(Struct, frozen=True, omit_defaults=True):
    provenance: Literal["recorded", "imported", "synthetic", "mutated"]
    time: str | None = None
    dialect: str | None = None
    profile: Profile | None = None
    model: str | None = None
    tags: tuple[str, ...] = ()
    note: str | None = None
    prompts_dropped: bool = False
    label: Label | None = None
    route: Route | None = None
    json_answer: bool = False  # the answer is JSON by request, though the request is not there to show it
    body_unknown: bool = False  # the capture does not show the request's body
    rebuilt: bool = False  # only the payloads were recorded; the framing and any sentinel are ours
    own_asterisks: bool = False  # those in the request are its own text, not masks
    fingerprints: tuple[str, ...] = ()  # of the request's secrets; only in a `.part` file


class Request(Struct, frozen=True):
    method: str = "POST"
    url: str = ""
    headers: dict[str, str] = {}
    body: bytes = b""


class Response(Struct, frozen=True):
    """Header names are in lower case. `content-encoding` is there only if the chunks are coded."""

    status: int = 200
    headers: dict[str, str] = {}
    chunks: list[bytes] = []
    ending: Ending = "unknown"
    times: list[float] | None = None  # seconds since the request, one per chunk
    coding: str | None = None  # the content coding that was undone before storing
    owed: int = 0  # bytes that the last HTTP chunk announces and never sends
    pulse: bytes = b""  # repeated for as long as the ending `hold` lasts

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)


class Cassette(Struct, frozen=True):
    """One HTTP exchange."""

    meta: Meta
    request: Request
    response: Response
    redacted: tuple[str, ...] = ()

    @property
    def body(self) -> bytes:
        return self.response.body

    @property
    def chunks(self) -> list[bytes]:
        return self.response.chunks

    @property
    def status(self) -> int:
        return self.response.status

    @property
    def ending(self) -> Ending:
        return self.response.ending


class Exchange(Struct, frozen=True):
    """A cassette, and where it was found."""

    path: str
    index: int  # among all the exchanges of that file
    name: str  # begins the id of each of its variants
    cassette: Cassette


Json = dict[str, Any]
