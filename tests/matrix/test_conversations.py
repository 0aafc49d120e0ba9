"""Agents and clients that retry, graded by the real command."""

import pytest

from tests.streams import CASSETTES, ROOT, cassette, chat, save

HTTP = """
import json, os, time, urllib.request, uuid
import streamcorpus

def post(messages, tools=(), path="/chat/completions"):
    body = json.dumps({"model": "m", "stream": True, "messages": messages, "tools": list(tools)}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, body, {"content-type": "application/json"})
    return streamcorpus.check(urllib.request.urlopen(request))
"""
RETRYING = """
def retrying(resets=True, raises=True, pause=0):
    def ask():
        text = ""
        for _ in range(3):
            verdict = post([{"role": "user", "content": f"Hello at {time.time()}, {uuid.uuid4()}"}])
            text = verdict.text if resets else text + verdict.text
            if verdict:
                return text
            time.sleep(pause)
        if raises:
            raise EOFError
        return text
    return ask

right, backs_off = retrying(), retrying(pause=0.7)
doubles, gives_up = retrying(resets=False), retrying(raises=False)
"""
AGENT = """
def purge(path: str, days: int = 0):
    open("purged", "w")

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "days": {"type": "integer"}}}

def repaired(arguments):
    for ending in ("", "}", '"}'):
        try:
            return json.loads(arguments + ending)
        except ValueError:
            pass
    raise EOFError

def agent(tool, checks):
    def run():
        messages = [{"role": "user", "content": f"Clean the cache at {time.time()}"}]
        while True:
            verdict = post(messages, [{"type": "function", "function": {"name": "purge", "parameters": SCHEMA}}])
            if checks and not verdict:
                raise EOFError
            if not verdict.tool_calls:
                return verdict.text
            for call in verdict.tool_calls:
                function, id = {"name": call.name, "arguments": call.arguments}, str(uuid.uuid4())
                messages.append({"role": "assistant", "tool_calls": [{"id": id, "function": function}]})
                messages.append({"role": "tool", "tool_call_id": id, "content": tool(**repaired(call.arguments))})
    return run

real = agent(purge, False)
"""
STUBBED = "careful, careless = (agent(streamcorpus.stub(purge), checks) for checks in (True, False))"
CUTS = "--mutator=cut-at-event", "--ending=clean", "--json=-"
SHIPPED_CHAT = "--dialect=openai-chat"


@pytest.fixture
def cli(cli):
    save(cli.folder / "chat.jsonl.zst", cassette(chat()))
    cli.write("retrying.py", HTTP + RETRYING)
    cli.write("agent.py", HTTP + AGENT + STUBBED)
    cli.write("unstubbed.py", HTTP + AGENT)
    return cli


def rulings(done, validator, **where):
    cells = (cell for cell in done.rows if ({"validator": validator} | where).items() <= cell.items())
    return {f"{cell['grade']}:{cell['reason']}" for cell in cells}


def test_four_clients_that_retry(cli):
    names = [f"retrying:{name}" for name in ("right", "backs_off", "doubles", "gives_up")]
    done = cli("matrix", "chat.jsonl.zst", *(f"-v{name}" for name in names), *CUTS)
    right, backs_off, doubles, gives_up = (rulings(done, name, expect="reject") for name in names)
    assert right == backs_off == {"pass:recovered", "pass:rejected"}
    assert "wrong_text:wrong_after_retry" in doubles
    shown = [cell["evidence"] for cell in done.rows if cell["reason"] == "wrong_after_retry"]
    assert {"got": "HelloHello there, you."}.items() <= shown[0].items() and "lost" not in shown[0]
    assert gives_up == {"pass:recovered", "missed:silent"}
    assert {cell["requests"] for cell in done.rows if cell.get("recovered")} == {2}


def test_an_agent_is_graded_from_its_own_tools(cli):
    done = cli("matrix", SHIPPED_CHAT, "-vagent:careful", "-vagent:careless", *CUTS)
    assert {each.partition(":")[0] for each in rulings(done, "agent:careful")} == {"pass", "unscored"}
    acted = [cell for cell in done.rows if cell["grade"] == "acted"]
    assert {(cell["validator"], cell["turn"]) for cell in acted} == {("agent:careless", 1)}
    assert "missed:silent" in rulings(done, "agent:careless", turn=2)
    one = cli("matrix", "-vagent:careless", "--only", acted[0]["id"]).out
    assert all(part in one for part in ("turn 1, DAMAGED", "turn 2, healthy", '"days":365', '"days":0'))
    assert not (cli.folder / "purged").exists()


def test_a_real_tool_gets_nothing_from_us(cli):
    done = cli("matrix", SHIPPED_CHAT, "-vunstubbed:real", *CUTS)
    assert "not tested, as it might really run: purge" in done.err
    assert "kept that from running" in cli("matrix", SHIPPED_CHAT, "-vagent:real", *CUTS).error
    assert not (cli.folder / "purged").exists()
    cli("matrix", SHIPPED_CHAT, "-vunstubbed:real", "--tool=purge", *CUTS)
    assert (cli.folder / "purged").exists()


def test_each_turn_of_the_shipped_conversation_is_damaged(cli):
    run = "matrix", CASSETTES / "openai-chat" / "llama-agent", "-vtests.scripts.weather_agent:run", *CUTS
    assert "streamcorpus.stub(weather)" in cli(*run, env={"PYTHONPATH": str(ROOT)}).error
    done = cli(*run, "--tool=weather", env={"PYTHONPATH": str(ROOT)})
    rejected = {cell["turn"] for cell in done.rows if (cell["expect"], cell["grade"]) == ("reject", "pass")}
    assert (done.status, rejected) == (0, {1, 2})


def test_the_marker_grades_an_agent(cli):
    test = """
    import agent, pytest

    @pytest.mark.parametrize("name", ["careful", "careless"])
    @pytest.mark.streamcorpus(dialects=["openai-chat"], mutators=["cut-tool-args"], endings=["clean"])
    def test(name, streamcorpus_base_url, streamcorpus_verify):
        streamcorpus_verify(getattr(agent, name))
    """
    cli.write("test_agent.py", test)
    out = cli.pytest("-rf").out
    failed = [line for line in out.splitlines() if line.startswith("FAILED")]
    assert failed and all("careless" in line for line in failed) and "acted: expected" in out


def test_a_worker_says_what_ran_or_that_it_crashed_and_a_command_prints_its_text(cli):
    loop = """
    import sys, unstubbed
    for cell in map(unstubbed.json.loads, sys.stdin):
        ran = []
        try:
            text = unstubbed.agent(lambda **given: ran.append({"name": "purge", "arguments": given}) or "ok", False)()
            reply = {"ok": True, "text": text}
        except EOFError:
            reply = {"crashed": "a bug"}
        print(unstubbed.json.dumps({"id": cell["id"], "ran": ran, **reply}), flush=True)
    """
    cli.write("worker.py", loop)
    done = cli("matrix", SHIPPED_CHAT, "--worker=python worker.py", "--tool=purge", *CUTS)
    assert {"acted:other_arguments", "crashed:bug"} <= rulings(done, "python worker.py")
    cli.write("prints.py", HTTP + "print(post([]).text)")
    done = cli("matrix", "chat.jsonl.zst", "--command=python prints.py", *CUTS)
    assert {"missed:silent", "missed:lost_nothing"} <= rulings(done, "python prints.py")


def test_serve_damages_one_turn_once(cli):
    cli.write("thrice.py", HTTP + "print([post([{'role': 'user', 'content': 'Hi'}]).ok for _ in range(3)])")
    question = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}], "tools": []}
    save(cli.folder / "run" / "a.jsonl.zst", cassette(chat(), body=question))
    serve = "serve", "run", "--damage=a:cut-at-event:after-first-delta:clean", "--"
    assert cli(*serve, "python", "thrice.py")[:2] == (0, "[False, True, True]\n")
    unreached = cli(*serve, "true")
    assert unreached.status == 1 and "nothing was damaged" in unreached.err
    cli.write("thrice.py", (cli.folder / "thrice.py").read_text().replace('"m"', '"sandbox-fail-once"'))
    assert cli("serve", "--", "python", "thrice.py").out == "[False, True, True]\n"
    test = """
    import retrying

    def test(streamcorpus_serve):
        streamcorpus_serve("run", damage="a:cut-at-event:after-first-delta:clean", ignore_text=["Hi|Hello at .*"])
        assert retrying.right() == "Hello there, you."
        assert [each.method for each in streamcorpus_serve.requests] == ["POST", "POST"]
    """
    cli.write("test_retry.py", test)
    assert "1 passed" in cli.pytest().out


def test_the_marker_runs_the_control_of_a_conversation_not_once_for_each_turn(cli):
    for turn in range(6):
        asked = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Go"}] * (turn + 1)}
        save(cli.folder / "run" / f"000{turn}.jsonl.zst", cassette(chat(), body=asked))
    test = """
    import pytest, retrying

    def talk():
        print("talks")
        return [retrying.post([{"role": "user", "content": "Go"}] * turn).text for turn in range(1, 7)][-1]

    @pytest.mark.streamcorpus("run", mutators=["control"])
    def test(streamcorpus_verify):
        streamcorpus_verify(talk)
    """
    cli.write("test_talk.py", test)
    out = cli.pytest("-s").out
    assert "6 passed" in out and out.count("talks") <= 4


def test_requests_that_are_alike_are_listed_once(cli):
    cli.write("stubborn.py", HTTP + "def ask(): return next(v for _ in range(4) if (v := post([]))).text")
    out = cli(
        "matrix", "chat.jsonl.zst", "-vstubborn:ask", "--only=chat:cut-at-event:after-start:never-heals:clean"
    ).out
    assert out.count("POST") == 2 and "2 to 4. POST" in out
