"""Agents, suites, requests, guarded streams and folders: a large one, and one ten times as large."""

import base64
import json
import random
import shutil
import subprocess
import sys

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.corpus.sources import gather
from streamcorpus.interop import export
from streamcorpus.interop.files import Search
from tests.benchmark.timing import PYTEST, STREAMCORPUS, compared, listening
from tests.streams import QUESTION, ROOT, SHARED, cassette, chat, save

AGENT = """
import json, openai, streamcorpus

@streamcorpus.stub
def read(path: str): ...

client = openai.OpenAI(max_retries=0)
# The SDK's typed calls would spend most of the time on checking the history again.
PLAIN = {"cast_to": object, "stream": True, "stream_cls": openai.Stream[object]}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"properties": {"path": {"type": "string"}}}}}]

def run():
    messages = [{"role": "user", "content": "Read every file"}]
    while True:
        body = {"model": "m", "stream": True, "messages": messages, "tools": TOOLS}
        text = name = arguments = call_id = ""
        for chunk in client.post("/chat/completions", body=body, **PLAIN):
            for choice in chunk["choices"]:
                text += choice["delta"].get("content") or ""
                for call in choice["delta"].get("tool_calls", ()):
                    call_id, name = call.get("id", call_id), name or call["function"]["name"]
                    arguments += call["function"]["arguments"]
        if not name:
            return text
        read(**json.loads(arguments))
        call = {"id": call_id, "function": {"name": name, "arguments": arguments}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": "A line of the file. " * 25})

if __name__ == "__main__":
    run()
"""
MARKED = """
import pytest

@pytest.mark.streamcorpus("run{n}", mutators=["cut-at-event"])
def test_agent(streamcorpus_verify):
    import agent
    streamcorpus_verify(agent.run)
"""
SUITE = """
import openai, pytest, vcr

client = openai.OpenAI(base_url="http://provider.test/v1", api_key="none", max_retries=0)

@pytest.mark.parametrize("number", range({tests}))
def test_answer(number):
    with vcr.use_cassette(f"vcr/{{number}}.yaml", record_mode="none"):
        stream = client.chat.completions.create(model="m", messages=[], stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in stream).startswith(str(number))
"""
AT_ONCE = """
import asyncio, sys, httpx2, openai, streamcorpus

async def main(port, streams, guarded):
    http = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0), timeout=300)
    client = openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", http_client=http)
    guarded and streamcorpus.guard(client)

    async def read():
        async for _ in await client.chat.completions.create(model="m", messages=[], stream=True):
            pass

    await asyncio.gather(*(read() for _ in range(streams)))

asyncio.run(main(*map(int, sys.argv[1:])))
"""
POST = "curl -sS -H content-type:application/json -H Expect: --data-binary @$0 $OPENAI_BASE_URL/chat/completions"


def _stand_in(role, *arguments):
    return listening(sys.executable, "-m", "tests.benchmark.stand_ins", role, "{port}", *arguments)


def conversation(folder, options):
    (folder / "agent.py").write_text(AGENT)
    agent = "--", sys.executable, "agent.py"
    with _stand_in("calling", 20) as short, _stand_in("calling", 200) as long:
        upstreams = {1: f"http://127.0.0.1:{short}", 10: f"http://127.0.0.1:{long}"}
        for n in upstreams:
            (folder / f"test_agent{n}.py").write_text(MARKED.format(n=n))
        works = {
            "`record`": lambda n: [
                *("env", "OPENAI_API_KEY=none", STREAMCORPUS, "record", "--upstream", upstreams[n], "-o", f"run{n}"),
                *agent,
            ],
            "`serve`": lambda n: [STREAMCORPUS, "serve", f"run{n}", *agent],
            "`matrix`": lambda n: [STREAMCORPUS, "matrix", f"run{n}", "-v", "agent.py:run"],
            "The pytest marker": lambda n: [*PYTEST, "-q", "--tb=no", f"test_agent{n}.py"],
        }
        for name, arguments in works.items():
            yield compared(f"{name}, 20 and 200 turns", arguments, folder)


def suite(folder, options):
    (folder / "vcr").mkdir()
    for number in range(2000):
        recording = cassette(chat([str(number), *[" word"] * 20]))
        (folder / "vcr" / f"{number}.yaml").write_bytes(export.to_vcrpy([recording], DEFAULT.dialects))
    for n in (1, 10):
        (folder / f"test_suite{n}.py").write_text(SUITE.format(tests=200 * n))
    for name, more in {"pytest alone": [], "`--streamcorpus-mutate`": ["--streamcorpus-mutate"]}.items():
        yield compared(f"{name}, 200 and 2,000 tests", lambda n, o=more: [*PYTEST, f"test_suite{n}.py", *o], folder)


def _messages(kind, size):
    if kind == "an image":
        url = "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()
        return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    files = [path.read_text(encoding="utf-8") for path in sorted((ROOT / "streamcorpus").rglob("*.py"))]
    count = size * len(files) // sum(map(len, files))
    return [{"role": "user", "content": f"{number}\n{files[number % len(files)]}"} for number in range(count)]


def request(folder, options):
    with _stand_in("paced", 1, 0) as port:
        for kind in ("an image", "source code"):
            for n in (1, 10):
                body = QUESTION | {"messages": _messages(kind, 2_000_000 * n)}
                (folder / f"same{n}").write_text(json.dumps(body))
                (folder / f"other{n}").write_text(json.dumps(body | {"model": "other"}))
                shutil.rmtree(folder / f"run{n}", ignore_errors=True)
            works = {
                "`record`": (
                    "record",
                    "--upstream",
                    f"http://127.0.0.1:{port}",
                    "-o",
                    "run{n}",
                    "--",
                    "sh",
                    "-c",
                    POST,
                    "same{n}",
                ),
                "`serve`": ("serve", "run{n}", "--", "sh", "-c", POST, "same{n}"),
                "`serve`, a miss": ("serve", "run{n}", "--", "sh", "-c", POST, "other{n}"),
            }
            for name, words in works.items():
                yield compared(
                    f"{name}, 2 and 20 MB request of {kind}",
                    lambda n, words=words: [STREAMCORPUS, *(each.replace("{n}", str(n)) for each in words)],
                    folder,
                )


def guarded(folder, options):
    with _stand_in("paced", 200, 0.005) as port:
        for name, is_on in {"The openai SDK alone": 0, "With the guard": 1}.items():
            yield compared(
                f"{name}, 100 and 1,000 streams at once",
                lambda n, is_on=is_on: [sys.executable, "-c", AT_ONCE, port, 100 * n, is_on],
                folder,
            )


def cassettes(folder, options):
    if not (SHARED / "corpus").is_dir():
        yield "A folder of real cassettes", "not measured: there are none", "", ""
        return
    folders = [str(each) for each in sorted((SHARED / "corpus").iterdir()) if each.is_dir()]
    streams = gather(Search(folders, DEFAULT)).streams
    random.Random(0).shuffle(streams)
    for n in (1, 10):
        for number, each in enumerate(streams[: 30 * n]):
            save(folder / f"real{n}" / f"{number}.jsonl.zst", each.cassette)
    matrix = lambda n: [STREAMCORPUS, "matrix", f"real{n}", "-v", "contract"]  # noqa: E731
    yield compared(f"`matrix`, 30 and {len(streams[:300])} real cassettes", matrix, folder)
    cells = [subprocess.run([*matrix(n), "--json=-"], cwd=folder, capture_output=True).stdout for n in (1, 10)]
    few, many = (each.count(b"\n") for each in cells)
    yield "Their cells", f"{few:,}", f"{many:,}", f"{many / few:.1f}×"
