"""OpenAI Responses. Sequence numbers and snapshots of each text both reveal a lost event."""

from collections.abc import Hashable
from typing import Any

from streamcorpus import jsontext
from streamcorpus.dialects.answer import Call, joined, string
from streamcorpus.dialects.base import FAULT, Dialect, finishes, typed
from streamcorpus.framing.base import Event
from streamcorpus.model import Json

_TERMINALS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
_DELTAS = {
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "thinking",
    "response.reasoning_summary_text.delta": "thinking",
    "response.custom_tool_call_input.delta": "other",
}


class OpenAIResponses(Dialect):
    name = "openai-responses"
    path = "/v1/responses"
    base_path = "/v1"
    route = r"/responses(/resp_\w+)?/?(\?|$)"
    finish_classes = finishes(
        stop="completed",
        length="incomplete:max_output_tokens incomplete:max_messages incomplete:reasoning_deadline_exceeded",
        filtered="incomplete:content_filter",
        paused="incomplete:steered",
        error="failed cancelled",
    )
    announces_start = True
    content_keys = ("delta",)
    snapshot_keys = ("text", "arguments")

    def __init__(self) -> None:
        super().__init__()
        self.response: Json = {}
        self.sequence = -1
        self._items: dict[Hashable, Json] = {}
        self._item_text: dict[Hashable, int] = {}  # where each item's text starts among the pieces
        self._part_text = 0
        self._keys: dict[Hashable, Hashable] = {}

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return str(payload.get("type")).startswith("response.")

    def take(self, name: str, payload: Json) -> None:
        number, kind, choice = payload.get("sequence_number"), payload.get("type") or name, self.choices[0]
        if type(number) is int:
            if self.numbered and number != self.sequence + 1:
                self.contradict(f"sequence number {number} follows {self.sequence}")
            self.numbered, self.sequence = True, number
        if kind == "response.output_text.delta":
            choice.add("text", payload["delta"])
        elif kind in _DELTAS:
            choice.add(_DELTAS[kind], payload["delta"])
        elif kind == "response.function_call_arguments.delta":
            if payload["delta"]:
                self._call(payload).fragments.append(string(payload["delta"]))
        elif kind == "response.output_text.done":
            self._compare(choice.text, self._part_text, payload.get("text"))
            self._part_text = len(choice.text)
        elif kind == "response.function_call_arguments.done":
            self._compare(self._call(payload).fragments, 0, payload.get("arguments"))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._take_item(payload, done=kind.endswith("done"))
        elif kind == "error":
            self.fail(payload)
        elif "response" in payload:
            self._take_response(kind, payload["response"])

    def _key(self, payload: Json) -> Hashable:
        """Some gateways change an item's id from event to event, and some servers send no index."""
        item_id = payload.get("item_id") or payload.get("item", {}).get("id")
        return (
            self._keys.setdefault(item_id, payload.get("output_index", item_id))
            if item_id
            else (payload.get("output_index"))
        )

    def _call(self, payload: Json) -> Call:
        return self.choices[0].calls.setdefault(self._key(payload), Call())

    def _take_item(self, payload: Json, done: bool) -> None:
        item, key = payload["item"], self._key(payload)
        kind = string(item.get("type") or "item")
        self._items[key] = item
        if done:
            self.open.pop(key, None)
        else:
            self.open[key] = kind
            self._item_text[key] = self._part_text = len(self.choices[0].text)
        if kind == "function_call":
            call = self._call(payload)
            call.name, call.id = string(item.get("name") or call.name), item.get("call_id") or call.id
            if done:
                self._compare(call.fragments, 0, item.get("arguments"))

    def _take_response(self, kind: str, response: Json) -> None:
        self.model, self.response = response.get("model") or self.model, response
        if kind == "response.created":
            self.start()
        if kind not in _TERMINALS:
            return
        choice = self.choices[0]
        status = string(response.get("status") or kind.removeprefix("response."))
        reason = (response.get("incomplete_details") or {}).get("reason")
        choice.finish = f"{status}:{reason}" if status == "incomplete" and reason else status
        self.usage = response.get("usage") or {}
        if response.get("error"):
            self.fail(response["error"])
        parts = jsontext.pluck(response, "output.*.content.*")
        self._compare(choice.text, 0, "".join(p["text"] for p in parts if p.get("type") == "output_text"))
        self.terminal = True

    def _compare(self, pieces: list[str], start: int, snapshot: Any) -> None:
        """Hold deltas against their snapshot. Where no delta came, the snapshot is the content."""
        if not snapshot:
            return
        if len(pieces) == start:
            pieces.append(string(snapshot))
        elif joined(pieces[start:]) != snapshot:
            self.contradict("the deltas differ from the snapshot that repeats them")

    def event(self, kind: str, **members: Any) -> Event:
        """The mutators number the events of a variant afterwards."""
        return typed({"type": kind, **members, **({"sequence_number": 0} if self.numbered else {})})

    def _output(self, status: str) -> dict[Hashable, Json]:
        """Every item, with the open ones as far as they have come."""
        output, choice = dict(self._items), self.choices[0]
        for key, kind in self.open.items():
            item = output[key] = {**output[key], "status": status}
            if kind == "function_call":
                item["arguments"] = choice.calls[key].arguments
            elif kind == "message":
                text = joined(choice.text[self._item_text[key] :])
                item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
        return output

    def closing(self, capped: bool) -> list[Event]:
        status = "incomplete" if capped else "completed"
        output, events = self._output(status), []
        for key, kind in self.open.items():
            item = output[key]
            place = {"item_id": item.get("id"), "output_index": list(output).index(key)}
            if kind == "function_call":
                done = "response.function_call_arguments.done"
                events.append(self.event(done, **place, arguments=item["arguments"]))
            elif kind == "message" and self._part_text < len(self.choices[0].text):
                part = {"type": "output_text", "text": joined(self.choices[0].text[self._part_text :])}
                where = {**place, "content_index": 0}
                events.append(self.event("response.output_text.done", **where, text=part["text"], logprobs=[]))
                events.append(self.event("response.content_part.done", **where, part=part | {"annotations": []}))
            events.append(self.event("response.output_item.done", output_index=place["output_index"], item=item))
        details = {"reason": "max_output_tokens"} if capped else None
        return [*events, self._terminal(status, output, incomplete_details=details)]

    def failure(self) -> Event:
        error = {"code": "server_error", "message": FAULT}
        return self._terminal("failed", self._output("incomplete"), error=error)

    def _terminal(self, status: str, output: dict[Hashable, Json], **members: Any) -> Event:
        response = {**self.response, "status": status, "output": list(output.values()), **members}
        return self.event(f"response.{status}", response=response)

    def error_event(self) -> Event:
        return self.event("error", code="server_error", message=FAULT, param=None)

    def whole_reply(self) -> Json:
        return self.response
