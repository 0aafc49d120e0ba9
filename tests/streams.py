"""Streams and cassettes for tests and benchmarks."""

import json
import textwrap
from pathlib import Path

from streamcorpus import load
from streamcorpus.cassette import file
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core import jsontext
from streamcorpus.core.model import Cassette, Exchange, Meta, Request, Response
from streamcorpus.mutate.stream import Stream

ROOT = Path(__file__).parents[1]
CASSETTES = ROOT / "cassettes"
SHARED = ROOT.parent / "shared"
DONE = b"data: [DONE]\n\n"
SSE = {"content-type": "text/event-stream"}
QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Hello?"}], "stream": True}
SHIPPED = sorted(str(path.relative_to(CASSETTES)).removesuffix(file.SUFFIX) for path in CASSETTES.glob("*/*.zst"))


def event(payload):
    return b"data: " + jsontext.dumps(payload) + b"\n\n"


def chunk(delta=None, finish=None, index=0):
    """A chat chunk, with as much around the delta as OpenAI sends."""
    envelope = {"id": "chatcmpl-9g6pktCLpsHtA2AP66Asneh6Cf", "object": "chat.completion.chunk", "created": 1700000000}
    choice = {"index": index, "delta": delta or {}, "logprobs": None, "finish_reason": finish}
    return event({**envelope, "model": "m", "system_fingerprint": "fp_4008e3b719", "choices": [choice]})


def chat(words=("Hello", " there", ", you", "."), finish="stop"):
    return [chunk({"role": "assistant"}), *(chunk({"content": word}) for word in words), chunk(finish=finish), DONE]


def cassette(chunks, ending="clean", body=QUESTION, url="http://provider.test/v1/chat/completions", **response):
    request = Request("POST", url, {"content-type": "application/json"}, json.dumps(body).encode())
    response = Response(**{"headers": SSE, **response}, chunks=list(chunks), ending=ending)
    return Cassette(Meta("synthetic"), request, response)


def save(path, recording):
    file.write(path, file.pack(recording, plain=path.suffix == ".jsonl"), overwrite=True)
    return path


def shipped_path(name):
    return CASSETTES / f"{name}{file.SUFFIX}"


def shipped(name):
    return Exchange(str(shipped_path(name)), 0, name, load(shipped_path(name)))


def stretched(name, times):
    """The frames of a shipped text stream whose deltas come this many times over."""
    source = Stream(shipped(name), DEFAULT).source.outline
    deltas = [frame for frame in source.frames if frame.role == "delta"]
    first, last = deltas[0].index, deltas[-1].index + 1
    once, whole = jsontext.dumps(source.answer.text), jsontext.dumps(source.answer.text * times)
    after = [raw.replace(once, whole) for raw in source.raws[last:]]
    return source.assemble([*source.raws[:first], *source.raws[first:last] * times, *after], renumber_from=first)


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def article_reader():
    """The source of `read_stream`, exactly as the article in the shared material prints it."""
    text = (SHARED / "background" / "completeness-contract.txt").read_text(encoding="utf-8")
    return textwrap.dedent(text[text.index("import json, hashlib") : text.index("Enter fullscreen mode")])
