"""What a dialect knows. An instance reads one stream and can say how that stream could go on.

A dialect reports facts and judges nothing: the contract and the mutators each draw their own
conclusions from them. Reading never raises, whatever the bytes.
"""

import re
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal
from urllib.parse import unquote

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json, Request
from streamcorpus.dialects.answer import Choice, Choices, PastLimit, joined
from streamcorpus.dialects.conversation import Conversation, Draft
from streamcorpus.dialects.tables import ProfileSettings
from streamcorpus.framing import Framing, Sse
from streamcorpus.framing.base import BARE, DAMAGED, DONE, END, Event

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
FAULT = "The server had an error while generating the answer."
NATURAL = frozenset({"stop", "tool_call"})  # the classes of finish reason that end a whole answer
HEARTBEAT = "a heartbeat changes nothing"

# Forms that streams of a dialect take in the wild, and that mutators may therefore give them:
#   chat-chunks     the quirks of servers that copy OpenAI's chunks; it can write `chunk` and `empty_choice`.
#   no-delta        a choice may come with no `delta`.
#   null-finish     the finish reason may be null to the end.
#   movable-finish  any chunk may carry the finish reason; it can also write `set_finish`.
Habit = Literal["chat-chunks", "no-delta", "null-finish", "movable-finish"]


def finishes(**spellings: str) -> dict[str, str]:
    """A table from each finish reason to its class, from `class="reason reason ..."`."""
    return {reason: kind for kind, reasons in spellings.items() for reason in reasons.split()}


class Dialect:
    name: ClassVar[str]
    framing: ClassVar[type[Framing]] = Sse
    path: ClassVar[str] = "/"  # of a typical request
    base_path: ClassVar[str] = ""  # the part of it that an SDK wants in its base URL
    route: ClassVar[str | None] = None  # a regular expression for the path and query of any request
    plain_route: ClassVar[str | None] = None  # likewise, of a request for a reply that does not stream
    finish_classes: ClassVar[Mapping[str, str]] = {}
    has_finish: ClassVar[bool] = True  # its streams carry a finish reason
    has_sentinel: ClassVar[bool] = True  # something other than the finish reason ends them
    announces_start: ClassVar[bool] = False  # one event opens the stream, so a second start shows
    reads_calls: ClassVar[bool] = False  # it collects tool calls, so one that is missing shows
    mutable: ClassVar[bool] = True
    content_keys: ClassVar[tuple[str, ...]] = ()  # JSON members whose strings are deltas
    snapshot_keys: ClassVar[tuple[str, ...]] = ()  # members that repeat what deltas said
    finish_key: ClassVar[str | None] = None  # the member whose string is the finish reason
    sequence_key: ClassVar[str | None] = None  # the member that numbers the events, where `numbered` is true
    json_formats: ClassVar[tuple[str, ...]] = ()  # paths in a request at which a value with "json" asks for JSON
    model_in_path: ClassVar[str | None] = None  # a regular expression with the model's name as its group
    profiles: ClassVar[tuple[ProfileSettings, ...]] = ()  # providers of this API that leave out a signal
    habits: ClassVar[frozenset[Habit]] = frozenset()
    # Legal variants that the vendor's own SDK refuses, as patterns for MUTATOR:SITE.
    sdk_refuses: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        self.choices = Choices()
        self.open: dict[Hashable, str] = {}  # blocks that have started and not stopped, with their type
        self.started = False
        self.terminal = False
        self.numbered = False  # events carry sequence numbers
        self.model: str | None = None
        self.usage: Json = {}
        self.error: Any = None
        self.unparsable: str | None = None
        self.inconsistent: str | None = None
        self.streamed = True  # false if the body was one whole reply
        self.head = b""  # the start of the body, where an HTTP error gives its cause

    # Requests

    @classmethod
    def claims(cls, request: Request) -> bool:
        """Whether it is asked for, where the URL alone does not tell."""
        return bool(cls.plain_route and re.search(cls.plain_route, request.url))

    @classmethod
    def streams(cls, request: Request) -> bool:
        """Whether a request to this API asks for a stream."""
        if cls.plain_route and re.search(cls.plain_route, request.url):
            return False
        return bool(cls.plain_route) or jsontext.as_object(request.body).get("stream") is True

    @classmethod
    def model_of(cls, request: Request) -> str | None:
        if cls.model_in_path and (in_path := re.search(cls.model_in_path, request.url)):
            return unquote(in_path[1])
        model = jsontext.as_object(request.body).get("model")
        return model if isinstance(model, str) else None

    @classmethod
    def asks_for_json(cls, request: Request) -> bool:
        body = jsontext.as_object(request.body)
        return any("json" in str(kind) for path in cls.json_formats for kind in jsontext.pluck(body, path))

    @classmethod
    def conversation(cls, request: Request) -> Conversation:
        """What the request holds, as far as it can be read."""
        conversation = Conversation()
        with suppress(*MALFORMED):
            cls.read_request(jsontext.as_object(request.body), conversation)
        return conversation

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        """Note the tools and messages of a request's body."""

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json] | None:
        """The path and body of a request for a stream."""
        return None

    @classmethod
    def as_asked(cls, request: Request, body: bytes) -> bytes:
        """A healthy stream, in the form that this request wants where the API has several."""
        return body

    # Reading

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        raise NotImplementedError

    def take(self, name: str, payload: Json) -> None:
        """Note what one event says. Raising any of MALFORMED marks the event as unparsable."""
        raise NotImplementedError

    def take_marker(self, name: str, data: bytes) -> bool:
        """Note an event that is not JSON. False if the dialect has no such event."""
        return data == DONE

    def take_trailer(self, name: str, payload: Json) -> None:
        """Note an event after the terminal one. It can no longer change the answer."""

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        """Whether this is the API's reply to a request that does not stream."""
        return False

    def take_whole_reply(self, reply: Json) -> None:
        """Note what such a reply says."""
        self.take("", reply)

    def read(self, events: Iterable[Event]) -> None:
        loads, take = jsontext.loads, self.take
        for name, data in events:
            if name in _ASIDES or (self.terminal and self.has_sentinel):
                self._take_aside(name, data)
                continue
            try:
                payload = loads(data)
                if payload.get("error"):
                    self.fail(payload)
                take(name, payload)
            except PastLimit as limit:
                self.cannot_parse(str(limit).encode())
            except MALFORMED:
                if data.strip() not in _KEEP_ALIVES and not self.take_marker(name, data.strip()):
                    self.cannot_parse(data)

    def _take_aside(self, name: str, data: bytes) -> None:
        """An event outside the answer: an error, damage, an end marker, or anything after the end."""
        over = self.terminal and self.has_sentinel
        if name == "error":
            payload = jsontext.as_object(data)
            self.fail(payload or data.decode(errors="replace") or "error")
        elif name == END:
            self.terminal = True
        elif name == DAMAGED:
            if not over:
                self.cannot_parse(data)
        elif not (over and name == BARE):
            payload = jsontext.as_object(data)
            if payload.get("error"):
                self.fail(payload)
            elif over:
                with suppress(*MALFORMED):
                    self.take_trailer(name, payload)

    def fail(self, error: Any) -> None:
        self.error = self.error or error

    def cannot_parse(self, data: bytes) -> None:
        self.unparsable = self.unparsable or data[:120].decode(errors="replace")

    def contradict(self, how: str) -> None:
        self.inconsistent = self.inconsistent or how

    def note_finish(self, choice: Choice, reason: str) -> None:
        """A gateway may add its own natural finish after a cap or a failure. That does not undo it."""
        kind = self.finish_classes.get(choice.finish or "")
        if kind is None or kind in NATURAL:
            choice.finish = reason

    def start(self) -> None:
        if self.started:
            self.contradict("the stream starts twice")
        self.started = True

    def open_block(self, key: Hashable, kind: str) -> None:
        if key in self.open:
            self.contradict(f"block {key} starts twice")
        self.open[key] = kind

    def close_block(self, key: Hashable) -> None:
        if self.open.pop(key, None) is None:
            self.contradict(f"block {key} stops without having started")

    def end(self) -> None:
        self.terminal = True
        if self.open:
            self.contradict(f"block {next(iter(self.open))} never stops")

    # What has been read

    @property
    def first(self) -> Choice:
        return self.choices[min(self.choices)] if self.choices else Choice()

    @property
    def text(self) -> str:
        return joined(self.first.text)

    @property
    def finished(self) -> bool:
        """Every choice so far has its finish reason."""
        if not self.has_finish:
            return self.terminal
        return bool(self.choices) and all(choice.finish for choice in self.choices.values())

    def finish_class(self, choice: Choice) -> str | None:
        if choice.finish is None:
            return None
        kind = self.finish_classes.get(choice.finish, "unknown")
        if kind != "stop":
            return kind
        return "refusal" if choice.refusal else "tool_call" if choice.calls else kind

    # Writing. A mutator that needs what a dialect does not write has no site in it.

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        """A whole, healthy stream. None of its events, if the dialect cannot write this answer."""
        return []

    @classmethod
    def closed(cls, events: list[Event]) -> list[Event]:
        """These events, and then a natural finish."""
        state = cls()
        state.read(events)
        return events + state.closing(capped=False)

    @classmethod
    def stream_of(cls, draft: Draft) -> list[bytes]:
        return cls.framing.join([cls.framing.encode(event) for event in cls.write(draft)])

    def closing(self, capped: bool) -> list[Event]:
        """Events that end the stream here in good order, with a natural stop or at the token cap."""
        return []

    def error_event(self) -> Event | None:
        return None

    def failure(self) -> Event | None:
        """A terminal event that reports an error, if that is not how `error_event` does it."""
        return None

    def heartbeats(self) -> dict[str, tuple[Event, str | None]]:
        """Events that say nothing, by name. Each comes with why a client must skip it, or None if it need not."""
        return {}

    def hollow_terminals(self, payload: Json) -> dict[str, Json]:
        """The terminal event's payload, in each form that does not repeat the answer."""
        return {}

    def chunk(self, choices: list[Json], **members: Any) -> Event:
        raise NotImplementedError

    def empty_choice(self, index: int, finish: str | None) -> Json:
        raise NotImplementedError

    def set_finish(self, reason: str | None, payload: Json) -> None:
        raise NotImplementedError

    def whole_reply(self) -> Json | None:
        """The same answer as a reply that does not stream."""
        return None

    @classmethod
    def http_error(cls, status: int, message: str) -> tuple[dict[str, str], Json]:
        """The headers and body of an error before the stream."""
        kind = "rate_limit_error" if status == 429 else "invalid_request_error" if status < 500 else "server_error"
        code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        return {}, {"error": {"message": message, "type": kind, "param": None, "code": code}}


_KEEP_ALIVES = (b"", b"null")
_ASIDES = frozenset({"error", BARE, DAMAGED, END})


def typed(payload: Json) -> Event:
    """An event that is named after its payload's type."""
    return payload["type"], jsontext.dumps(payload)
