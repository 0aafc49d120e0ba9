import pytest

import streamcorpus
from streamcorpus.core.model import Response
from tests.streams import SSE, cassette, chat, save, shipped_path

MARKED = """
import urllib.request, pytest, streamcorpus

def right(url): return streamcorpus.check(urllib.request.urlopen(url, b""))

cuts = pytest.mark.streamcorpus("a.jsonl.zst", mutators=["cut-at-event"], endings=["clean"])

@cuts
def test_right(streamcorpus_url, streamcorpus_verify): streamcorpus_verify(right, streamcorpus_url)

@cuts
def test_trusting(streamcorpus_url, streamcorpus_verify): streamcorpus_verify(lambda: right(streamcorpus_url).text)

@cuts
def test_by_hand(streamcorpus_variant, streamcorpus_url):
    assert right(streamcorpus_url).ok == (streamcorpus_variant.expect == "accept")
"""
SESSIONS = """
import contextlib, os, urllib.request

def ask(body): return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()

def test_once(streamcorpus_once):
    streamcorpus_once(os.environ["UPSTREAM"])
    assert b"Hello" in ask(b"{}")

def test_swallowed_miss(streamcorpus_serve):
    streamcorpus_serve()
    with contextlib.suppress(OSError):
        ask(b"{}")
"""


def test_the_marker_runs_a_test_per_variant_under_xdist(cli):
    save(cli.folder / "a.jsonl.zst", cassette(chat()))
    cli.write("test_it.py", MARKED)
    done = cli.pytest("-n2", "--strict-markers", plugins=["xdist.plugin"])
    assert "5 failed, 16 passed" in done.out
    assert "test_trusting[a:cut-at-event:after-mid-delta:clean]" in done.out and "missed: expected reject" in done.out


def test_record_once_then_replay_and_never_record_in_ci(cli, slot):
    slot.load(Response(200, SSE, chat(), "clean"))
    cli.write("test_it.py", SESSIONS)
    here, ci = {"UPSTREAM": slot.origin}, {"UPSTREAM": slot.origin, "CI": "1"}
    assert "CI is set" in cli.pytest("-k", "once", env=ci).out
    assert [cli.pytest("-k", "once", env=env).status for env in (here, ci)] == [0, 0] and len(slot.requests) == 1
    missed = cli.pytest("-k", "miss")
    assert missed.status == 1 and "no recording matches POST /v1/chat/completions" in missed.out


@pytest.mark.parametrize("neighbour", ["pytest_recording.plugin", "cassetter.pytest_plugin"])
def test_it_lives_beside_other_plugins_and_loads_nothing_unused(cli, neighbour):
    ours = "{name.split('.')[1] for name in sys.modules if name.startswith('streamcorpus.')}"
    cli.write("test_it.py", f"import sys\ndef test(): assert {ours} == {{'pytest_plugin', 'version'}}")
    assert cli.pytest(plugins=[neighbour]).status == 0


def right(chunks):
    return streamcorpus.check(chunks)


def test_assert_passes():
    source, cuts = shipped_path("ollama/text"), {"mutators": ["cut-at-event"], "jobs": 1}
    streamcorpus.assert_passes(right, source, **cuts)
    with pytest.raises(AssertionError, match="accepts 8 variants in which the stream stops before its finish reason"):
        streamcorpus.assert_passes(lambda chunks: isinstance(b"".join(chunks), bytes), source, **cuts)
