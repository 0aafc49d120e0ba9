"""The UI message stream of Vercel's AI SDK, which a backend writes to a browser.

The SDK adds `[DONE]` to any stream that closes, so only `finish` says that the answer is whole.
"""

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.base import NATURAL, Dialect, finishes
from streamcorpus.framing.base import DONE

_STRANDS = {"text": "text", "reasoning": "thinking"}
# `start`, `finish` and `error` are what many home-made protocols call their events too.
_TELLING = {
    "start-step": "type",
    "text-start": "id",
    "reasoning-start": "id",
    "tool-input-start": "toolCallId",
    "tool-input-available": "toolCallId",
    "error": "errorText",
}
_NO_CONTENT = ("start-step", "source-url", "source-document", "file", "message-metadata", "tool-approval-request")


class VercelUi(Dialect):
    name = "vercel-ai-ui"
    path = "/api/chat"  # the SDK's default. It is Ollama's too, so it is no route.
    finish_classes = finishes(
        stop="stop finish", tool_call="tool-calls", length="length", filtered="content-filter", error="error abort"
    )
    mutable = False
    content_keys = ("delta", "inputTextDelta")

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[str, Call] = {}  # with those that the backend runs itself

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        if payload.get("type") == "text-delta":
            return "id" in payload and isinstance(payload.get("delta"), str)
        return _TELLING.get(payload["type"]) in payload

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        message = {"id": "message", "role": "user", "parts": [{"type": "text", "text": prompt}]}
        return cls.path, {"id": "chat", "messages": [message], "trigger": "submit-message"}

    def take(self, name: str, payload: Json) -> None:
        kind, choice = string(payload["type"]), self.choices[0]
        part, _, step = kind.rpartition("-")
        if part in _STRANDS:
            self._take_part(part, step, payload)
        elif part == "tool-input":
            self._take_input(step, string(payload["toolCallId"]), payload)
        elif part == "tool-output":
            choice.calls.pop(payload["toolCallId"], None)  # the backend has dealt with it
        elif kind == "start":
            self.started = True
            if self.finish_class(choice) in NATURAL:  # a backend may merge several answers into one message
                choice.finish = None
        elif kind == "finish":
            self._finish(string(payload.get("finishReason") or kind))
        elif kind == "abort":
            self._finish(kind)
        elif kind == "error":
            self.fail(payload["errorText"] or kind)
        elif kind not in (*_NO_CONTENT, "finish-step") and not kind.startswith("data-"):
            raise ValueError("the SDK refuses a type that it does not know")

    def _finish(self, reason: str) -> None:
        """`other` is how the SDK reports a cut upstream, so a later finish does not undo it either."""
        if self.choices[0].finish != "other":
            self.note_finish(self.choices[0], reason)

    def _take_part(self, part: str, step: str, payload: Json) -> None:
        key = f"{part} {string(payload['id'])}"
        if step == "start":
            self.open_block(key, part)
        elif step == "end":
            self.close_block(key)
        else:
            if key not in self.open:
                self.contradict(f"block {key} has a delta and no start")
            self.choices[0].add(_STRANDS[part], payload["delta"])

    def _take_input(self, step: str, call_id: str, payload: Json) -> None:
        calls, key = self.choices[0].calls, f"call {call_id}"
        if step == "delta":
            if key not in self.open:
                self.contradict(f"block {key} has a delta and no start")
            elif fragment := string(payload["inputTextDelta"]):
                self._calls[call_id].fragments.append(fragment)
            return
        call = self._calls.setdefault(call_id, Call(string(payload["toolName"]), call_id))
        if step == "start":
            self.open_block(key, "tool")
        else:
            self.open.pop(key, None)
            if "input" in payload and not _spells(call.arguments, payload["input"]):
                call.fragments[:] = [jsontext.dumps(payload["input"]).decode()]
        if step == "error" or payload.get("providerExecuted"):
            calls.pop(call_id, None)
        else:
            calls[call_id] = call

    def take_marker(self, name: str, data: bytes) -> bool:
        if data == DONE:
            self.end()
        return self.terminal


def _spells(text: str, value: object) -> bool:
    return jsontext.parses(text) and jsontext.loads(text) == value
