"""Record the shipped cassettes again, with our own recorder, from real servers on this machine.

    python -m tests.scripts.record_cassettes LLAMA_CPP_URL OLLAMA_URL

Both must serve SmolLM2-135M-Instruct under the name `smollm2-135m`; llama.cpp needs `--jinja`
and a chat template that writes tool calls as <tool_call>{...}</tool_call>. Afterwards, run
`streamcorpus matrix --baseline cassettes/baseline.txt --update-baseline`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import httpx2

from streamcorpus import load
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.record import upstream
from streamcorpus.record.proxy import Network, Proxy
from streamcorpus.record.tape import Deck, Options

CASSETTES = Path(__file__).parents[2] / "cassettes"
COMMON = {"model": "smollm2-135m", "stream": True, "temperature": 0, "seed": 1}
QUESTION = "Why is the sky blue? Answer in one short sentence."
CITY = {"type": "string", "enum": ["Paris", "Lisbon"]}
WEATHER = {"type": "object", "properties": {"city": CITY}, "required": ["city"]}
FACTS = {
    "type": "object",
    "properties": {"city": CITY, "country": {"type": "string", "maxLength": 12}, "capital": {"type": "boolean"}},
    "required": ["city", "country", "capital"],
    "additionalProperties": False,
}
EARLIER_CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Paris"}'}}


def asking(text, **more):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 400, **more}


# A model this small needs an example and a nudge before it calls a tool.
TOOL_CALL = {
    "messages": [
        {"role": "user", "content": "What is the weather in Paris?"},
        {"role": "assistant", "content": None, "tool_calls": [EARLIER_CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"},
        {"role": "user", "content": "What is the weather in Lisbon?"},
    ],
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}],
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "logit_bias": [["<", 8]],
    "max_tokens": 100,
}
CHAT = "/v1/chat/completions"
LLAMA_CPP = {
    "openai-chat/text": (CHAT, asking(QUESTION, stream_options={"include_usage": True})),
    "openai-chat/non-ascii": (CHAT, asking("Greet me.", grammar='root ::= "Grüße aus Köln – 你好, señor!"')),
    "openai-chat/json": (
        CHAT,
        asking("Describe Lisbon.", response_format={"type": "json_schema", "json_schema": {"schema": FACTS}}),
    ),
    "openai-chat/tool-call": (CHAT, TOOL_CALL),
    "openai-chat/token-cap": (CHAT, asking("Tell me a long story.", max_tokens=8)),
    "openai-chat/long": (CHAT, asking("Explain how bread is made, step by step.", max_tokens=1500, repeat_penalty=1.2)),
    "openai-completions/text": (
        "/v1/completions",
        {"prompt": "The sky is blue because", "stop": ["."], "max_tokens": 60},
    ),
    "anthropic/text": ("/v1/messages", asking(QUESTION)),
}
OLLAMA = {
    "ollama/text": ("/api/chat", asking(QUESTION, options={"temperature": 0, "seed": 1})),
    # llama.cpp's Responses events lack indices that the openai SDK's helper needs.
    "openai-responses/text": ("/v1/responses", {"input": QUESTION, "max_output_tokens": 400}),
}


def record(url, server, requests):
    with tempfile.TemporaryDirectory() as folder:
        deck = Deck(Path(folder), DEFAULT, Options(tags=(server,)), print)
        with Proxy(upstream.parse([url]), deck, Network()) as proxy:
            for path, body in requests.values():
                httpx2.post(proxy.origins[0] + path, json=COMMON | body, timeout=300).raise_for_status()
        for name, recorded in zip(requests, sorted(deck.sealed), strict=True):
            verdict = check_cassette(load(recorded), DEFAULT.dialects)
            wanted = {"token-cap": "length", "tool-call": "tool_call"}.get(name.partition("/")[2], "stop")
            if verdict.finish_class != wanted:
                sys.exit(f"{name}: finished with {verdict.finish_reason}, not {wanted}")
            target = CASSETTES / f"{name}.jsonl.zst"
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(recorded, target)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    record(sys.argv[1], "llama.cpp", LLAMA_CPP)
    record(sys.argv[2], "ollama", OLLAMA)
