"""Anthropic Messages. Blocks are numbered in order, and each that starts must stop."""

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json, Request
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.base import HEARTBEAT, Dialect, finishes, typed
from streamcorpus.dialects.conversation import Conversation, Draft, first, objects
from streamcorpus.framing.base import Event

_EVENTS = (
    "message_start",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
    "message_delta",
    "message_stop",
)
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Anthropic(Dialect):
    name = "anthropic"
    path = "/v1/messages"
    route = r"(/v1|^(\w+://[^/]+)?)/messages/?(\?|$)|:streamRawPredict"  # some SDKs add no /v1 to a base URL
    finish_classes = finishes(
        stop="end_turn stop_sequence",
        tool_call="tool_use",
        length="max_tokens model_context_window_exceeded",
        refusal="refusal",
        paused="pause_turn compaction server_timeout",
        error="schema_enforcement_failed",
    )
    announces_start = True
    reads_calls = True
    content_keys = ("text", "thinking", "partial_json", "signature")
    finish_key = "stop_reason"
    json_formats = ("output_config.format.type", "output_format.type")
    model_in_path = r"/models/([^/?]+?):\w+Predict"  # on Vertex
    habits = frozenset({"null-finish"})

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks = 0
        self._withdrawn = False  # the last block stopped as incomplete

    @classmethod
    def claims(cls, request: Request) -> bool:
        return "/anthropic/" in request.url and ":rawPredict" in request.url  # on Vertex

    @classmethod
    def streams(cls, request: Request) -> bool:
        return ":streamRawPredict" in request.url or super().streams(request)

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return payload.get("type") in _EVENTS

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return reply.get("type") == "message" and isinstance(reply.get("content"), list)

    def take_whole_reply(self, reply: Json) -> None:
        self._start_message(reply)
        self.choices[0].finish = string(reply.get("stop_reason") or "") or None

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        for tool in objects(body.get("tools")):
            if "input_schema" in tool:  # the others are Anthropic's own
                conversation.offer(tool.get("name"), tool["input_schema"])
        conversation.schema = first(body, "output_config.format.schema", "output_format.schema")
        conversation.forces_tool = first(body, "tool_choice.type") in ("any", "tool")
        for message in objects(body.get("messages")):
            for block in objects(message.get("content")):
                if block.get("type") == "tool_use":
                    conversation.call(block.get("id"), block.get("name"), block.get("input"))
                elif block.get("type") == "tool_result":
                    conversation.result(block.get("tool_use_id"), block.get("content"), block.get("is_error"))
            conversation.say(message.get("role"), message.get("content"))

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json] | None:
        messages = [{"role": "user", "content": prompt}]
        return cls.path, {"model": model, "max_tokens": 1024, "messages": messages, "stream": True}

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        blocks: list[tuple[Json, list[Json]]] = []
        if draft.thinking:
            thoughts = [{"type": "thinking_delta", "thinking": piece} for piece in draft.thinking]
            sealed = [*thoughts, {"type": "signature_delta", "signature": "c3RyZWFtY29ycHVz"}]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, sealed))
        if draft.text:
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": each} for each in draft.text]))
        for call in draft.calls:
            fragments = [{"type": "input_json_delta", "partial_json": piece} for piece in call.pieces]
            blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, fragments))
        message: Json = {"id": "msg_streamcorpus", "type": "message", "role": "assistant", "model": draft.model}
        message |= {"content": [], "stop_reason": None, "usage": {"input_tokens": 1, "output_tokens": 1}}
        payloads: list[Json] = [{"type": "message_start", "message": message}]
        for index, (block, deltas) in enumerate(blocks):
            payloads.append({"type": "content_block_start", "index": index, "content_block": block})
            payloads += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            payloads.append({"type": "content_block_stop", "index": index})
        return cls.closed(list(map(cls().event, payloads)))

    def take(self, name: str, payload: Json) -> None:
        kind, choice = payload.get("type") or name, self.choices[0]
        if kind == "content_block_delta":
            delta, index = payload["delta"], payload["index"]
            if index not in self.open:
                self.contradict(f"block {index} has a delta and no start")
            if "text" in delta:
                choice.add("text", delta["text"])
            elif "thinking" in delta:
                choice.add("thinking", delta["thinking"])
            elif delta.get("partial_json") and index in choice.calls:
                choice.calls[index].fragments.append(string(delta["partial_json"]))
            else:
                choice.add("other", delta.get("partial_json") or delta.get("signature"))
        elif kind == "content_block_start":
            self._start_block(payload["index"], payload["content_block"])
        elif kind == "content_block_stop":
            self.close_block(payload["index"])
            if payload.get("incomplete"):  # the next block takes its place
                self._blocks, self._withdrawn = payload["index"], True
                choice.calls.pop(payload["index"], None)
        elif kind == "message_start":
            self._start_message(payload["message"])
        elif kind == "message_delta":
            if reason := payload["delta"].get("stop_reason"):
                self.note_finish(choice, string(reason))
            self.usage |= payload.get("usage") or {}
        elif kind == "message_stop":
            if not self.started:
                self.contradict("the stream has no message_start")
            if self._withdrawn:
                self.contradict("the last block stops as incomplete")
            self.end()

    def _start_message(self, message: Json) -> None:
        """In programmatic tool calling, the opening event holds whole blocks and the stop reason."""
        self.start()
        self._message = message
        self.model, self.usage = message.get("model"), dict(message.get("usage") or {})
        for index, block in enumerate(message.get("content") or ()):
            self._start_block(index, block)
            self.close_block(index)
        if message.get("content"):
            self.choices[0].finish = string(message.get("stop_reason") or "") or None

    def _start_block(self, index: int, block: Json) -> None:
        if index != self._blocks:
            self.contradict(f"block {index} starts where block {self._blocks} is due")
        self._blocks, self._withdrawn = index + 1, False
        self.open_block(index, string(block["type"]))
        if block["type"] == "tool_use":
            given = block.get("input") or None
            self.choices[0].calls[index] = Call(string(block.get("name") or ""), block.get("id", ""), given)
        elif block["type"] in ("text", "thinking"):
            self.choices[0].add(block["type"], block.get(block["type"]))

    def event(self, payload: Json) -> Event:
        return typed(payload)

    def closing(self, capped: bool) -> list[Event]:
        reason = "max_tokens" if capped else "tool_use" if self.first.calls else "end_turn"
        payloads: list[Json] = [{"type": "content_block_stop", "index": index} for index in self.open]
        usage = {"output_tokens": max(len(self.first.text), 1)}
        delta = {"stop_reason": reason, "stop_sequence": None}
        payloads += [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]
        return [self.event(payload) for payload in payloads]

    def error_event(self) -> Event:
        return self.event(self.http_error(529, "Overloaded")[1])

    def heartbeats(self) -> dict[str, tuple[Event, str | None]]:
        asked = "Anthropic asks clients to skip event types that they do not know"
        return {"ping": (typed({"type": "ping"}), HEARTBEAT), "new-type": (typed({"type": "new"}), asked)}

    def whole_reply(self) -> Json:
        content: list[Json] = [{"type": "text", "text": self.text}] if self.text else []
        content += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": jsontext.as_object(call.arguments)}
            for call in self.first.calls.values()
        ]
        return {**self._message, "content": content, "stop_reason": self.first.finish, "usage": self.usage}

    @classmethod
    def http_error(cls, status: int, message: str) -> tuple[dict[str, str], Json]:
        kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {}, {"type": "error", "error": {"type": kind, "message": message}}
