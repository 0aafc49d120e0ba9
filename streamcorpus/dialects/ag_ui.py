"""AG-UI, which an agent writes to a browser. `RUN_FINISHED` ends a run, and another run may follow it."""

from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import Call, string
from streamcorpus.dialects.base import Dialect, finishes
from streamcorpus.dialects.conversation import objects, text_of

# What streams in pieces: the member that names each, and what its deltas are.
_BLOCKS = {
    "TEXT_MESSAGE": ("messageId", "text"),
    "REASONING_MESSAGE": ("messageId", "thinking"),
    "TOOL_CALL": ("toolCallId", "arguments"),
}


class AgUi(Dialect):
    name = "ag-ui"
    finish_classes = finishes(stop="success", paused="interrupt", error="cancelled")
    has_sentinel = False
    mutable = False
    content_keys = ("delta",)

    def __init__(self) -> None:
        super().__init__()
        self._strands: dict[tuple[str, str], list[str]] = {}  # where the deltas of each block go
        self._chunked: dict[tuple[str, object], str] = {}  # a chunk with no id continues the one before it
        self._last_message: Json = {}

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        if payload["type"] in ("RUN_STARTED", "RUN_FINISHED"):
            return "runId" in payload
        block = payload["type"].rpartition("_")[0]
        return payload["type"] == "RUN_ERROR" or (block in _BLOCKS and _BLOCKS[block][0] in payload)

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        run: Json = {
            "threadId": "thread",
            "runId": "run",
            "state": {},
            "tools": [],
            "context": [],
            "forwardedProps": {},
        }
        return cls.path, run | {"messages": [{"id": "message", "role": "user", "content": prompt}]}

    def take(self, name: str, payload: Json) -> None:
        kind, choice = string(payload["type"]), self.choices[0]
        block, _, step = kind.rpartition("_")
        if kind == "RUN_ERROR":
            self.fail({"message": payload.get("message") or kind, "code": payload.get("code")})
        elif kind == "RUN_STARTED":
            if self.terminal:
                self.started, self.terminal, choice.finish = False, False, None
            self.start()
        elif self.terminal or not self.started:
            self.contradict(f"{kind} comes outside a run")
        if kind == "RUN_FINISHED":
            outcome = payload.get("outcome") or "success"
            choice.finish = string(outcome["type"] if isinstance(outcome, dict) else outcome)
            self._take_snapshot()
            self.end()
        elif kind == "TOOL_CALL_RESULT":
            choice.calls.pop(payload["toolCallId"], None)  # the agent has run it
        elif kind == "MESSAGES_SNAPSHOT":
            self._last_message = [{}, *objects(payload["messages"])][-1]
        elif kind == "STEP_STARTED":
            self.open_block(("STEP", payload.get("subagentRunId"), payload["stepName"]), "step")
        elif kind == "STEP_FINISHED":
            self.close_block(("STEP", payload.get("subagentRunId"), payload["stepName"]))
        elif block in _BLOCKS:
            self._take_block(block, step, payload)

    def _take_block(self, block: str, step: str, payload: Json) -> None:
        block_id, lane = payload.get(_BLOCKS[block][0]), (block, payload.get("subagentRunId"))
        if step == "CHUNK":
            block_id = self._chunked[lane] = block_id or self._chunked[lane]
        key = block, string(block_id)
        if step == "END":
            self.close_block(key)
            return
        if step == "START":
            self.open_block(key, block)
        elif step != "CHUNK" and key not in self.open:
            self.contradict(f"block {key} has a delta and no start")
        if key not in self._strands:
            self._strands[key] = self._strand(*key, payload)
        if delta := payload.get("delta"):
            self._strands[key].append(string(delta))

    def _strand(self, block: str, block_id: str, opening: Json) -> list[str]:
        choice, kind = self.choices[0], _BLOCKS[block][1]
        if kind == "arguments":
            choice.calls[block_id] = Call(string(opening.get("toolCallName") or ""), block_id)
            return choice.calls[block_id].fragments
        if kind == "thinking":
            return choice.thinking
        is_answer = (opening.get("role") or "assistant") == "assistant" and not opening.get("subagentRunId")
        return choice.text if is_answer else choice.other

    def _take_snapshot(self) -> None:
        """The last message of the history is the answer, if that came in no other way."""
        choice, last = self.choices[0], self._last_message
        if last.get("role") == "assistant" and not choice.text and not choice.calls:
            choice.add("text", text_of(last.get("content")))
            for each in objects(last.get("toolCalls")):
                call = choice.calls[each["id"]] = Call(string(each["function"]["name"]), each["id"])
                call.fragments.append(string(each["function"]["arguments"]))
