"""OpenAI Responses. Sequence numbers and snapshots of each text both reveal a lost event."""

from collections import defaultdict
from typing import Any

from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import Call, joined, string
from streamcorpus.dialects.base import FAULT, HEARTBEAT, Dialect, finishes, typed
from streamcorpus.dialects.conversation import Conversation, Draft, first, objects, text_of
from streamcorpus.dialects.openai_chat import SDK_REFUSES
from streamcorpus.framing.base import Event

_TERMINALS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
_DELTAS = {
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "thinking",
    "response.reasoning_summary_text.delta": "thinking",
}
# The items that a client must run, each with the members that may hold its input.
_CALLS = {
    "function_call": ("arguments",),
    "custom_tool_call": ("input",),
    "computer_call": ("action", "actions"),
    "local_shell_call": ("action",),
    "shell_call": ("action",),
    "apply_patch_call": ("operation",),
    "tool_search_call": ("arguments",),
}
_NAMED_CALLS = ("function_call", "custom_tool_call")
_USAGE = {
    "input_tokens": 1,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 1,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 2,
}


class _Item:
    """One item of the output. Items may be open at the same time."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.latest: Json = {}
        self.parts: defaultdict[int, list[str]] = defaultdict(list)  # text deltas, by content index
        self.openings: dict[int, str] = {}  # text that a part had when it was added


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
    reads_calls = True
    content_keys = ("delta",)
    snapshot_keys = ("text", "arguments", "input")
    sequence_key = "sequence_number"
    json_formats = ("text.format.type",)
    sdk_refuses = SDK_REFUSES

    def __init__(self) -> None:
        super().__init__()
        self.response: Json = {}
        self._sequence = -1
        self._items: list[_Item] = []
        self._known: dict[str | int, _Item] = {}  # by id and by output index
        self._unconfirmed: set[tuple[int, int]] = set()  # parts whose snapshot is still to come

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return str(payload.get("type")).startswith("response.")

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return reply.get("object") == "response" and "status" in reply

    def take_whole_reply(self, reply: Json) -> None:
        self._take_response("response.completed", reply)

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        for tool in objects(body.get("tools")):
            if tool.get("type") == "function":
                conversation.offer(tool.get("name"), tool.get("parameters"))
        conversation.schema = first(body, "text.format.schema")
        conversation.forces_tool = body.get("tool_choice") not in (None, "auto", "none")
        if isinstance(body.get("input"), str):
            conversation.say("user", body["input"])
        for item in objects(body.get("input")):
            kind = str(item.get("type"))
            if kind.endswith("_call"):
                conversation.call(item.get("call_id"), item.get("name", kind), first(item, "arguments", "input"))
            elif kind.endswith("_call_output"):
                conversation.result(item.get("call_id"), item.get("output"))
            elif "role" in item:
                conversation.say(item["role"], item.get("content"))

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        return cls.path, {"model": model, "input": prompt, "stream": True}

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        steps: list[tuple[str, Json]] = []
        output: list[Json] = []

        def item(opened: Json, done: Json, *inside: tuple[str, Json]) -> None:
            place = {"output_index": len(output)}
            output.append(opened | done | {"status": "completed"})
            steps.append(("output_item.added", {**place, "item": opened | {"status": "in_progress"}}))
            steps.extend((kind, {"item_id": opened["id"], **place, **members}) for kind, members in inside)
            steps.append(("output_item.done", {**place, "item": output[-1]}))

        if draft.thinking:
            at, summary = {"summary_index": 0}, {"type": "summary_text", "text": "".join(draft.thinking)}
            item(
                {"id": "rs_streamcorpus", "type": "reasoning", "summary": []},
                {"summary": [summary]},
                ("reasoning_summary_part.added", {**at, "part": summary | {"text": ""}}),
                *(("reasoning_summary_text.delta", {**at, "delta": piece}) for piece in draft.thinking),
                ("reasoning_summary_text.done", {**at, "text": summary["text"]}),
                ("reasoning_summary_part.done", {**at, "part": summary}),
            )
        if draft.text:
            at, part = {"content_index": 0}, _part(list(draft.text))
            item(
                {"id": "msg_streamcorpus", "type": "message", "role": "assistant", "content": []},
                {"content": [part]},
                ("content_part.added", {**at, "part": _part([])}),
                *(("output_text.delta", {**at, "delta": piece, "logprobs": []}) for piece in draft.text),
                ("output_text.done", {**at, "text": part["text"], "logprobs": []}),
                ("content_part.done", {**at, "part": part}),
            )
        for call in draft.calls:
            item(
                {
                    "id": f"fc_{call.id}",
                    "type": "function_call",
                    "call_id": call.id,
                    "name": call.name,
                    "arguments": "",
                },
                {"arguments": call.arguments},
                *(("function_call_arguments.delta", {"delta": piece}) for piece in call.pieces),
                ("function_call_arguments.done", {"name": call.name, "arguments": call.arguments}),
            )
        response: Json = {"id": "resp_streamcorpus", "object": "response", "created_at": 1, "model": draft.model}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        steps.insert(0, ("created", {"response": response | {"status": "in_progress", "output": []}}))
        steps.append(("completed", {"response": response | {"status": "completed", "output": output, "usage": _USAGE}}))
        return [
            typed({"type": f"response.{kind}", **members, "sequence_number": number})
            for number, (kind, members) in enumerate(steps)
        ]

    def take(self, name: str, payload: Json) -> None:
        number, kind, choice = payload.get("sequence_number"), payload.get("type") or name, self.choices[0]
        if type(number) is int:
            if self.numbered and number != self._sequence + 1:
                self.contradict(f"sequence number {number} follows {self._sequence}")
            self.numbered, self._sequence = True, number
        if kind == "response.output_text.delta":
            if delta := payload["delta"]:
                item, part = self._item(payload), payload.get("content_index") or 0
                if item.openings and not (opening := item.openings.pop(part, delta)).startswith(delta):
                    delta = opening + delta  # unless the deltas repeat it
                choice.text.append(string(delta))
                item.parts[part].append(delta)
                self._unconfirmed.add((item.index, part))
        elif kind in _DELTAS:
            choice.add(_DELTAS[kind], payload["delta"])
        elif kind == "response.function_call_arguments.delta":
            if payload["delta"]:
                self._call(self._item(payload)).fragments.append(string(payload["delta"]))
        elif kind == "response.custom_tool_call_input.delta":
            if payload["delta"]:
                self._free_text(self._item(payload)).append(string(payload["delta"]))
        elif kind == "response.custom_tool_call_input.done":
            self._compare(self._free_text(self._item(payload)), payload.get("input"))
        elif kind == "response.refusal.done":
            self._take_refusal(payload)
        elif kind in ("response.content_part.added", "response.content_part.done"):
            self._take_part(
                payload, payload.get("content_index") or 0, payload.get("part") or {}, kind.endswith("done")
            )
        elif kind == "response.output_text.done":
            self._take_text(self._item(payload), payload.get("content_index") or 0, payload.get("text"))
        elif kind == "response.function_call_arguments.done":
            self._compare(self._call(self._item(payload)).fragments, payload.get("arguments"))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._take_item(payload, done=kind.endswith("done"))
        elif kind == "error":
            self.fail(payload)
        elif "response" in payload:
            self._take_response(kind, payload["response"])

    def _item(self, payload: Json, new: bool = False) -> _Item:
        """Some gateways change an item's id from event to event, and some servers send no index."""
        item_id, index = payload.get("item_id") or payload.get("item", {}).get("id"), payload.get("output_index")
        item = None if new else self._known.get(item_id) or self._known.get(-1 if index is None else index)
        if item is None:
            self._items.append(item := _Item(len(self._items)))
            self._known |= dict.fromkeys((item_id or "", -1 if index is None else index), item)
        return item

    def _call(self, item: _Item) -> Call:
        return self.choices[0].calls.setdefault(item.index, Call())

    def _free_text(self, item: _Item) -> list[str]:
        call = self._call(item)
        if call.free_text is None:
            call.free_text = []
        return call.free_text

    def _take_refusal(self, part: Json) -> None:
        if not self.choices[0].refusal:
            self.choices[0].add("refusal", part.get("refusal"))

    def _take_part(self, payload: Json, index: int, part: Json, done: bool) -> None:
        if done:
            self._take_refusal(part)
        if part.get("type") != "output_text" or not part.get("text"):
            return
        item = self._item(payload)
        if not done:
            item.openings[index] = string(part["text"])
        # An item with no opening event may be one that has streamed under another id.
        elif not item.parts.get(index) and (item.latest or part["text"] not in self.text):
            self._take_text(item, index, part["text"])

    def _take_call(self, item: _Item, described: Json, whole: bool) -> None:
        kind, call = described["type"], self._call(item)
        call.name = string(described.get("name") or call.name or ("" if kind in _NAMED_CALLS else kind))
        call.id = described.get("call_id") or call.id
        given = first(described, *_CALLS[kind])
        pieces = self._free_text(item) if kind == "custom_tool_call" else call.fragments
        if isinstance(given, dict | list):
            call.whole = given if isinstance(given, dict) else {"actions": given}
        elif whole:
            self._compare(pieces, given)
        call.unfinished = described.get("status") == "incomplete"

    def _take_text(self, item: _Item, part: int, snapshot: Any) -> None:
        if item.parts[part]:
            self._compare(item.parts[part], snapshot)
            self._unconfirmed.discard((item.index, part))
        elif snapshot and not self._unconfirmed:
            self.choices[0].text.append(string(snapshot))
            item.parts[part].append(snapshot)

    def _take_item(self, payload: Json, done: bool) -> None:
        item, described = self._item(payload, new=not done), payload["item"]
        # Some servers number a part differently in the item and in its deltas.
        for index, part in enumerate(() if any(item.parts.values()) else objects(described.get("content"))):
            self._take_part(payload, index, part, done)
        kind, item.latest = string(described.get("type") or "item"), described
        if _is_for_client(described):
            self._take_call(item, described, whole=done)
        elif kind in _CALLS:
            self.choices[0].calls.pop(item.index, None)
        if done:
            self.open.pop(item.index, None)
        else:
            self.open[item.index] = kind

    def _take_response(self, kind: str, response: Json) -> None:
        self.model, self.response = response.get("model") or self.model, response
        if kind == "response.created":
            self.start()
        if kind not in _TERMINALS:
            return
        choice = self.choices[0]
        status = string(response.get("status") or kind.removeprefix("response."))
        reason = (response.get("incomplete_details") or {}).get("reason")
        if status == "completed":  # any other sign of a bad end counts for more
            status = "incomplete" if reason and kind == "response.completed" else kind.removeprefix("response.")
        choice.finish = f"{status}:{reason}" if status == "incomplete" and reason else status
        self.usage = response.get("usage") or {}
        if response.get("error"):
            self.fail(response["error"])
        # The final output does not always list the items that streamed, so it is only the last resort.
        output = list(objects(response.get("output")))
        self._take_last_text(output)
        self._take_last_calls([each for each in output if _is_for_client(each)])
        self.terminal = True

    def _take_last_text(self, output: list[Json]) -> None:
        choice, texts = self.choices[0], list(filter(None, map(_text_of, output)))
        streamed = sum(any(item.parts.values()) for item in self._items)
        if self._unconfirmed or not choice.text:
            self._compare(choice.text, "".join(texts))
        elif texts[streamed:] and "".join(texts[:streamed]) == self.text:
            choice.text += texts[streamed:]
        if not choice.text:
            choice.text += [text for item in self._items for text in item.openings.values()]
        for described in (*output, *(item.latest for item in self._items)):
            for part in objects(described.get("content")):
                self._take_refusal(part)
        for items in (output, [item.latest for item in self._items]):
            for described in () if choice.thinking else items:
                choice.add("thinking", _thinking_of(described))

    def _take_last_calls(self, listed: list[Json]) -> None:
        calls = self.choices[0].calls
        unmatched = {each.get("call_id") or place: each for place, each in enumerate(listed)}
        missing = len(listed) - len(calls)
        for item in (each for each in self._items if each.index in calls):
            call = calls[item.index]
            described = unmatched.pop(call.id, None)
            if item.index not in self.open:
                continue
            if described:
                self._take_call(item, described, whole=True)
            elif not call.arguments and _is_for_client(item.latest):
                self._take_call(item, item.latest, whole=True)
        for described in list(unmatched.values())[-missing:] if missing > 0 else ():
            self._items.append(item := _Item(len(self._items)))
            self._take_call(item, described, whole=True)

    def _compare(self, pieces: list[str], snapshot: Any) -> None:
        """Hold deltas against their snapshot. Where no delta came, the snapshot is the content."""
        if snapshot and not pieces:
            pieces.append(string(snapshot))
        elif snapshot and joined(pieces) != snapshot:
            self.contradict("the deltas differ from the snapshot that repeats them")

    def event(self, kind: str, **members: Any) -> Event:
        """The mutators number the events of a variant afterwards."""
        return typed({"type": kind, **members, **({"sequence_number": 0} if self.numbered else {})})

    def _so_far(self, item: _Item, status: str) -> Json:
        kind = self.open.get(item.index)
        if kind == "function_call":
            return {**item.latest, "status": status, "arguments": self._call(item).arguments}
        if kind == "message":
            return {**item.latest, "status": status, "content": [_part(each) for each in item.parts.values()]}
        if kind == "custom_tool_call":
            return {**item.latest, "status": status, "input": self._call(item).arguments}
        return item.latest

    def closing(self, capped: bool) -> list[Event]:
        status, events = "incomplete" if capped else "completed", []
        for item in (each for each in self._items if each.index in self.open):
            done, place = self._so_far(item, status), {"item_id": item.latest.get("id"), "output_index": item.index}
            if self.open[item.index] == "function_call":
                events.append(self.event("response.function_call_arguments.done", **place, arguments=done["arguments"]))
            for index, pieces in item.parts.items():
                if (item.index, index) in self._unconfirmed:
                    where = {**place, "content_index": index}
                    events.append(self.event("response.output_text.done", **where, text=joined(pieces), logprobs=[]))
                    events.append(self.event("response.content_part.done", **where, part=_part(pieces)))
            events.append(self.event("response.output_item.done", output_index=item.index, item=done))
        details = {"reason": "max_output_tokens"} if capped else None
        return [*events, self._terminal(status, status, incomplete_details=details)]

    def failure(self) -> Event:
        return self._terminal("failed", "incomplete", error={"code": "server_error", "message": FAULT})

    def _terminal(self, status: str, of_open_items: str, **members: Any) -> Event:
        output = [self._so_far(item, of_open_items) for item in self._items if item.latest]
        response = {**self.response, "status": status, "output": output, **members}
        return self.event(f"response.{status}", response=response)

    def error_event(self) -> Event:
        return self.event("error", code="server_error", message=FAULT, param=None)

    def heartbeats(self) -> dict[str, tuple[Event, str | None]]:
        return {"keepalive": (self.event("keepalive"), HEARTBEAT), "new-type": (self.event("response.new"), None)}

    def hollow_terminals(self, payload: Json) -> dict[str, Json]:
        forms: Json = {"null": None, "empty": []}
        return {
            form: payload | {"response": payload["response"] | {"output": output}} for form, output in forms.items()
        }

    def whole_reply(self) -> Json:
        return self.response


def _is_for_client(item: Json) -> bool:
    """OpenAI itself runs a shell in its container, and a tool search unless it is told not to."""
    hosted = first(item, "environment.type") == "container_reference" or item.get("execution") == "server"
    return item.get("type") in _CALLS and not hosted


def _thinking_of(item: Json) -> str:
    return text_of(item.get("content")) or text_of(item.get("summary")) if item.get("type") == "reasoning" else ""


def _text_of(message: Json) -> str:
    return "".join(part["text"] for part in objects(message.get("content")) if part.get("type") == "output_text")


def _part(pieces: list[str]) -> Json:
    return {"type": "output_text", "text": joined(pieces), "annotations": []}
