"""Ollama's own API, for chat and generate. The line with `done` true carries the finish reason."""

import re

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json, Request
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.base import FAULT, Dialect, finishes
from streamcorpus.dialects.conversation import Conversation, Draft, chat_request, objects
from streamcorpus.framing import Ndjson
from streamcorpus.framing.base import Event

_CHAT_MESSAGE = re.compile(rb'"message":\{"role":"assistant","content":(%s)\}' % jsontext.STRING)


class Ollama(Dialect):
    name = "ollama"
    framing = Ndjson
    path = "/api/chat"
    route = r"/api/(chat|generate)/?(\?|$)"
    finish_classes = finishes(stop="stop", length="length")
    reads_calls = True
    content_keys = ("content", "response", "thinking")
    finish_key = "done_reason"
    sdk_refuses = ("unicode-line-separators:*",)

    def __init__(self) -> None:
        super().__init__()
        self._last: Json = {}

    @classmethod
    def streams(cls, request: Request) -> bool:
        return jsontext.as_object(request.body).get("stream") is not False

    @classmethod
    def asks_for_json(cls, request: Request) -> bool:
        return bool(jsontext.as_object(request.body).get("format"))

    @classmethod
    def as_asked(cls, request: Request, body: bytes) -> bytes:
        return _CHAT_MESSAGE.sub(rb'"response":\1', body) if "/api/generate" in request.url else body

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return "done" in payload and "model" in payload

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return reply.get("done") is True and "model" in reply

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        for tool in jsontext.pluck(body, "tools.*.function"):
            conversation.offer(tool.get("name"), tool.get("parameters"))
        conversation.schema = body["format"] if isinstance(body.get("format"), dict) else None
        conversation.say("user", body.get("prompt"))
        for message in objects(body.get("messages")):
            if message.get("role") == "tool":
                conversation.result_in_order(message.get("content"))
                continue
            conversation.say(message.get("role"), message.get("content"))
            for call in jsontext.pluck(message, "tool_calls.*.function"):
                conversation.call_in_order(call.get("name"), call.get("arguments"))

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        return cls.path, chat_request(model, prompt)

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        messages: list[Json] = [{"thinking": piece} for piece in draft.thinking]
        messages += [{"content": piece} for piece in draft.text]
        for index, call in enumerate(draft.calls):
            function = {"index": index, "name": call.name, "arguments": jsontext.as_object(call.arguments)}
            messages.append({"tool_calls": [{"id": call.id, "function": function}]})
        line = {"model": draft.model, "created_at": "2026-01-01T00:00:00Z"}
        lines = (line | {"message": {"role": "assistant", "content": ""} | each, "done": False} for each in messages)
        return cls.closed([("", jsontext.dumps(each)) for each in lines])

    def take(self, name: str, payload: Json) -> None:
        choice, message = self.choices[0], payload.get("message") or payload
        choice.add("text", message.get("content") or payload.get("response"))
        choice.add("thinking", message.get("thinking"))
        for call in message.get("tool_calls") or ():
            function = call["function"]
            arguments = function.get("arguments") or {}
            choice.calls[len(choice.calls)] = Call(string(function["name"]), call.get("id") or "", arguments)
        self._last, self.model = payload, payload.get("model") or self.model
        if payload.get("done") is True:
            choice.finish = string(payload.get("done_reason") or "") or None
            self.usage = {key: value for key, value in payload.items() if key.endswith("_count")}
            self.terminal = True

    def closing(self, capped: bool) -> list[Event]:
        line: Json = {key: self._last[key] for key in ("model", "created_at") if key in self._last}
        line |= {"response": ""} if "response" in self._last else {"message": {"role": "assistant", "content": ""}}
        return [("", jsontext.dumps(line | {"done": True, "done_reason": "length" if capped else "stop"}))]

    def error_event(self) -> Event:
        return "", jsontext.dumps({"error": FAULT})

    def whole_reply(self) -> Json:
        if "response" in self._last:
            return {**self._last, "response": self.text}
        calls = [{"function": {"name": call.name, "arguments": call.whole}} for call in self.first.calls.values()]
        message = {"role": "assistant", "content": self.text, **({"tool_calls": calls} if calls else {})}
        return {**self._last, "message": message}

    @classmethod
    def http_error(cls, status: int, message: str) -> tuple[dict[str, str], Json]:
        return {}, {"error": message}
