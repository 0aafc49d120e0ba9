"""A2A: one message, or a task and its updates until it reaches a state in which the agent stops.

Version 0.3 gives each result a `kind`. Version 1 wraps it in a member, and its REST form has no JSON-RPC envelope.
"""

from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import string
from streamcorpus.dialects.base import Dialect, finishes
from streamcorpus.dialects.conversation import objects, text_of

_WRAPPERS = ("task", "message", "statusUpdate", "artifactUpdate")


class A2a(Dialect):
    name = "a2a"
    route = r"/message:stream(\?|$)"
    finish_classes = finishes(
        stop="completed message", paused="input-required auth-required", refusal="rejected", error="failed canceled"
    )
    has_sentinel = False
    mutable = False
    content_keys = ("text",)

    def __init__(self) -> None:
        super().__init__()
        self._artifacts: dict[object, list[str]] = {}

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        update = _unwrapped(payload)
        if update is payload:
            return False
        of_a_task = "taskId" in update or "id" in update
        if "status" in update:
            return of_a_task and isinstance(update["status"]["state"], str)
        return (of_a_task and "parts" in update["artifact"]) if "artifact" in update else _is_message(update)

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        message = {
            "kind": "message",
            "messageId": "message",
            "role": "user",
            "parts": [{"kind": "text", "text": prompt}],
        }
        return cls.path, {"jsonrpc": "2.0", "id": 1, "method": "message/stream", "params": {"message": message}}

    def take(self, name: str, payload: Json) -> None:
        update, choice = _unwrapped(payload), self.choices[0]
        if "artifact" in update:
            self._take_artifact(update["artifact"], bool(update.get("append")))
        elif "status" in update:
            self.started = True
            for artifact in objects(update.get("artifacts")):
                self._take_artifact(artifact, appended=False)
            self._take_status(update["status"], bool(update.get("final")))
        elif _is_message(update) and not self.started:  # an answer that needed no task
            choice.add("text", text_of(update["parts"]))
            choice.finish, self.terminal = "message", True

    def _take_status(self, status: Json, final: bool) -> None:
        choice, said = self.choices[0], text_of((status.get("message") or {}).get("parts"))
        state = string(status["state"]).lower().removeprefix("task_state_").replace("_", "-")
        state = state.replace("cancelled", "canceled")
        self.terminal = final or state in self.finish_classes
        choice.finish = state if self.terminal else None
        if self.finish_classes.get(state) == "error":
            self.fail(said or f"the task ended as {state}")
        else:  # what an agent says while it works, or beside its artifacts, is not the answer
            choice.add("text" if self.terminal and not choice.text else "other", said)

    def _take_artifact(self, artifact: Json, appended: bool) -> None:
        """An artifact that is not appended replaces the one with its id."""
        key, text, choice = artifact.get("artifactId"), text_of(artifact["parts"]), self.choices[0]
        pieces = self._artifacts.setdefault(key, [])
        if not appended and text.startswith(before := "".join(pieces)):
            text, appended = text[len(before) :], True
        if not appended:
            pieces.clear()
        pieces.append(text)
        if appended and key == next(reversed(self._artifacts)):
            choice.add("text", text)
        else:
            choice.text[:] = filter(None, map("".join, self._artifacts.values()))


def _unwrapped(payload: Json) -> Json:
    result: Json = payload.get("result", {}) if payload.get("jsonrpc") == "2.0" else payload
    return next((result[key] for key in _WRAPPERS if isinstance(result.get(key), dict)), result)


def _is_message(update: Json) -> bool:
    return "messageId" in update and isinstance(update.get("parts"), list)
