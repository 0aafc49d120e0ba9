"""OpenAI chat completions, the servers that copy them, and legacy completions."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import Call, Choice, joined, string
from streamcorpus.dialects.anthropic import Anthropic
from streamcorpus.dialects.base import FAULT, MALFORMED, NATURAL, Dialect, finishes
from streamcorpus.dialects.conversation import Conversation, Draft, chat_request, first, objects
from streamcorpus.dialects.gemini import GeminiSse
from streamcorpus.dialects.tables import ProfileSettings
from streamcorpus.framing.base import DONE, Event


class _Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    tool_calls: Any = None
    function_call: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    refusal: Any = None
    audio: Any = None


class _Choice(Struct, gc=False):
    index: int | None = 0
    delta: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None
    error: Any = None
    message: Any = None  # the answer so far, in a whole reply and in some servers' last chunk
    native_finish_reason: Any = None  # OpenRouter's
    provider_specific_fields: Any = None  # LiteLLM's


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    x_groq: Any = None
    base_resp: Any = None  # MiniMax's


# The openai SDK parses the data of a block that has none.
SDK_REFUSES = ("id-then-comment:*", "dataless-block:*:retry", "dataless-block:*:id", "dataless-block:*:event")
# Gateways hand on these reasons of the providers behind them.
_UPSTREAM_FINISHES = {
    reason: kind
    for dialect in (Anthropic, GeminiSse)
    for reason, kind in dialect.finish_classes.items()
    if kind not in NATURAL and not reason.isdecimal()
}
# MiniMax's codes for a bad key, no credit, filtered content and a bad request.
_MINIMAX_LASTING = (1004, 2049, 1008, 2056, 1026, 1027, 1042, 2013)
_UNREAD = (msgspec.DecodeError, *MALFORMED)
_decode = msgspec.json.Decoder(_Chunk).decode


def _only(struct: type[Struct], **wanted: Any) -> Any:
    """The struct with these members required, and all its others null."""
    others = ((name, None, None) for name in struct.__struct_fields__ if name not in wanted)
    return msgspec.defstruct(struct.__name__, [*wanted.items(), *others], gc=False)


# Most chunks add to the first choice's text and say nothing else. The decoder checks that faster than Python can.
_text_choice = _only(_Choice, index=Literal[0], delta=_only(_Delta, content=str))
_decode_text = msgspec.json.Decoder(_only(_Chunk, choices=tuple[_text_choice])).decode  # type: ignore[valid-type]


class OpenAIChat(Dialect):
    name = "openai-chat"
    path = "/v1/chat/completions"
    base_path = "/v1"
    route = r"/chat/completions/?(\?|$)"
    finish_classes = _UPSTREAM_FINISHES | finishes(
        stop="stop STOP eos eos_token end_turn stop_sequence",
        tool_call="tool_calls function_call tool_use",
        length="length model_length max_tokens max_output_tokens",
        filtered="content_filter content_filtered guardrail_intervened sensitive",
        error="error ERROR failed network_error server_error timeout abort insufficient_system_resource"
        " malformed_function_call malformed_model_output malformed_tool_use",
    )
    reads_calls = True
    content_keys = ("content", "text", "arguments", "refusal", "reasoning", "reasoning_content")
    finish_key = "finish_reason"
    json_formats = ("response_format.type",)
    habits = frozenset({"chat-chunks", "no-delta", "null-finish", "movable-finish"})
    sdk_refuses = SDK_REFUSES
    profiles: ClassVar[tuple[ProfileSettings, ...]] = (
        ProfileSettings(profile="no-sentinel", host="api.perplexity.ai"),
        ProfileSettings(profile="no-sentinel", host="api.writer.com"),
        ProfileSettings(profile="no-sentinel", host="api.cerebras.ai"),
        ProfileSettings(profile="no-sentinel", host="router.huggingface.co", path="/cerebras/*"),
        ProfileSettings(profile="no-finish-reason", host="*.snowflakecomputing.com"),
        ProfileSettings(profile="no-finish-reason", host="api.openai.com", model="gpt-*audio*"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.envelope: Json = {}  # the members that every chunk repeats
        self._text_in_progress: list[str] | None = None
        self._current_calls: dict[tuple[int, Hashable], Call] = {}

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        if payload.get("object") == "chat.completion.chunk":
            return True
        return bool(jsontext.pluck(payload, "choices.0.delta")) or OpenAIChat.is_whole_reply(payload)

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return isinstance(first(reply, "choices.0.message"), dict)

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        read_chat_request(body, conversation)

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        return cls.path, chat_request(model, prompt)

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        deltas: list[Json] = [{"reasoning_content": piece} for piece in draft.thinking]
        deltas += [{"content": piece} for piece in draft.text]
        for index, call in enumerate(draft.calls):
            opening: Json = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
            fragments: list[Json] = [opening, *({"function": {"arguments": piece}} for piece in call.pieces)]
            deltas += [{"tool_calls": [{"index": index, **fragment}]} for fragment in fragments]
        opening = deltas.pop(0) if draft.text_first else {"content": ""}
        deltas.insert(0, {"role": "assistant", **opening})
        writer = cls()
        writer.envelope = {"id": "chatcmpl-streamcorpus", "object": "chat.completion.chunk", "created": 1}
        writer.envelope["model"] = draft.model
        return cls.closed([writer.chunk([{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas])

    def read(self, events: Iterable[Event]) -> None:
        """Ordinary chunks decode straight into structs. Any other event goes round by `take`."""
        text = self._text_in_progress
        for event in events:
            if text is not None and not event[0]:
                try:
                    if content := _decode_text(event[1]).choices[0].delta.content:
                        text.append(content)
                    continue
                except _UNREAD:
                    pass
            text = self._text_in_progress = self._read_one(event)

    def _read_one(self, event: Event) -> list[str] | None:
        """Returns the first choice's text if the event added to it, as the next one will then probably do too."""
        if not event[0] and self.started and not self.terminal:
            try:
                chunk = _decode(event[1])
                self._take_chunk(chunk)
            except _UNREAD:
                pass
            else:
                first = chunk.choices[0] if chunk.choices else _Choice()
                return self.choices[0].text if first.index == 0 and first.delta and first.delta.content else None
        super().read([event])
        return None

    def take(self, name: str, payload: Json) -> None:
        try:
            chunk = msgspec.convert(payload, _Chunk)
        except msgspec.ValidationError as error:
            raise ValueError from error
        if chunk.choices and not self.started:
            self.started = True
            self.envelope = {k: payload[k] for k in ("id", "object", "created", "model") if k in payload}
            self.model = payload.get("model")
        if payload.get("object") == "error":
            self.fail(payload)
        self._take_chunk(chunk)

    def take_marker(self, name: str, data: bytes) -> bool:
        self.terminal = data == DONE
        return self.terminal

    def _take_chunk(self, chunk: _Chunk) -> None:
        if chunk.usage or chunk.error or chunk.x_groq:
            groq = chunk.x_groq or {}
            self.usage = chunk.usage or groq.get("usage") or self.usage
            if error := chunk.error or groq.get("error"):
                self.fail(error)
        if chunk.base_resp and (code := chunk.base_resp.get("status_code")):
            kind = "invalid_request_error" if code in _MINIMAX_LASTING else "server_error"
            self.fail({"message": chunk.base_resp.get("status_msg") or code, "type": kind})
        for each in chunk.choices or ():
            choice, delta = self.choices[each.index or 0], each.delta
            if delta is None:
                if each.text:
                    choice.text.append(each.text)
            else:
                if content := delta.content:
                    if type(content) is str:
                        choice.text.append(content)
                    else:
                        _take_parts(choice, content)
                if (
                    delta.tool_calls
                    or delta.reasoning_content
                    or delta.reasoning
                    or delta.refusal
                    or delta.function_call
                    or delta.audio
                ):
                    self._take_beside_text(each.index or 0, delta)
            if each.finish_reason or each.native_finish_reason:
                self._take_finish(each)
            if each.error:
                self.fail(each.error)

    def _take_finish(self, each: _Choice) -> None:
        """A gateway may report a natural finish, and keep the provider's own reason beside it."""
        choice = self.choices[each.index or 0]
        if each.finish_reason:
            self.note_finish(choice, each.finish_reason)
        native = each.native_finish_reason or first(each.provider_specific_fields, "native_finish_reason")
        if isinstance(native, str) and self.finish_classes.get(native, "stop") not in NATURAL:
            self.note_finish(choice, native)
        if isinstance(each.message, dict):
            self._take_snapshot(choice, each.message)

    def _take_snapshot(self, choice: Choice, message: Json) -> None:
        """Take each kind of content that no delta has brought."""
        if not choice.text:
            content = message.get("content") or ()
            _take_parts(choice, [{"text": content}] if isinstance(content, str) else content)
        if not choice.thinking and isinstance(thinking := first(message, "reasoning_content", "reasoning"), str):
            choice.add("thinking", thinking)
        if not choice.refusal:
            choice.add("refusal", message.get("refusal"))
        if not choice.calls:
            legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
            for described in message.get("tool_calls") or legacy:
                call = choice.calls[len(choice.calls)] = Call(id=string(described.get("id") or ""))
                _extend(call, described)

    def take_whole_reply(self, reply: Json) -> None:
        self.take("", reply)
        for described in reply["choices"]:
            if not described.get("finish_reason") and described.get("message"):
                self._take_snapshot(self.choices[described.get("index") or 0], described["message"])

    def _take_beside_text(self, index: int, delta: _Delta) -> None:
        choice = self.choices[index]
        if isinstance(thinking := delta.reasoning_content or delta.reasoning, str):
            choice.thinking.append(thinking)
        choice.add("refusal", delta.refusal)
        if delta.audio:
            choice.add("other", delta.audio.get("transcript") or delta.audio.get("data"))
        if delta.function_call:
            self._take_call(index, {"function": delta.function_call})
        for fragment in delta.tool_calls or ():
            self._take_call(index, fragment)

    def _take_call(self, index: int, fragment: Json) -> None:
        slot, calls = (index, fragment.get("index")), self.choices[index].calls
        call = self._current_calls.get(slot)
        if call is None or _starts_another(call, fragment):
            call = calls[len(calls)] = self._current_calls[slot] = Call()
        call.id = call.id or string(fragment.get("id") or "")
        _extend(call, fragment)

    def chunk(self, choices: list[Json], **members: Any) -> Event:
        return "", jsontext.dumps({**self.envelope, "choices": choices, **members})

    def empty_choice(self, index: int, finish: str | None) -> Json:
        return {"index": index, "delta": {}, "finish_reason": finish}

    def set_finish(self, reason: str | None, payload: Json) -> None:
        for choice in payload.get("choices") or ():
            choice["finish_reason"] = reason

    def closing(self, capped: bool) -> list[Event]:
        events = []
        for index, choice in (self.choices or {0: Choice()}).items():
            if not choice.finish:
                reason = "length" if capped else "tool_calls" if choice.calls else "stop"
                events.append(self.chunk([self.empty_choice(index, reason)]))
        return [*events, ("", DONE)]

    def error_event(self) -> Event:
        return "", jsontext.dumps(self.http_error(500, FAULT)[1])

    def whole_reply(self) -> Json:
        choices = [
            {"index": index, **self._whole_choice(choice), "finish_reason": choice.finish}
            for index, choice in self.choices.items()
        ]
        kind = str(self.envelope.get("object", "chat.completion")).removesuffix(".chunk")
        return {**self.envelope, "object": kind, "choices": choices, "usage": self.usage or None}

    def _whole_choice(self, choice: Choice) -> Json:
        message: Json = {"role": "assistant", "content": joined(choice.text) or None}
        if choice.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                if call.free_text is None
                else {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": call.arguments}}
                for call in choice.calls.values()
            ]
        return {"message": message}


class OpenAICompletions(OpenAIChat):
    name = "openai-completions"
    path = "/v1/completions"
    route = r"(?<!/chat)/completions/?(\?|$)"
    habits = OpenAIChat.habits - {"no-delta"}
    profiles = ()

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return payload.get("object") == "text_completion" and not super().recognises(name, payload)

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return cls.recognises("", reply)

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        conversation.say("user", body.get("prompt"))

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        return cls.path, {"model": model, "prompt": prompt, "stream": True}

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        return []

    def empty_choice(self, index: int, finish: str | None) -> Json:
        return {"index": index, "text": "", "logprobs": None, "finish_reason": finish}

    def _whole_choice(self, choice: Choice) -> Json:
        return {"text": joined(choice.text)}


def read_chat_request(body: Json, conversation: Conversation) -> None:
    """Cohere's requests have this shape too."""
    for tool in (*jsontext.pluck(body, "tools.*.function"), *objects(body.get("functions"))):
        conversation.offer(tool.get("name"), tool.get("parameters"))
    conversation.schema = first(body, "response_format.json_schema.schema", "response_format.json_schema")
    conversation.forces_tool = body.get("tool_choice") not in (None, "auto", "none")
    for message in objects(body.get("messages")):
        if message.get("role") == "tool":
            conversation.result(message.get("tool_call_id"), message.get("content"))
            continue
        conversation.say(message.get("role"), message.get("content"))
        for call in objects(message.get("tool_calls")):
            function = call.get("function") or {}
            conversation.call(call.get("id"), function.get("name"), function.get("arguments"))


def _function(fragment: Json) -> Json:
    function: Json = fragment.get("function") or fragment.get("custom") or {}
    return function


def _starts_another(call: Call, fragment: Json) -> bool:
    """Some servers leave out or reuse a call's index, so a name with a new id also starts a call."""
    name, call_id = _function(fragment).get("name"), fragment.get("id")
    if not (name and call.name):
        return False
    has_arguments = bool(call.fragments or call.free_text) or call.whole is not None
    if call_id and call.id:
        return bool(call_id != call.id or (name != call.name and has_arguments))
    if call.id:
        return False
    if name == call.name:
        return bool(call_id) and has_arguments
    return has_arguments or fragment.get("index") is None


def _extend(call: Call, fragment: Json) -> None:
    """A name may come in pieces, or whole in every fragment."""
    function = _function(fragment)
    if (name := string(function.get("name") or "")) != call.name:
        call.name += name
    arguments = function.get("arguments")
    if isinstance(arguments, dict):
        call.whole = arguments
    elif arguments:
        call.fragments.append(string(arguments))
    if fragment.get("custom") and call.free_text is None:
        call.free_text = []
    if call.free_text is not None and function.get("input"):
        call.free_text.append(string(function["input"]))


def _take_parts(choice: Choice, parts: Any) -> None:
    """Mistral sends content as a list of text and thinking parts."""
    for part in parts:
        choice.add("text", part.get("text"))
        choice.add("refusal", part.get("refusal"))
        for thought in jsontext.pluck(part, "thinking.*.text"):
            choice.add("thinking", thought)
