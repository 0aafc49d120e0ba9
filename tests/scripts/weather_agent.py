"""The agent whose conversation with llama.cpp is shipped. To record it again, with the server of record_cassettes:

streamcorpus record --upstream openai=URL -o cassettes/openai-chat/llama-agent -- python -m tests.scripts.weather_agent
"""

import json

from openai import OpenAI

from tests.scripts.record_cassettes import COMMON, TOOL_CALL

client = OpenAI()


def weather(city):
    return f"Sunny in {city}"


def turn(messages, **more):
    text, calls, reason = "", {}, None
    for chunk in client.chat.completions.create(**COMMON, messages=messages, max_tokens=100, extra_body=more):
        for choice in chunk.choices:
            text, reason = text + (choice.delta.content or ""), choice.finish_reason or reason
            for piece in choice.delta.tool_calls or ():
                call = calls.setdefault(piece.index, {"id": piece.id, "name": piece.function.name, "arguments": ""})
                call["arguments"] += piece.function.arguments or ""
    if reason not in ("stop", "tool_calls"):
        raise EOFError(reason)
    return text, list(calls.values())


def run():
    messages = list(TOOL_CALL["messages"])
    text, calls = turn(messages, **{key: value for key, value in TOOL_CALL.items() if key != "messages"})
    for call in calls:
        identifier = call.pop("id")
        messages += [
            {"role": "assistant", "tool_calls": [{"id": identifier, "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": identifier, "content": weather(**json.loads(call["arguments"]))},
        ]
    return turn(messages, stop=["."], logit_bias=[["<", False]])[0] if calls else text


if __name__ == "__main__":
    print(run())
