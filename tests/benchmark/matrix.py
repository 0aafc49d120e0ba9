"""The time to a verdict, as whole processes: beside a released version, and beside pytest with vcrpy."""

import json
import sys
from importlib.util import find_spec

from msgspec.structs import replace

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.interop import export
from streamcorpus.interop.files import Search
from tests.benchmark.timing import STREAMCORPUS, best, command
from tests.heavy.test_agents import AGENT
from tests.matrix.test_conversations import HTTP, RETRYING
from tests.pages import blocks

WITH_VCRPY = """
import contextlib, pytest, vcr
from client import ask

@pytest.mark.parametrize("number", range({cells}))
def test_cell(number):
    with vcr.use_cassette(f"vcr/{{number}}.yaml", record_mode="none") as played, contextlib.suppress(Exception):
        ask()
    assert played.play_count
"""
CURL = ["sh", "-c", "curl -sfN --compressed -d {} $STREAMCORPUS_URL | grep -aq DONE"]
CHAT = "--dialect", "openai-chat"


def _as_released(options):
    return "env", f"PYTHONPATH={options.released}", sys.executable, "-m", "streamcorpus"


def _with_vcrpy(folder, options):
    """A test for each default variant of the release. vcrpy cannot play an ending, or a stall."""
    command(*_as_released(options), "mutate", *CHAT, "-o", "variants", cwd=folder)()
    written = (each.cassette for each in Search([str(folder / "variants")], DEFAULT))
    variants = [each for each in written if each.meta.label and each.meta.label.expectation.expect != "undetectable"]
    (folder / "vcr").mkdir()
    for number, cassette in enumerate(variants):
        request = replace(cassette.request, url="http://provider.test/v1/chat/completions")
        cassette = replace(cassette, request=request, response=replace(cassette.response, ending="clean"))
        (folder / "vcr" / f"{number}.yaml").write_bytes(export.to_vcrpy([cassette], DEFAULT.dialects))
    (folder / "test_vcr.py").write_text(WITH_VCRPY.format(cells=len(variants)))
    client = (folder / "client.py").read_text()
    (folder / "client.py").write_text(client.replace("OpenAI()", "OpenAI(max_retries=0)"))
    variables = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "OPENAI_API_KEY=none", "OPENAI_BASE_URL=http://provider.test/v1"
    (seconds,) = best(command("env", *variables, sys.executable, "-m", "pytest", "test_vcr.py", cwd=folder), rounds=1)
    return seconds, len(variants)


def run(folder, options):
    (folder / "client.py").write_text(next(each.text for each in blocks("README.md") if each.name == "client.py"))
    (folder / "retrying.py").write_text(HTTP + RETRYING + "waits = retrying(pause=1)")
    (folder / "agent.py").write_text(AGENT)
    (folder / "streamcorpus.toml").write_text(f"[validators.curl]\ncommand = {json.dumps(CURL)}")
    compared = {"The README's client": "client.py:ask", "A command, curl": "curl", "litellm": "litellm"}
    alone = {"A client that waits a second before a retry": "retrying.py:waits", "A LangGraph agent": "agent.py:run"}
    times = {}
    for work, validator in (compared | alone).items():
        if not find_spec({"litellm": "litellm", "agent.py:run": "langgraph"}.get(validator, "openai")):
            yield work, "not measured: it is not installed", "", ""
            continue
        arguments = "matrix", "-v", validator, *CHAT
        (times[work],) = best(command(STREAMCORPUS, *arguments, status=(0, 1), cwd=folder), rounds=2)
        if options.released and work in compared:
            (theirs,) = best(command(*_as_released(options), *arguments, status=(0, 1), cwd=folder), rounds=1)
            yield work, f"{times[work]:.1f} s", f"the release {theirs:.1f} s", f"{theirs / times[work]:.1f}×"
        else:
            yield work, f"{times[work]:.1f} s", "", ""
    if not options.released:
        yield "pytest with vcrpy", "not measured: it needs the release's variants", "", ""
        return
    (theirs, cells), ours = _with_vcrpy(folder, options), times["The README's client"]
    yield "The README's client", f"{ours:.1f} s", f"vcrpy, {cells:,} tests, {theirs:.1f} s", f"{theirs / ours:.1f}×"
