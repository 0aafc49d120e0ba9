"""What the guard adds to the openai SDK's CPU time per event."""

import time
from statistics import median

import httpx2
import openai

import streamcorpus
from streamcorpus.transport.server import Server
from tests.slot import Slot
from tests.streams import SSE, cassette, chat

EVENTS = chat(["word "] * 1000)


def microseconds(client):
    """Of this thread alone, so the server's work does not count."""
    start = time.thread_time()
    for _ in client.chat.completions.create(model="m", messages=[], stream=True):
        pass
    return (time.thread_time() - start) / len(EVENTS) * 1e6


def compare(title, new_client):
    clients = new_client(), streamcorpus.guard(new_client())
    pairs = [[microseconds(each) for each in clients] for _ in range(25)]
    alone, added = median(plain for plain, _ in pairs), median(guarded / plain - 1 for plain, guarded in pairs)
    return (
        f"The guard, {title}",
        f"{alone * (1 + added):.1f} µs",
        f"the openai SDK alone {alone:.1f} µs",
        f"{added:+.1%}",
    )


def run(folder, options):
    with Server() as server:
        slot = Slot(server)
        for title, chunks in (("one event a chunk", EVENTS), ("all in one chunk", [b"".join(EVENTS)])):
            slot.load(cassette(chunks).response)
            yield compare(title, lambda: openai.OpenAI(base_url=f"{slot.origin}/v1", api_key="none"))
    mock = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=SSE, content=iter(EVENTS)))
    yield compare("with no socket", lambda: openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=mock)))
