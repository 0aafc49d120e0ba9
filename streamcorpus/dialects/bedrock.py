"""Amazon Bedrock: Converse, and InvokeModel with Nova or Anthropic events inside."""

import re

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json, Request
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.anthropic import Anthropic
from streamcorpus.dialects.base import FAULT, Dialect, finishes
from streamcorpus.dialects.conversation import Conversation, Draft, first, objects
from streamcorpus.framing import EventStream
from streamcorpus.framing.base import Event

_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop")
_ERRORS = {
    401: "AccessDeniedException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    500: "InternalServerException",
}
_INVOKE = r"/model/[^/]+/invoke(\?|$)"


class _Bedrock(Dialect):
    framing = EventStream
    model_in_path = r"/model/([^/?]+)/(?:converse|invoke)"

    def error_event(self) -> Event:
        return "internalServerException", jsontext.dumps({"message": FAULT})

    @classmethod
    def http_error(cls, status: int, message: str) -> tuple[dict[str, str], Json]:
        kind = _ERRORS.get(status, "ValidationException" if status < 500 else "ServiceUnavailableException")
        return {"x-amzn-errortype": kind}, {"message": message}

    def _take_guardrail(self, payload: Json) -> None:
        """Under InvokeModel, a guardrail that ends the answer leaves its finish reason natural.

        The same mark on a delta stops nothing: the text goes on.
        """
        if payload.get("amazon-bedrock-guardrailAction") == "INTERVENED" and self.finished:
            self.note_finish(self.first, "guardrail_intervened")


class Converse(_Bedrock):
    """Text blocks have no start event and Nova skips indices, so only tool blocks must pair up."""

    name = "bedrock-converse"
    path = "/model/model/converse-stream"
    route = r"/converse-stream(\?|$)"
    plain_route = r"/converse(\?|$)"
    finish_classes = finishes(
        stop="end_turn stop_sequence",
        tool_call="tool_use",
        length="max_tokens model_context_window_exceeded",
        filtered="guardrail_intervened content_filtered",
        error="malformed_model_output malformed_tool_use",
    )
    announces_start = True
    reads_calls = True
    content_keys = ("text", "input", "signature")

    def __init__(self) -> None:
        super().__init__()
        self._server_tools: set[int] = set()  # the blocks of calls that Bedrock runs itself

    @classmethod
    def is_whole_reply(cls, reply: Json) -> bool:
        return "stopReason" in reply and isinstance(first(reply, "output.message.content"), list)

    def take_whole_reply(self, reply: Json) -> None:
        choice = self.choices[0]
        for index, block in enumerate(reply["output"]["message"]["content"]):
            choice.add("text", block.get("text"))
            for cited in jsontext.pluck(block, "citationsContent.content.*.text"):
                choice.add("text", cited)
            choice.add("thinking", first(block, "reasoningContent.reasoningText.text"))
            if tool := block.get("toolUse"):
                self._start_tool(index, tool)
        choice.finish, self.usage = string(reply["stopReason"]), reply.get("usage") or {}

    def _start_tool(self, index: int, tool: Json) -> None:
        if tool.get("type") == "server_tool_use":
            self._server_tools.add(index)
        else:
            given = tool["input"] if isinstance(tool.get("input"), dict) else None
            self.choices[0].calls[index] = Call(string(tool.get("name") or ""), tool.get("toolUseId") or "", given)

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return name in _EVENTS

    @classmethod
    def read_request(cls, body: Json, conversation: Conversation) -> None:
        for tool in jsontext.pluck(body, "toolConfig.tools.*.toolSpec"):
            conversation.offer(tool.get("name"), first(tool, "inputSchema.json"))
        conversation.forces_tool = first(body, "toolConfig.toolChoice.any", "toolConfig.toolChoice.tool") is not None
        for message in objects(body.get("messages")):
            for block in objects(message.get("content")):
                if call := block.get("toolUse"):
                    conversation.call(call.get("toolUseId"), call.get("name"), call.get("input"))
                elif result := block.get("toolResult"):
                    conversation.result(result.get("toolUseId"), result.get("content"), result.get("status") == "error")
            conversation.say(message.get("role"), message.get("content"))

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        path = f"/model/{model}/{cls.path.rpartition('/')[2]}"
        return path, {"messages": [{"role": "user", "content": [{"text": prompt}]}]}

    @classmethod
    def write(cls, draft: Draft) -> list[Event]:
        blocks: list[tuple[Json | None, list[Json]]] = [
            (None, [{"reasoningContent": {"text": piece}} for piece in draft.thinking]),
            (None, [{"text": piece} for piece in draft.text]),
        ]
        for call in draft.calls:
            fragments = [{"toolUse": {"input": piece}} for piece in call.pieces]
            blocks.append(({"toolUse": {"toolUseId": call.id, "name": call.name}}, fragments))
        event, events = cls().event, []
        for index, (start, deltas) in enumerate(block for block in blocks if block[1]):
            place = {"contentBlockIndex": index}
            events += [event("contentBlockStart", {"start": start, **place})] * bool(start)
            events += [event("contentBlockDelta", {"delta": delta, **place}) for delta in deltas]
            events.append(event("contentBlockStop", place))
        usage = {"usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}, "metrics": {"latencyMs": 1}}
        return [*cls.closed([event("messageStart", {"role": "assistant"}), *events]), event("metadata", usage)]

    def take(self, name: str, payload: Json) -> None:
        choice, index = self.choices[0], payload.get("contentBlockIndex", 0)
        if name == "contentBlockDelta":
            delta = payload["delta"]
            if "toolUse" in delta and index in self._server_tools:
                choice.add("other", delta["toolUse"].get("input"))
            elif "toolUse" in delta:
                if index not in choice.calls:
                    self.contradict(f"block {index} has tool input and no start")
                if fragment := delta["toolUse"].get("input"):
                    choice.calls.setdefault(index, Call()).fragments.append(string(fragment))
            elif reasoning := delta.get("reasoningContent"):
                choice.add("thinking", reasoning.get("text"))
                choice.add("other", reasoning.get("signature"))
            else:
                choice.add("text", delta.get("text"))
            self.open.setdefault(index, "text")
        elif name == "contentBlockStart":
            tool = payload["start"].get("toolUse")
            self.open[index] = "tool" if tool else "text"
            if tool:
                self._start_tool(index, tool)
        elif name == "contentBlockStop":
            self.open.pop(index, None)
        elif name == "messageStart":
            self.start()
        elif name == "messageStop":
            choice.finish = string(payload.get("stopReason") or "") or None
            self.open = {key: kind for key, kind in self.open.items() if kind == "tool"}
            self.end()

    def take_trailer(self, name: str, payload: Json) -> None:
        self.usage = payload.get("usage") or payload.get("metadata", {}).get("usage") or self.usage

    def event(self, name: str, payload: Json) -> Event:
        return name, jsontext.dumps(payload)

    def closing(self, capped: bool) -> list[Event]:
        reason = "max_tokens" if capped else "tool_use" if self.first.calls else "end_turn"
        stops = [self.event("contentBlockStop", {"contentBlockIndex": index}) for index in self.open]
        return [*stops, self.event("messageStop", {"stopReason": reason})]

    def whole_reply(self) -> Json:
        content: list[Json] = [{"text": self.text}] if self.text else []
        content += [
            {"toolUse": {"toolUseId": call.id, "name": call.name, "input": jsontext.as_object(call.arguments)}}
            for call in self.first.calls.values()
        ]
        message = {"role": "assistant", "content": content}
        said = {"stopReason": self.first.finish, "usage": self.usage, "metrics": {"latencyMs": 1}}
        return {"output": {"message": message}, **said}


class InvokeNova(Converse):
    """Converse's events, each as the one member of a chunk."""

    name = "bedrock-invoke-nova"
    path = "/model/amazon.nova/invoke-with-response-stream"
    route = r"nova[^/]*/invoke-with-response-stream"
    plain_route = _INVOKE

    @classmethod
    def claims(cls, request: Request) -> bool:
        return _invoked_family(request) is cls

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return name == "chunk" and not payload.keys().isdisjoint(_EVENTS)

    def take(self, name: str, payload: Json) -> None:
        for key, inner in payload.items():
            if key in _EVENTS:
                super().take(key, inner)
        self._take_guardrail(payload)

    def event(self, name: str, payload: Json) -> Event:
        return "chunk", jsontext.dumps({name: payload})


class InvokeAnthropic(_Bedrock, Anthropic):
    name = "bedrock-invoke-anthropic"
    path = "/model/anthropic.claude-model/invoke-with-response-stream"
    route = r"anthropic\.claude-(?!v|instant)[^/]*/invoke-with-response-stream"
    plain_route = _INVOKE
    finish_classes = Anthropic.finish_classes | finishes(filtered="guardrail_intervened")

    @classmethod
    def claims(cls, request: Request) -> bool:
        return _invoked_family(request) is cls

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 1024}
        return f"/model/{model}/invoke-with-response-stream", body | {"messages": [{"role": "user", "content": prompt}]}

    def take(self, name: str, payload: Json) -> None:
        super().take(name, payload)
        self._take_guardrail(payload)

    def event(self, payload: Json) -> Event:
        return "chunk", jsontext.dumps(payload)


def _invoked_family(request: Request) -> type[Dialect] | None:
    """A model's name need not tell its family, but the body does."""
    if not re.search(r"/model/[^/]+/invoke", request.url):
        return None
    return InvokeAnthropic if b'"anthropic_version"' in request.body else InvokeNova
