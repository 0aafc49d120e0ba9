"""Cohere's v2 chat. `message-end` carries the finish reason, and an error if there was one."""

from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.base import FAULT, Dialect, finishes, typed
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
    content_keys = ("text", "thinking", "tool_plan", "arguments")
    json_formats = ("response_format.type",)

    _id = None

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return str(payload.get("type")).startswith(_PREFIXES) and isinstance(payload.get("delta"), dict)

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
            fragment, call = message["tool_calls"], choice.calls.setdefault(index, Call())
            call.name = string(fragment["function"].get("name") or call.name)
            call.id = fragment.get("id") or call.id
            if fragment["function"].get("arguments"):
                call.fragments.append(string(fragment["function"]["arguments"]))
        elif block == "tool-plan":
            choice.add("thinking", message.get("tool_plan"))
        elif kind == "message-start":
            self.start()
            self._id = payload.get("id")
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
