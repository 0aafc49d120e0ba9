"""Cells a second with the openai SDK: the matrix, pytest with vcrpy, and a bare loop. All are whole processes."""

import pickle
import sys

from msgspec.structs import replace

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core.model import Exchange
from streamcorpus.interop import export
from streamcorpus.matrix.job import in_shard
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.redaction.redactor import redacted
from streamcorpus.transport import wire
from tests.benchmark.timing import STREAMCORPUS, best, command, listening
from tests.streams import cassette, chat, save

CLIENT = """
from functools import cache
from openai import OpenAI

@cache
def client(base_url):
    return OpenAI(base_url=base_url, api_key="none", max_retries=0)

def ask(base_url):
    messages = [{"role": "user", "content": "Hello?"}]
    stream = client(base_url).chat.completions.create(model="m", messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)
"""
WITH_VCRPY = """
import pytest, vcr
from client import ask

@pytest.mark.parametrize("number", range({cells}))
def test_cell(number):
    with vcr.use_cassette(f"vcr/{{number}}.yaml", record_mode="none") as played:
        ask("http://provider.test/v1")
    assert played.all_played
"""
BARE_LOOP = """
import sys
from client import ask
for _ in range(int(sys.argv[2])):
    ask(f"http://127.0.0.1:{sys.argv[1]}/v1")
"""


def run(folder, options):
    recording = cassette(chat([f" word{number}" for number in range(55)]))
    save(folder / "chat.jsonl.zst", recording)
    selection = Selection(("cut-at-byte",), ("clean",), exhaustive=True)
    source = selection.source(redacted(Exchange("", 0, "chat", recording), DEFAULT))
    responses = [variant.response() for variant in in_shard(source, "cut-at-byte", selection, (1, 2))]
    cells = len(responses)
    (folder / "vcr").mkdir()
    for number, response in enumerate(responses):
        (folder / "vcr" / f"{number}.yaml").write_bytes(
            export.to_vcrpy([replace(recording, response=response)], DEFAULT.dialects)
        )
    (folder / "responses").write_bytes(pickle.dumps([wire.encode(response).data for response in responses]))
    for name, text in {"client": CLIENT, "test_vcr": WITH_VCRPY.format(cells=cells), "bare": BARE_LOOP}.items():
        (folder / f"{name}.py").write_text(text)

    ours = [STREAMCORPUS, "matrix", "chat.jsonl.zst", "-v", "client.py:ask", "--mutator", "cut-at-byte"]
    ours += ["--ending", "clean", "--exhaustive", "--shard", "1/2"]
    pytest = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q", "test_vcr.py"]
    (with_vcrpy,) = best(command(*pytest, cwd=folder), rounds=2)
    server = sys.executable, "-m", "tests.benchmark.stand_ins", "prebuilt", "{port}", folder / "responses"
    with listening(*server) as port:
        default, single, bare = best(
            command(*ours, status=(1,), cwd=folder),
            command(*ours, "--jobs", "1", status=(1,), cwd=folder),
            command(sys.executable, "bare.py", port, cells, cwd=folder),
            rounds=3,
        )
    work = f"Matrix, openai SDK, {cells:,} cuts of a {len(recording.body) // 1000} KB stream"
    yield (
        work,
        f"{cells / default:,.0f}/s",
        f"pytest with vcrpy {cells / with_vcrpy:,.0f}/s",
        f"{with_vcrpy / default:.1f}×",
    )
    yield (
        "The same, `--jobs 1`",
        f"{cells / single:,.0f}/s",
        f"bare loop {cells / bare:,.0f}/s",
        f"{bare / single:.2f}×",
    )
