"""Gemini, over SSE or as one JSON array. Over SSE, only the finish reasons mark the end."""

from typing import Any, ClassVar

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import Call, Choice, joined, string
from streamcorpus.dialects.base import FAULT, Dialect, finishes
from streamcorpus.dialects.conversation import Conversation, Draft, first, objects
from streamcorpus.framing import JsonArray
from streamcorpus.framing.base import END, Event

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    504: "DEADLINE_EXCEEDED",
}


class GeminiSse(Dialect):
    name = "gemini-sse"
    path = "/v1beta/models/model:streamGenerateContent?alt=sse"
    route = r":streamGenerateContent\?.*alt=sse"
    plain_route = r":generateContent"
    # Vertex can send a reason as the number of its protobuf enum.
    finish_classes = finishes(
        stop="STOP 1",
        length="MAX_TOKENS 2",
        filtered="SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY JAILBREAK 3 4"
        " IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION MODEL_ARMOR ESCALATION PUP_LIMITED_DISABLED",
        paused="CONTINUATION",
        error="MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE"
        " MALFORMED_RESPONSE NO_IMAGE IMAGE_OTHER",
    )
    has_sentinel = False
    reads_calls = True
    content_keys = ("text",)
    finish_key = "finishReason"
    json_formats = ("generationConfig.responseMimeType",)
    model_in_path = r"/models/([^/?]+?):\w+Content"
    habits = frozenset({"movable-finish"})
    # google-genai takes any line that does not start with `data: ` for part of an error.
    sdk_refuses: ClassVar[tuple[str, ...]] = tuple(
        "html-body:* no-space-after-colon:* insert-comment:* id-then-comment:* leading-bom:* extra-fields:*"
        " dataless-block:*:retry dataless-block:*:id dataless-block:*:event trailing-event:comment".split()
    )

    _blocked = False

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return not payload.keys().isdisjoint(("candidates", "usageMetadata", "promptFeedback"))

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return first(reply, "candidates.0.finishReason", "promptFeedback.blockReason") is not None

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        for key in ("functionDeclarations", "function_declarations"):
            for tool in jsontext.pluck(body, f"tools.*.{key}.*"):
                schema = first(tool, "parametersJsonSchema", "parameters_json_schema", "parameters")
                conversation.offer(tool.get("name"), schema)
        conversation.schema = first(body, "generationConfig.responseJsonSchema", "generationConfig.responseSchema")
        conversation.forces_tool = first(body, "toolConfig.functionCallingConfig.mode") == "ANY"
        for content in objects(body.get("contents")):
            for part in objects(content.get("parts")):
                if call := first(part, "functionCall", "function_call"):
                    conversation.call_in_order(call.get("name"), call.get("args"))
                elif result := first(part, "functionResponse", "function_response"):
                    conversation.result_in_order(result.get("response"), first(result, "response.error"))
            conversation.say(content.get("role"), content.get("parts"))

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        path = cls.path.replace("/model:", f"/{model}:")
        return path, {"contents": [{"role": "user", "parts": [{"text": prompt}]}]}

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        parts: list[Json] = [{"text": piece, "thought": True} for piece in draft.thinking]
        parts += [{"text": piece} for piece in draft.text]
        parts += [{"functionCall": {"name": c.name, "args": jsontext.as_object(c.arguments)}} for c in draft.calls]
        usage = {"promptTokenCount": 1, "candidatesTokenCount": len(parts), "totalTokenCount": len(parts) + 1}
        known = {"usageMetadata": usage, "modelVersion": draft.model}
        candidates = ({"content": {"parts": [part], "role": "model"}, "index": 0} for part in parts)
        return cls.closed([cls().chunk([candidate], **known) for candidate in candidates])

    def take(self, name: str, payload: Json) -> None:
        self.model = payload.get("modelVersion") or self.model
        self.usage = payload.get("usageMetadata") or self.usage
        for candidate in payload.get("candidates") or ():
            choice = self.choices[int(candidate.get("index") or 0)]
            for part in (candidate.get("content") or {}).get("parts") or ():
                if "text" in part:
                    choice.add("thinking" if part.get("thought") else "text", part["text"])
                if part.get("functionCall") is not None:
                    _take_call(choice, part["functionCall"])
                elif part.get("inlineData"):
                    choice.add("other", part["inlineData"].get("data"))
            if reason := _specified(candidate.get("finishReason")):
                self.note_finish(choice, reason)
        if reason := _specified((payload.get("promptFeedback") or {}).get("blockReason")):
            self.choices[0].finish, self._blocked = reason, True
        if not self.has_sentinel:
            self.terminal = self.finished

    def finish_class(self, choice: Choice) -> str | None:
        return "filtered" if self._blocked else super().finish_class(choice)

    def _event(self, candidates: list[Json]) -> Json:
        known = {"usageMetadata": self.usage, "modelVersion": self.model}
        return {"candidates": candidates, **{key: value for key, value in known.items() if value}}

    def chunk(self, choices: list[Json], **members: Any) -> Event:
        return "", jsontext.dumps(self._event(choices) | members)

    def set_finish(self, reason: str | None, payload: Json) -> None:
        for candidate in payload.get("candidates") or ():
            candidate.pop("finishReason", None)
            candidate.update({"finishReason": reason} if reason else {})

    def empty_choice(self, index: int, finish: str | None) -> Json:
        return _candidate(index, [{"text": ""}], finish)

    def closing(self, capped: bool) -> list[Event]:
        reason = "MAX_TOKENS" if capped else "STOP"
        choices = self.choices or {0: Choice()}
        return [self.chunk([self.empty_choice(index, reason) for index, c in choices.items() if not c.finish])]

    def error_event(self) -> Event:
        return "", jsontext.dumps(self.http_error(500, FAULT)[1])

    def whole_reply(self) -> Json:
        candidates = []
        for index, choice in self.choices.items():
            parts: list[Json] = [{"text": joined(choice.text)}] if choice.text else []
            parts += [
                {"functionCall": {"name": call.name, "args": jsontext.as_object(call.arguments)}}
                for call in choice.calls.values()
            ]
            candidates.append(_candidate(index, parts, choice.finish))
        return self._event(candidates)

    @classmethod
    def http_error(cls, status: int, message: str) -> tuple[dict[str, str], Json]:
        name = _STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE")
        return {}, {"error": {"code": status, "message": message, "status": name}}


class GeminiArray(GeminiSse):
    name = "gemini-array"
    framing = JsonArray
    path = "/v1beta/models/model:streamGenerateContent"
    route = r":streamGenerateContent(?!.*alt=sse)"
    has_sentinel = True
    sdk_refuses = ()

    def closing(self, capped: bool) -> list[Event]:
        return [*super().closing(capped), (END, b"]")]


def _specified(reason: object) -> str | None:
    """The zero of a protobuf enum says that there is no value."""
    return None if not reason or str(reason).endswith("_UNSPECIFIED") else str(reason)


def _candidate(index: int, parts: list[Json], finish: str | None) -> Json:
    return {"content": {"parts": parts, "role": "model"}, "finishReason": finish, "index": index}


def _take_call(choice: Choice, part: Json) -> None:
    """A call comes whole, or as a named part followed by parts with `partialArgs`."""
    if part.get("name") or not choice.calls:
        choice.calls[len(choice.calls)] = Call(string(part.get("name") or ""), part.get("id") or "")
    call = choice.calls[len(choice.calls) - 1]
    call.unfinished = bool(part.get("willContinue"))
    arguments = call.whole = {**(call.whole or {}), **(part.get("args") or {})}
    for partial in part.get("partialArgs") or ():
        _set_partial(arguments, partial)


def _set_partial(arguments: Json, partial: Json) -> None:
    """Apply one value at a JSONPath such as `$.stops[0].city`. A string may come in several parts."""
    names = partial["jsonPath"].replace("[", ".").replace("]", "").split(".")[1:]
    steps = [int(name) if name.isdecimal() else name.strip("'\"") for name in names]
    value = next((partial[key] for key in ("stringValue", "numberValue", "boolValue") if key in partial), None)
    node: Any = arguments
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        empty: Any = None if following is None else [] if isinstance(following, int) else {}
        if isinstance(node, list) and step == len(node):
            node.append(empty)
        elif isinstance(node, dict):
            node.setdefault(step, empty)
        if following is None:
            node[step] = node[step] + value if isinstance(node[step], str) else value
        node = node[step]
