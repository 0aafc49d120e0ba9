"""Gemini's Interactions API. Steps are numbered, and `interaction.completed` carries the status."""

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.base import FAULT, HEARTBEAT, Dialect, finishes
from streamcorpus.dialects.conversation import Conversation, Draft, first, objects, text_of
from streamcorpus.dialects.gemini import GeminiSse
from streamcorpus.framing.base import DONE, Event

_EVENTS = ("interaction.created", "interaction.completed", "step.start", "step.delta", "step.stop")
_ROLES = {"user_input": "user", "model_output": "model"}


class GeminiInteractions(Dialect):
    name = "gemini-interactions"
    path = "/v1beta/interactions"
    route = r"/v1[^/]*/(projects/[^?]+/)?interactions/?(\?|$)"
    finish_classes = finishes(
        stop="completed",
        tool_call="requires_action",
        length="incomplete budget_exceeded",
        paused="requires_continuation",
        error="failed cancelled",
    )
    announces_start = True
    reads_calls = True
    content_keys = ("text", "arguments", "signature")
    json_formats = ("response_format.mime_type", "response_format.*.mime_type", "response_mime_type")

    def __init__(self) -> None:
        super().__init__()
        self._interaction: Json = {"id": "v1_streamcorpus"}
        self._steps: int | None = None  # a resumed stream starts at any index

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return payload.get("event_type") in _EVENTS and ("interaction" in payload or "index" in payload)

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return "status" in reply and "id" in reply and any("type" in step for step in objects(reply.get("steps")))

    def take_whole_reply(self, reply: Json) -> None:
        self._complete(reply)

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        for tool in objects(body.get("tools")):
            if tool.get("type") == "function":
                conversation.offer(tool.get("name"), tool.get("parameters"))
        conversation.schema = first(body, "response_format.schema", "response_format.*.schema")
        choice = "generation_config.tool_choice"
        conversation.forces_tool = first(body, f"{choice}.allowed_tools.mode", choice) == "any"
        given = body.get("input")
        for step in given if isinstance(given, list) else [given]:
            if not isinstance(step, dict):
                conversation.say("user", step)
            elif step.get("type") == "function_call":
                conversation.call(step.get("id"), step.get("name"), step.get("arguments"))
            elif step.get("type") == "function_result":
                conversation.result(step.get("call_id"), step.get("result"), step.get("is_error"))
            else:
                role = step.get("role") or _ROLES.get(step.get("type", ""), "user")
                conversation.say(role, step.get("content") or step.get("text"))

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        return cls.path, {"model": model, "input": prompt, "stream": True}

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        steps: list[tuple[Json, list[Json]]] = []
        if draft.thinking:
            thoughts = [{"type": "thought_summary", "content": {"type": "text", "text": t}} for t in draft.thinking]
            steps.append(({"type": "thought"}, [*thoughts, {"type": "thought_signature", "signature": "c2lnbmVk"}]))
        if draft.text:
            steps.append(({"type": "model_output"}, [{"type": "text", "text": piece} for piece in draft.text]))
        for call in draft.calls:
            fragments = [{"type": "arguments_delta", "arguments": piece} for piece in call.pieces]
            steps.append(({"type": "function_call", "id": call.id, "name": call.name, "arguments": {}}, fragments))
        created = cls()._interaction | {"object": "interaction", "model": draft.model, "status": "in_progress"}
        events = [_event("interaction.created", interaction=created)]
        for index, (step, deltas) in enumerate(steps):
            events.append(_event("step.start", index=index, step=step))
            events += [_event("step.delta", index=index, delta=delta) for delta in deltas]
            events.append(_event("step.stop", index=index))
        return cls.closed(events)

    def take(self, name: str, payload: Json) -> None:
        kind = payload.get("event_type") or name
        if kind == "step.delta":
            self._take_delta(payload["index"], payload["delta"])
        elif kind == "step.start":
            index = payload["index"]
            if self._steps not in (None, index):
                self.contradict(f"step {index} starts where step {self._steps} is due")
            self._steps = index + 1
            self.open_block(index, string(payload["step"]["type"]))
            self._take_step(index, payload["step"])
        elif kind == "step.stop":
            self.close_block(payload["index"])
        elif kind == "interaction.created":
            self.start()
            self._interaction, self._steps = {**payload["interaction"]}, 0
            self.model = self._interaction.get("model")
        elif kind == "interaction.status_update" and self.finish_classes.get(payload["status"]) == "error":
            self.fail(f"the interaction ended as {payload['status']}")
        elif kind == "interaction.completed":
            self._complete(payload["interaction"])

    def _take_step(self, index: int, step: Json) -> None:
        """A step may open with content. Only a `function_call` is the client's to run."""
        choice = self.choices[0]
        if step["type"] == "function_call":
            choice.calls[index] = Call(string(step.get("name") or ""), step.get("id", ""), step.get("arguments") or {})
        elif step["type"] == "model_output":
            choice.add("text", text_of(step.get("content")))
            if step.get("error"):
                self.fail(step["error"])
        elif step["type"] == "thought":
            choice.add("thinking", text_of(step.get("summary")))

    def _take_delta(self, index: int, delta: Json) -> None:
        choice, kind = self.choices[0], delta.get("type")
        if index not in self.open:
            self.contradict(f"step {index} has a delta and no start")
        if kind == "text" and self.open.get(index, "model_output") == "model_output":
            choice.add("text", delta["text"])
        elif kind == "thought_summary":
            choice.add("thinking", first(delta, "content.text"))
        elif kind == "arguments_delta" and index in choice.calls:
            if fragment := delta.get("arguments"):
                choice.calls[index].fragments.append(string(fragment))
        else:
            choice.add("other", delta.get("signature"))

    def _complete(self, interaction: Json) -> None:
        choice, status = self.choices[0], string(interaction["status"])
        if not choice.text and not choice.calls:
            steps = list(objects(interaction.get("steps")))
            inputs = (n for n, step in enumerate(steps, 1) if step["type"] in ("user_input", "function_result"))
            for index in range(max(inputs, default=0), len(steps)):  # the history may come before the answer
                self._take_step(index, steps[index])
        choice.finish = None if status in ("in_progress", "queued") else status
        self.usage = interaction.get("usage") or {}
        self.end()

    def closing(self, capped: bool) -> list[Event]:
        status = "incomplete" if capped else "requires_action" if self.first.calls else "completed"
        stops = [_event("step.stop", index=index) for index in self.open]
        return [*stops, self._completed(status), ("done", DONE)]

    def _completed(self, status: str) -> Event:
        return _event("interaction.completed", interaction=self._interaction | {"status": status})

    def error_event(self) -> Event:
        return _event("error", error={"code": "internal_server_error", "message": FAULT})

    def failure(self) -> Event:
        return self._completed("failed")

    def heartbeats(self) -> dict[str, tuple[Event, str | None]]:
        update = _event("interaction.status_update", interaction_id=self._interaction.get("id"), status="in_progress")
        return {"status": (update, HEARTBEAT)}

    def whole_reply(self) -> Json:
        steps: list[Json] = [{"type": "model_output", "content": [{"type": "text", "text": self.text}]}] * bool(
            self.text
        )
        steps += [
            {"type": "function_call", "id": call.id, "name": call.name, "arguments": jsontext.as_object(call.arguments)}
            for call in self.first.calls.values()
        ]
        return self._interaction | {"status": self.first.finish, "steps": steps, "usage": self.usage}

    @classmethod
    def http_error(cls, status: int, message: str) -> tuple[dict[str, str], Json]:
        return GeminiSse.http_error(status, message)


def _event(kind: str, **members: object) -> Event:
    return kind, jsontext.dumps({**members, "event_type": kind})
