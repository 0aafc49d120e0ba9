"""What the guard adds to the openai SDK's CPU time per event: python -m tests.benchmark.guarding"""

import time

import httpx2
import openai

import streamcorpus
from tests.streams import SSE, chat

EVENTS = chat(["word "] * 500)


def client_of(chunks):
    """No socket, so that the SDK's own time is as small as it can be."""
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=SSE, content=iter(chunks)))
    return openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))


def microseconds(client):
    start = time.process_time()
    for _ in client.chat.completions.create(model="m", messages=[], stream=True):
        pass
    return (time.process_time() - start) / len(EVENTS) * 1e6


def main():
    for shape, chunks in (("one event a chunk", EVENTS), ("one chunk", [b"".join(EVENTS)])):
        clients = client_of(chunks), streamcorpus.guard(client_of(chunks))
        plain, guarded = map(min, zip(*([microseconds(each) for each in clients] for _ in range(30)), strict=True))
        print(f"{shape}: {plain:.1f} µs an event, {guarded:.1f} with the guard ({guarded / plain - 1:+.1%})")


if __name__ == "__main__":
    main()
