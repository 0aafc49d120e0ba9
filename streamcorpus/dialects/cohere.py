"""Cohere's v2 chat. `message-end` carries the finish reason, and an error if there was one."""

from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.base import FAULT, Dialect, finishes, typed
from streamcorpus.dialects.conversation import Conversation, Draft, chat_request, objects
from streamcorpus.dialects.openai_chat import read_chat_request
from streamcorpus.framing.base import Event

_PREFIXES = ("message-", "content-", "tool-call-", "tool-plan-")


class CohereV2(Dialect):
    name = "cohere-v2"
    path = "/v2/chat"
    route = r"/v2/chat/?(\?|$)"
    finish_classes = finishes(
        stop="COMPLETE STOP_SEQUENCE", tool_call="TOOL_CALL", length="MAX_TOKENS", error="ERROR TIMEOUT"
    )
    announces_start = True
    reads_calls = True
    content_keys = ("text", "thinking", "tool_plan", "arguments")
    json_formats = ("response_format.type",)

    _id = None

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return str(payload.get("type")).startswith(_PREFIXES) and isinstance(payload.get("delta"), dict)

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return "finish_reason" in reply and isinstance(reply.get("message"), dict)

    def take_whole_reply(self, reply: Json) -> None:
        self._take_message(reply["message"])
        self.choices[0].finish, self.usage = string(reply["finish_reason"]), reply.get("usage") or {}

    def _take_message(self, message: Json) -> None:
        choice = self.choices[0]
        choice.add("thinking", message.get("tool_plan"))
        for part in objects(message.get("content")):
            choice.add("text", part.get("text"))
            choice.add("thinking", part.get("thinking"))
        for index, described in enumerate(objects(message.get("tool_calls"))):
            self._take_call(index, described)

    def _take_call(self, index: int, fragment: Json) -> None:
        call, function = self.choices[0].calls.setdefault(index, Call()), fragment["function"]
        call.name, call.id = string(function.get("name") or call.name), fragment.get("id") or call.id
        if function.get("arguments"):
            call.fragments.append(string(function["arguments"]))

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        read_chat_request(body, conversation)

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        return cls.path, chat_request(model, prompt)

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        def block(kind: str, index: int, opening: Json, messages: list[Json]) -> list[Json]:
            steps = [("start", opening), *(("delta", message) for message in messages)]
            payloads = [{"type": f"{kind}-{step}", "index": index, "delta": {"message": m}} for step, m in steps]
            return [*payloads, {"type": f"{kind}-end", "index": index}]

        payloads: list[Json] = [{"type": "message-start", "id": "1", "delta": {"message": {"role": "assistant"}}}]
        contents = {kind: pieces for kind, pieces in (("thinking", draft.thinking), ("text", draft.text)) if pieces}
        for index, (kind, pieces) in enumerate(contents.items()):
            deltas = [{"content": {kind: piece}} for piece in pieces]
            payloads += block("content", index, {"content": {"type": kind, kind: ""}}, deltas)
        for index, call in enumerate(draft.calls):
            opening = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
            fragments: list[Json] = [{"tool_calls": {"function": {"arguments": piece}}} for piece in call.pieces]
            payloads += block("tool-call", index, {"tool_calls": opening}, fragments)
        return cls.closed(list(map(typed, payloads)))

    def take(self, name: str, payload: Json) -> None:
        kind, choice, delta = payload.get("type") or name, self.choices[0], payload.get("delta") or {}
        message, index = delta.get("message") or {}, payload.get("index") or 0
        block, _, step = kind.rpartition("-")
        if block in ("content", "tool-call"):
            if step == "start":
                self.open_block((block, index), block)
            elif step == "end":
                self.close_block((block, index))
            elif (block, index) not in self.open:
                self.contradict(f"{block} {index} has a delta and no start")
        if block == "content":
            content = message.get("content") or {}
            choice.add("text", content.get("text"))
            choice.add("thinking", content.get("thinking"))
        elif block == "tool-call" and step != "end":
            self._take_call(index, message["tool_calls"])
        elif block == "tool-plan":
            choice.add("thinking", message.get("tool_plan"))
        elif kind == "message-start":
            self.start()
            self._id = payload.get("id")
            self._take_message(message)
        elif kind == "message-end":
            choice.finish, self.usage = (string(delta.get("finish_reason") or "") or None, delta.get("usage") or {})
            if delta.get("error"):
                self.fail(delta["error"])
            self.end()

    def closing(self, capped: bool) -> list[Event]:
        reason = "MAX_TOKENS" if capped else "TOOL_CALL" if self.first.calls else "COMPLETE"
        ends = [{"type": f"{key[0]}-end", "index": key[1]} for key in self.open if isinstance(key, tuple)]
        return [typed(each) for each in (*ends, {"type": "message-end", "delta": {"finish_reason": reason}})]

    def error_event(self) -> Event:
        return typed({"type": "message-end", "delta": {"finish_reason": "ERROR", "error": FAULT}})

    def whole_reply(self) -> Json:
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.first.calls.values()
        ]
        message = {"role": "assistant", "content": [{"type": "text", "text": self.text}], "tool_calls": calls}
        return {"id": self._id, "message": message, "finish_reason": self.first.finish, "usage": self.usage}

    @classmethod
    def http_error(cls, status: int, message: str) -> tuple[dict[str, str], Json]:
        return {}, {"message": message}
