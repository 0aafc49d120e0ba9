"""Every form of validator, graded by the real command."""

import sys

import pytest

from tests.streams import cassette, chat, chunk, save

FORMS = """
import os, urllib.request
import aiohttp, httpx, httpx2, requests
from streamcorpus import aiter_text
from streamcorpus import check
from streamcorpus import iter_text

AT_IMPORT = os.environ["OPENAI_BASE_URL"]

def by_url(url): return check(urllib.request.urlopen(url, b""))
def by_base_url(base_url, /): return {"ok": (v := by_url(base_url + "/chat/completions")).ok, "text": v.text}
def from_environment(): return by_base_url(AT_IMPORT)
def generator(chunks): yield from iter_text(chunks)
def with_requests(response: requests.Response): return "".join(iter_text(response))
def with_httpx(response: "httpx.Response"): return "".join(iter_text(response))
async def with_httpx2(response: httpx2.Response): return "".join([text async for text in aiter_text(response)])
async def with_aiohttp(response: aiohttp.ClientResponse):
    async for text in aiter_text(response): yield text
async def async_chunks(chunks): return "".join([text async for text in aiter_text(chunks)])
"""
SMALL = """
from streamcorpus import check
def rejects_all(chunks): list(chunks); return False
def never_fetches(url): return "Hello there, you."
def tuple_result(chunks): return "", {"ok": False}
def needs_more(url, token): pass
def unannotated(response): pass
def asserts(chunks): assert check(chunks)
def only_stop(chunks): return check(chunks, allow_finish=["stop"])
def chat_only(chunks): return check(chunks, dialect="openai-chat")
def with_profile(chunks, profile): return check(chunks, profile=profile)
def times_out(response): return check(response.iter_content(None))
"""
FETCH = """
import json, os, sys, urllib.request
def whole(url): return b"[DONE]" in urllib.request.urlopen(url, b"").read()
"""
LOOP = """
for cell in map(json.loads, sys.stdin):
    print("a log line")
    print(json.dumps({"id": cell["id"], "ok": whole(cell["url"])}), flush=True)
"""
CUTS = "--mutator", "cut-at-event", "--json=-"


@pytest.fixture
def cli(cli):
    save(cli.folder / "chat.jsonl.zst", cassette(chat()))
    cli.write("forms.py", FORMS)
    cli.write("small.py", SMALL)
    return cli


def grades(done, **where):
    return {cell["grade"] for cell in done.rows if where.items() <= cell.items()}


def test_each_form_of_function(cli):
    names = [line.split("def ")[1].partition("(")[0] for line in FORMS.splitlines() if "def " in line]
    done = cli("matrix", "chat.jsonl.zst", *(f"-vforms:{name}" for name in names), *CUTS, "-j1")
    assert len({cell["validator"] for cell in done.rows}) == 9
    assert (done.status, grades(done)) == (0, {"pass"})


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("small.py:rejects_all", "accepts no healthy stream"),
        ("small.py:never_fetches", "never fetched its cell"),
        ("small.py:tuple_result", "set the selectors"),
        ("small.py:needs_more", "parameter `token`"),
        ("small.py:unannotated", "annotate `response`"),
        ("small.py:absent", "cannot be imported"),
        ("absent:function", "cannot be imported: ModuleNotFoundError"),
        ("trust-eof", "did you mean 'trusts-eof'"),
    ],
)
def test_a_run_that_would_prove_nothing_is_an_error(cli, name, complaint):
    assert complaint in cli("matrix", "chat.jsonl.zst", "-v", name, "-j1").error


def test_a_run_with_no_scored_cell_is_an_error(cli):
    assert "no cell was scored" in cli("matrix", "chat.jsonl.zst", "-v", "contract", "--mutator=forged-ending").error


def test_a_programming_error_is_a_crash_unless_declared(cli):
    crashed = cli("matrix", "chat.jsonl.zst", "-v", "small:asserts", *CUTS)
    assert (crashed.status, grades(crashed, expect="reject")) == (0, {"crashed"})
    assert cli("matrix", "chat.jsonl.zst", "-v", "small:asserts", *CUTS, "--fail-on=crashed").status == 1
    cli.write(
        "pyproject.toml", '[tool.streamcorpus.validators.a]\ncall = "small:asserts"\nrejects = ["AssertionError"]'
    )
    assert grades(cli("matrix", "chat.jsonl.zst", *CUTS)) == {"pass"}


def test_failing_a_source_masks_it_once_and_other_dialects_are_not_blamed(cli):
    masked = cli("matrix", "--dialect=openai-chat", "-v", "small:only_stop", *CUTS)
    assert masked.status == 1
    assert [cell["grade"] for cell in masked.rows if cell["source"] == "openai-chat/tool-call"] == ["masked"]
    again = cli("matrix", "-v", "small:only_stop", "--only=openai-chat/tool-call:control:whole:clean")
    assert again.status == 1 and again.out.startswith("MASKED") and "finish_reason=tool_calls" in again.out
    foreign = cli("matrix", "-v", "small:chat_only", *CUTS)
    assert (foreign.status, grades(foreign, dialect="anthropic"), grades(foreign, dialect="openai-chat")) == (
        0,
        {"unscored"},
        {"pass"},
    )


def test_a_source_with_a_profile_is_scored_only_for_those_who_know(cli):
    save(cli.folder / "p.jsonl.zst", cassette(chat()[:-1], url="https://api.perplexity.ai/chat/completions"))
    done = cli("matrix", "p.jsonl.zst", "chat.jsonl.zst", "-vsmall:with_profile", "-vsmall:chat_only", *CUTS)
    assert [grades(done, source="p", validator=f"small:{name}") for name in ("with_profile", "chat_only")] == [
        {"pass"},
        {"unscored"},
    ]


def test_stalls_are_scored_only_with_a_declared_timeout(cli):
    table = 'call = "small:times_out"\ninput = "requests"\n'
    cli.write("streamcorpus.toml", f"[validators.patient]\n{table}[validators.timed]\n{table}timeout = 0.2")
    done = cli("matrix", "chat.jsonl.zst", "--mutator=stall", "--json=-")
    assert [grades(done, validator=name, ending="hold") for name in ("patient", "timed")] == [{"unscored"}, {"pass"}]


def test_commands_and_workers(cli):
    cli.write("once.py", FETCH + "sys.exit(not whole(os.environ['STREAMCORPUS_URL']))")
    cli.write("lasting.py", FETCH + LOOP)
    programs = {"once": "command", "lasting": "worker"}
    cli.write(
        "streamcorpus.toml",
        "".join(f'[validators.{n}]\n{k} = ["{sys.executable}", "{n}.py"]\n' for n, k in programs.items()),
    )
    done = cli("matrix", "chat.jsonl.zst", *CUTS, "--mutator=length-stop", "--ending=clean")
    for name in programs:
        assert [grades(done, validator=name, mutator=each) for each in ("cut-at-event", "length-stop")] == [
            {"pass"},
            {"missed"},
        ]


def test_the_matrix_finds_what_the_openai_sdk_does(cli):
    save(cli.folder / "chat.jsonl.zst", cassette([chunk({"content": "First"}), *chat()[1:]]))
    mutators = "cut-at-event cut-at-byte non-stream-json corrupt-json error-event dataless-block leading-bom drop-delta"
    done = cli(
        "matrix",
        "chat.jsonl.zst",
        "-vopenai-loop",
        "-vopenai-helper",
        *(f"--mutator={m}" for m in mutators.split()),
        "--json=-",
    )

    def loop(**where):
        return grades(done, validator="openai-loop", **where)

    assert (
        loop(mutator="cut-at-event", expect="reject", ending="clean")
        == loop(id="chat:cut-at-event:at-start:clean")
        == {"missed"}
    )
    assert loop(id="chat:cut-at-byte:mid-delta:in-string:clean") == {"missed"}
    assert loop(expect="reject", ending="fin") == loop(expect="reject", ending="rst") == {"pass"}
    assert loop(mutator="corrupt-json") == loop(mutator="error-event") == {"pass"}
    assert (
        loop(id="chat:non-stream-json:whole-reply:clean") == loop(id="chat:leading-bom:whole:clean") == {"wrong_text"}
    )
    assert loop(id="chat:dataless-block:at-start:retry:clean") == {"false_alarm"}
    assert loop(mutator="drop-delta") == {"unscored"}
    assert grades(done, validator="openai-helper", id="chat:cut-at-event:after-mid-delta:clean") == {"missed"}


def test_the_matrix_finds_what_the_responses_and_anthropic_sdks_do(cli):
    names = "openai-responses-loop openai-responses-helper anthropic-loop anthropic-helper google-genai ollama".split()
    mutators = "cut-at-event error-event drop-delta duplicate-or-swap-delta leading-bom".split()
    options = [*(f"-v{name}" for name in names), *(f"--mutator={name}" for name in mutators)]
    done = cli("matrix", *options, "--ending=clean", "--strict", "--json=-", "-j1")

    def missed(name):
        return {cell["mutator"] for cell in done.rows if cell["validator"] == name and cell["grade"] == "missed"}

    assert missed("openai-responses-loop") == set(mutators[:4])
    assert missed("openai-responses-helper") == set(mutators[1:4])
    assert [missed(name) for name in names[2:]] == [{"cut-at-event"}] * 4
    (bom, *_) = (
        cell for cell in done.rows if (cell["validator"], cell["mutator"]) == ("anthropic-helper", "leading-bom")
    )
    assert bom["grade"] == "crashed" and "AssertionError" in bom["did"]
