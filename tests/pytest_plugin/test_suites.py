"""`--streamcorpus-mutate`, on small suites that run in a child pytest."""

import gzip
import json
import re
import shlex

import pytest
import yaml

from streamcorpus.core.model import Response
from streamcorpus.transport import wire
from tests.streams import DONE, SSE, cassette, chat, chunk, save

LIBRARY = """
import json, logging, os, time, warnings, httpx

def body(*texts):
    roles = ["user", "assistant"] * len(texts)
    return {"model": "m", "stream": True, "messages": [{"role": r, "content": t} for r, t in zip(roles, texts)]}

def url(): return os.environ["OPENAI_BASE_URL"] + "/chat/completions"

def events(request):
    with httpx.Client(verify=False) as client, client.stream("POST", url(), json=request) as response:
        response.raise_for_status()
        yield from (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {"))

def fold(events):
    choices = [choice for event in events for choice in event.get("choices", ())]
    return "".join(each["delta"].get("content", "") for each in choices), any(each["finish_reason"] for each in choices)

def trusting(*texts): return fold(events(body(*texts)))[0]

async def trusting_async(*texts):
    async with httpx.AsyncClient(verify=False) as client, client.stream("POST", url(), json=body(*texts)) as response:
        return fold([json.loads(line[6:]) async for line in response.aiter_lines() if line.startswith("data: {")])[0]

def flagging(*texts): return fold(events(body(*texts)))

def strict(*texts):
    text, finished = flagging(*texts)
    if not finished:
        raise EOFError("no finish")
    return text

def complaining(say):
    warnings.warn("always")
    text, finished = flagging("Hi")
    finished or say("cut short")
    return text

def warning(): return complaining(lambda text: warnings.warn(text))
def logs(): return complaining(lambda text: logging.getLogger("library").warning(text))
def grumbling(): return complaining(len)
def buggy(): return [event["choices"] for event in events(body("Hi"))]

def retrying(keep=False):
    text, finished = flagging("Hi")
    return text if finished else text * keep + strict("Hi")

def hanging():
    while not flagging("Hi")[1]:
        while True: time.sleep(1)

def agent(purge):
    deltas = [each["delta"] for event in events(body("Tidy")) for each in event.get("choices", ())]
    if arguments := "".join(call["function"]["arguments"] for each in deltas for call in each.get("tool_calls", ())):
        purge(arguments.split('"')[3])
"""
GRADED = """
import asyncio, json, unittest, pytest, vcr, library, streamcorpus
WHOLE = "Hello there, you."

@pytest.fixture(autouse=True)
def replay():
    with vcr.use_cassette("tape.yaml", record_mode="all", match_on=["uri", "body"]):
        yield

def test_passes(): library.trusting("Hi")
def test_asserts(): assert library.trusting("Hi") == WHOLE
def test_parses(): json.loads('"' + library.trusting("Hi").replace(".", '"'))
def test_async(): asyncio.run(library.trusting_async("Hi"))
def test_raises(): library.strict("Hi")
def test_warns(): library.warning()
def test_logs(): library.logs()
def test_always_warns(): library.grumbling()
def test_bug(): library.buggy()
def test_recovers(): assert library.retrying() == WHOLE
def test_doubles(): assert library.retrying(keep=True) == WHOLE
def test_carries_on(): library.strict("Hi", library.trusting("Hi"), "And then?")
def test_leaves_early(): next(library.events(library.body("Hi")))
def test_field(): _, finished = library.flagging("Hi")

def test_hidden():
    text = None
    try:
        text = library.strict("Hi")
    finally:
        assert text

def test_swallows():
    try:
        library.strict("Hi")
    except EOFError:
        pass

def test_once_only(runs=[]):
    runs.append(library.trusting("Hi"))
    assert len(runs) == 1

def test_real_tool():
    def purge(path): open("purged", "a").write(path + "\\n")
    library.agent(purge)

class TestCase(unittest.TestCase):
    def test_raises(self): library.strict("Hi")
"""
HOOK = "def pytest_streamcorpus_noticed(variables): return variables.get('finished') is False"
MUTATE = "--streamcorpus-mutate"


def call(arguments, **more):
    return chunk({"tool_calls": [{"index": 0, "function": {"arguments": arguments, **more}}]})


CALL = [call("", name="purge"), call('{"path":"/tmp'), call("/cache"), call('"}'), chunk(finish="tool_calls"), DONE]


def question(*texts):
    messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]
    return {"model": "m", "stream": True, "messages": messages}


class Suite:
    """Its cassettes are gzipped and have no Content-Type. Its provider counts the requests that get through."""

    def __init__(self, cli, server):
        self.cli, self.sent = cli, []
        self.base = server.listen(self._serve) + "/v1"
        cli.write("library.py", LIBRARY)

    def _serve(self, connection, request):
        self.sent.append(request)
        connection.send(wire.encode(Response(200, SSE, chat(), "clean")))

    def tape(self, name):
        turns = {("Hi",): chat(), ("Hi", "Hello there, you.", "And then?"): chat(["Good", "bye"]), ("Tidy",): CALL}
        interactions = [
            {
                "request": {
                    "method": "POST",
                    "uri": f"{self.base}/chat/completions",
                    "headers": {"content-type": ["application/json"]},
                    "body": json.dumps(question(*texts)),
                },
                "response": {
                    "status": {"code": 200, "message": "OK"},
                    "headers": {"content-encoding": ["gzip"]},
                    "body": {"string": gzip.compress(b"".join(chunks))},
                },
            }
            for texts, chunks in turns.items()
        ]
        self.cli.write(name, yaml.dump({"version": 1, "interactions": interactions}))
        return self.cli.folder / name

    def run(self, *arguments, plugins=()):
        return self.cli.pytest(*arguments, plugins=plugins, env={"OPENAI_BASE_URL": self.base})

    def cells(self):
        return [json.loads(line) for line in (self.cli.folder / "cells.jsonl").read_text().splitlines()]

    def cuts(self):
        cuts = {}
        for cell in self.cells():
            if cell["mutator"] == "cut-at-event":
                cuts.setdefault(cell["validator"].partition("::")[2], []).append(f"{cell['grade']} {cell['reason']}")
        return cuts


@pytest.fixture
def suite(cli, server):
    return Suite(cli, server)


def test_the_grade_is_whether_the_library_noticed(cli, suite):
    cli.write("test_it.py", GRADED)
    cli.write("conftest.py", HOOK)
    before = (tape := suite.tape("tape.yaml")).read_bytes()
    done = suite.run(MUTATE, "--streamcorpus-json=cells.jsonl", "--streamcorpus-html=report.html")
    assert done.status == 1 and "19 passed" in done.out, done.out
    silent, rejected, warned = ["missed silent"], ["pass rejected"], ["pass warned"]
    assert suite.cuts() == {
        **dict.fromkeys(["test_passes", "test_asserts", "test_parses", "test_async", "test_always_warns"], silent),
        **dict.fromkeys(["test_raises", "test_hidden", "test_swallows", "TestCase::test_raises"], rejected),
        **dict.fromkeys(["test_warns", "test_logs"], warned),
        "test_bug": silent,
        "test_real_tool": ["missed lost_nothing"],
        "test_recovers": ["pass recovered", *rejected],
        "test_doubles": ["wrong_text wrong_after_retry", *rejected],
        "test_carries_on": [*silent, *rejected],
        "test_leaves_early": ["unscored not_reached"],
        "test_field": ["pass reported"],
    }
    assert re.search(r"CRASHED  library.buggy crashes on 1 variant of error-event \(tolerated\)", done.out)
    assert re.search(r"MISSED  library.trusting_async accepts 1 variant", done.out)
    assert 'lost     "."' in done.out and re.search("second run .*test_once_only", done.out)
    assert set((cli.folder / "purged").read_text().split()) == {"/tmp/cache"}
    assert (tape.read_bytes(), suite.sent) == (before, []) and (cli.folder / "report.html").exists()

    command = next(line for line in done.out.splitlines() if "rerun " in line and "test_doubles" in line)
    again = suite.run(*shlex.split(command.partition("pytest ")[2]))
    assert again.status == 1 and "WRONG TEXT  test_it.py::test_doubles on" in again.out
    assert "MISSED" not in again.out


@pytest.mark.parametrize(
    ("plugin", "options", "tape"),
    [
        ("pytest_recording.plugin", ["--record-mode=rewrite"], "cassettes/test_it/test_agent.yaml"),
        ("pytest_vcr", ["--vcr-record=all"], "cassettes/test_agent.yaml"),
    ],
)
def test_a_plugin_records_nothing_and_a_named_tool_gets_damaged_arguments(cli, suite, plugin, options, tape):
    pytest.importorskip(plugin.partition(".")[0])
    cli.write(
        "test_it.py",
        """
        import sys, pytest, library, streamcorpus
        pytestmark = pytest.mark.vcr
        @pytest.fixture(scope="module")
        def vcr_config(): return {"match_on": ["uri", "body"]}
        @streamcorpus.stub
        def purge(path): pass
        def test_agent(): library.agent(purge)
        def test_no_cassette(): library.trusting("Hi")
        def test_no_host():  # it only announces the events, and opens no socket
            for event in [("socket.connect", None, ("192.0.2.1", 80)), ("socket.getaddrinfo", "a.invalid", 80)]:
                pytest.raises(PermissionError, sys.audit, *event)
        """,
    )
    before = (path := suite.tape(tape)).read_bytes()
    done = suite.run(MUTATE, "--streamcorpus-json=cells.jsonl", *options, plugins=[plugin])
    assert done.status == 1 and "1 failed, 2 passed" in done.out, done.out
    assert suite.cuts() == {"test_agent": ["acted other_arguments"]}
    assert (path.read_bytes(), suite.sent, [*cli.folder.rglob("*.yaml")]) == (before, [], [path])


OURS = """
import library, pytest

@pytest.fixture(autouse=True)
def replay(streamcorpus_serve): streamcorpus_serve("tapes")

def test_carries_on(): library.strict("Hi", library.trusting("Hi"), "And then?")
def test_recovers(): assert library.retrying() == "Hello there, you."
"""


def test_our_fixtures_under_xdist_and_against_a_baseline(cli, suite):
    cli.write("test_it.py", OURS)
    save(cli.folder / "tapes" / "1.jsonl", cassette(chat(), body=question("Hi")))
    save(cli.folder / "tapes" / "2.jsonl", cassette(chat(), body=question("Hi", "Hello there, you.", "And then?")))
    options = MUTATE, "--streamcorpus-baseline=known", "--streamcorpus-json=cells.jsonl"
    done = suite.run(*options, "--streamcorpus-update-baseline", "-n2", plugins=["xdist.plugin"])
    assert done.status == 0 and "matches the baseline" in done.out, done.out
    assert suite.cuts() == {
        "test_carries_on": ["missed silent", "pass rejected"],
        "test_recovers": ["pass recovered", "pass rejected"],
    }
    cli.write("test_it.py", OURS.replace("retrying()", 'trusting("Hi")'))
    worse = suite.run(*options)
    assert worse.status == 1 and "2 regressed" in worse.out, worse.out


def test_a_hang_is_a_finding_and_a_shared_fixture_keeps_no_damage(cli, suite):
    suite.tape("tape.yaml")
    cli.write("conftest.py", "from streamcorpus.pytest_plugin.suites import trial; trial._PATIENCE = 0.5")
    cli.write(
        "test_it.py",
        """
        import library, pytest, vcr
        @pytest.fixture(scope="module")
        def answer():
            with vcr.use_cassette("tape.yaml"):
                return library.trusting("Hi")
        def test_fixture(answer): pass
        @vcr.use_cassette("tape.yaml")
        def test_hangs(answer):
            assert answer.endswith(".")
            library.hanging()
        """,
    )
    suite.run(MUTATE, "--streamcorpus-json=cells.jsonl", "--streamcorpus-mutator=cut-at-event")
    assert suite.cuts() == {"test_fixture": ["missed silent"], "test_hangs": ["hung no_answer"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([MUTATE], "no test replayed a stream"),
        ([MUTATE, "--streamcorpus-mutator=cut"], "unknown mutator"),
        (["--streamcorpus-json=cells.jsonl"], "needs --streamcorpus-mutate"),
    ],
)
def test_a_run_that_proves_nothing_exits_2(cli, options, message):
    cli.write("test_it.py", "def test_it(): pass")
    done = cli.pytest(*options)
    assert done.status == 2 and message in done.out + done.err and "Traceback" not in done.out + done.err


def test_without_the_option_nothing_loads(cli):
    check = "assert not [name for name in sys.modules if name.startswith(('vcr', 'msgspec')) or '.suites' in name]"
    cli.write("test_it.py", f"import sys\ndef test_it(): {check}")
    assert cli.pytest().status == 0
