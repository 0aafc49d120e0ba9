"""Build the shipped cassettes that no local server can give. The tests read them with the vendors' SDKs.

python -m tests.scripts.build_synthetic
"""

import json
from pathlib import Path

from streamcorpus.cassette import file
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core import jsontext
from streamcorpus.core.model import Cassette, Meta, Request, Response
from streamcorpus.dialects.conversation import Draft, DraftCall
from streamcorpus.framing.base import END
from streamcorpus.redaction.redactor import redact

CASSETTES = Path(__file__).parents[2] / "cassettes"
WORDS = ["Air", " scatters", " blue", " light", " most,", " voilà", " 🌤", "."]
# Python does not rejoin a split surrogate pair, so the dialects that most wrappers read get no emoji.
PLAIN_WORDS = [word for word in WORDS if word != " 🌤"]
FRAGMENTS = ['{"ci', 'ty": "Lis', 'bon"}']
MODEL = "synthetic"


def typed(payloads):
    return [(payload["type"], payload) for payload in payloads]


def gemini():
    def event(text, finish):
        candidate = {"content": {"parts": [{"text": text}], "role": "model"}, "index": 0, **finish}
        return "", {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 6}, "modelVersion": MODEL}

    return [*(event(word, {}) for word in WORDS[:-1]), event(WORDS[-1], {"finishReason": "STOP"})]


def cohere():
    def content(step, text):
        return {"type": f"content-{step}", "index": 0, "delta": {"message": {"content": text}}}

    usage = {"tokens": {"input_tokens": 6, "output_tokens": len(WORDS)}}
    start = {"id": "synthetic-message", "type": "message-start", "delta": {"message": {"role": "assistant"}}}
    deltas = [content("start", {"type": "text", "text": ""}), *(content("delta", {"text": word}) for word in WORDS)]
    end = {"type": "message-end", "delta": {"finish_reason": "COMPLETE", "usage": usage}}
    return [*typed([start, *deltas, {"type": "content-end", "index": 0}, end]), ("", b"[DONE]")]


def converse():
    usage = {"inputTokens": 6, "outputTokens": len(WORDS), "totalTokens": 6 + len(WORDS)}
    return [
        ("messageStart", {"role": "assistant"}),
        *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}) for word in WORDS),
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", {"usage": usage, "metrics": {"latencyMs": 100}}),
    ]


def anthropic(tool):
    def block(index, start, deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    message = {"id": "msg_synthetic", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    message |= {"stop_reason": None, "stop_sequence": None, "usage": {"input_tokens": 6, "output_tokens": 1}}
    text = block(0, {"type": "text", "text": ""}, ({"type": "text_delta", "text": word} for word in PLAIN_WORDS))
    call = {"type": "tool_use", "id": "toolu_synthetic", "name": "weather", "input": {}}
    fragments = ({"type": "input_json_delta", "partial_json": fragment} for fragment in FRAGMENTS)
    finish = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    return [
        {"type": "message_start", "message": message},
        *text,
        *([{"type": "ping"}, *block(1, call, fragments)] if tool else []),
        {"type": "message_delta", "delta": finish, "usage": {"output_tokens": 12}},
        {"type": "message_stop"},
    ]


def responses():
    """With sequence numbers, as OpenAI sends them and llama.cpp does not."""
    text, arguments = "".join(PLAIN_WORDS), "".join(FRAGMENTS)
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"id": "msg_synthetic", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
    call = {"id": "fc_synthetic", "type": "function_call", "call_id": "call_synthetic", "name": "weather"}
    call |= {"status": "completed", "arguments": arguments}
    response = {"id": "resp_synthetic", "object": "response", "created_at": 0, "model": MODEL, "tools": []}
    in_text = {"item_id": message["id"], "output_index": 0, "content_index": 0}
    in_call = {"item_id": call["id"], "output_index": 1}
    events = [
        ("created", {"response": response | {"status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": message | {"status": "in_progress", "content": []}}),
        ("content_part.added", in_text | {"part": part | {"text": ""}}),
        *(("output_text.delta", in_text | {"delta": word, "logprobs": []}) for word in PLAIN_WORDS),
        ("output_text.done", in_text | {"text": text, "logprobs": []}),
        ("content_part.done", in_text | {"part": part}),
        ("output_item.done", {"output_index": 0, "item": message}),
        ("output_item.added", {"output_index": 1, "item": call | {"status": "in_progress", "arguments": ""}}),
        *(("function_call_arguments.delta", in_call | {"delta": fragment}) for fragment in FRAGMENTS),
        ("function_call_arguments.done", in_call | {"arguments": arguments}),
        ("output_item.done", {"output_index": 1, "item": call}),
        ("completed", {"response": response | {"status": "completed", "output": [message, call]}}),
    ]
    return typed({"type": f"response.{kind}", "sequence_number": n, **body} for n, (kind, body) in enumerate(events))


def mcp():
    progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 1, "progress": 1}}
    result = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "Sunny"}], "isError": False}}
    return [("message", progress), ("message", result)]


LISBON = DraftCall("call_lisbon", "weather", FRAGMENTS)
OSLO = DraftCall("call_oslo", "weather", ['{"city', '": "Os', 'lo"}'])
ASCII_WORDS = [word for word in WORDS if word.isascii()]
DRAFTS = {
    "text": Draft(text=PLAIN_WORDS, model=MODEL),
    "parallel-calls": Draft(calls=[LISBON, OSLO], model=MODEL),
    "thinking": Draft(text=ASCII_WORDS, thinking=["Short", " waves", " scatter", " more."], model=MODEL),
    "text-then-call": Draft(text=["I", " will", " look", " it", " up."], calls=[LISBON], model=MODEL),
    "text-first": Draft(text=ASCII_WORDS, model=MODEL, text_first=True),
}
# In the other dialects, `tool-call` has text before its call, and `text` has text in its first event if it can.
DRAFTED = {
    "gemini-interactions": ["text", "parallel-calls"],
    "bedrock-invoke-openai": ["text"],
    "openai-chat": ["parallel-calls", "thinking", "text-then-call", "text-first"],
    "openai-responses": ["parallel-calls", "thinking"],
    "anthropic": ["parallel-calls", "thinking"],
    "gemini-sse": ["parallel-calls", "thinking", "text-then-call"],
    "ollama": ["parallel-calls", "thinking", "text-then-call"],
}

STREAMS = {
    **{
        f"{dialect}/{name}": DEFAULT.dialects.named(dialect).write(DRAFTS[name])
        for dialect, names in DRAFTED.items()
        for name in names
    },
    "gemini-sse/text": gemini(),
    "gemini-array/text": [*gemini(), (END, b"]")],
    "cohere-v2/text": cohere(),
    "bedrock-converse/text": converse(),
    "bedrock-invoke-nova/text": [("chunk", {name: payload}) for name, payload in converse()],
    "bedrock-invoke-anthropic/text": [("chunk", payload) for payload in anthropic(tool=False)],
    "anthropic/tool-call": typed(anthropic(tool=True)),
    "openai-responses/tool-call": responses(),
    "mcp/reply": mcp(),
}


def build(name):
    dialect = DEFAULT.dialects.named(name.partition("/")[0])
    framing, newline = dialect.framing, b"\r\n" if name.startswith("gemini") else b"\n"
    events = [(kind, data if isinstance(data, bytes) else jsontext.dumps(data)) for kind, data in STREAMS[name]]
    chunks = framing.join([framing.encode(event, newline) for event in events])
    headers = {"content-type": "application/json"}
    request = Request("POST", f"http://localhost{dialect.path}", headers, json.dumps({"model": MODEL}).encode())
    response = Response(200, {"content-type": framing.content_type}, chunks, "clean")
    return redact(Cassette(Meta("synthetic", model=MODEL), request, response), DEFAULT)


if __name__ == "__main__":
    for stream in STREAMS:
        file.write(CASSETTES / f"{stream}.jsonl.zst", file.pack(build(stream)), overwrite=True)
