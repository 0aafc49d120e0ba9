"""What a request says, and an answer to write, in terms that every dialect shares."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json, ToolCall


class Result(Struct, frozen=True):
    """A tool's result that a client sends back."""

    call: ToolCall | None  # None if the request refers to the call and does not repeat it
    id: str
    text: str
    flagged: bool  # the API has a field for a failed tool, and it is set


class Conversation(Struct):
    tools: dict[str, Json] = {}  # those that the client offers to run, each with the schema of its arguments
    schema: Json | None = None  # that the answer's text must follow
    forces_tool: bool = False
    prompts: list[str] = []  # the user's messages
    replies: list[str] = []  # the model's earlier texts
    results: list[Result] = []
    prefilled: bool = False  # it ends with the start of the model's own text
    _calls: dict[str, ToolCall] = {}

    def offer(self, name: Any, schema: Any) -> None:
        if isinstance(name, str):
            self.tools[name] = schema if isinstance(schema, dict) else {}

    def say(self, role: Any, content: Any) -> None:
        if not (text := text_of(content)) or role in ("system", "developer"):
            return
        self.prefilled = role in ("assistant", "model")
        (self.replies if self.prefilled else self.prompts).append(text)

    def call(self, call_id: Any, name: Any, arguments: Any) -> None:
        text = arguments if isinstance(arguments, str) else jsontext.dumps(arguments or {}).decode()
        self._calls[str(call_id)] = ToolCall(str(name), text)

    def result(self, call_id: Any, content: Any, flagged: Any = False) -> None:
        self.prefilled = False
        text = text_of(content) or jsontext.dumps(content).decode()
        self.results.append(Result(self._calls.get(str(call_id)), str(call_id), text, bool(flagged)))

    def result_in_order(self, content: Any, flagged: Any = False) -> None:
        """For an API whose results name no call: the nth result belongs to the nth call."""
        self.result(f"#{len(self.results)}", content, flagged)

    def call_in_order(self, name: Any, arguments: Any) -> None:
        self.call(f"#{len(self._calls)}", name, arguments)


def chat_request(model: str, prompt: str) -> Json:
    """The shape that several vendors share."""
    return {"model": model, "messages": [{"role": "user", "content": prompt}], "stream": True}


def text_of(content: Any) -> str:
    """A string, or the text of a list of parts."""
    if isinstance(content, list):
        return "".join(text_of(part.get("text") if isinstance(part, dict) else part) for part in content)
    return content if isinstance(content, str) else ""


def objects(value: Any) -> Iterable[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else ()


def first(value: Any, *paths: str) -> Any:
    return next((found for path in paths for found in jsontext.pluck(value, path) if found is not None), None)


class DraftCall(Struct, frozen=True):
    id: str
    name: str
    pieces: Sequence[str]  # of its arguments

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)


class Draft(Struct, frozen=True):
    """An answer for a dialect to write as a stream. Each piece becomes a delta, where the dialect has them."""

    text: Sequence[str] = ()
    calls: Sequence[DraftCall] = ()
    thinking: Sequence[str] = ()
    model: str = "model"
    text_first: bool = False  # the opening event already holds text, where the dialect allows that
