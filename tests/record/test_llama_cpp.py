"""Record a real server, stop it, and replay.

STREAMCORPUS_LLAMA_SERVER is the command that starts llama-server with the model and template that
tests/scripts/record_cassettes.py describes. The test adds the address.
"""

import os
import shlex
import socket
import subprocess

import anthropic
import httpx2
import openai
import pytest

from tests.commands import eventually, stop
from tests.scripts.record_cassettes import TOOL_CALL

COMMAND = os.environ.get("STREAMCORPUS_LLAMA_SERVER")


def with_openai(origin):
    client = openai.OpenAI(base_url=f"{origin}/v1", api_key="k").chat.completions
    messages, extra = list(TOOL_CALL["messages"]), {k: v for k, v in TOOL_CALL.items() if k != "messages"}
    with client.stream(model="m", messages=messages, temperature=0, extra_body=extra) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    function = {"name": call.function.name, "arguments": call.function.arguments}
    messages += [
        {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call.id, "content": "Rain"},
    ]
    chunks = client.create(model="m", messages=messages, max_tokens=20, stream=True)
    return function, "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def with_anthropic(origin):
    client, messages = anthropic.Anthropic(base_url=origin, api_key="k"), []
    for question in ("Name a colour.", "Name another."):
        messages.append({"role": "user", "content": question})
        with client.messages.stream(model="m", max_tokens=20, messages=messages) as stream:
            messages.append({"role": "assistant", "content": stream.get_final_text()})
    return messages


@pytest.mark.skipif(not COMMAND, reason="STREAMCORPUS_LLAMA_SERVER is not set")
def test_conversations_replay_with_the_server_stopped(cli):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    llama = subprocess.Popen([*shlex.split(COMMAND), "--host", "127.0.0.1", "--port", str(port)])
    cli.children.append(llama)
    origin = f"http://127.0.0.1:{port}"
    waiting = httpx2.Client(transport=httpx2.HTTPTransport(retries=8))
    eventually(lambda: waiting.get(f"{origin}/health").is_success, seconds=60)
    child, proxy = cli.listen("record", "--upstream", origin, "-o", "run")
    live = with_openai(proxy), with_anthropic(proxy)
    assert stop(child).status == 0
    llama.terminate()
    llama.wait()
    _, replay = cli.listen("serve", "run")
    assert (with_openai(replay), with_anthropic(replay)) == live
    assert live[0][0]["name"] == "weather" and live[0][1]
