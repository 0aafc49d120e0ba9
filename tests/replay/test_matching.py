"""Replay gives the right recording, or a miss."""

import json
import sys
from pathlib import Path

import openai
import pytest
import requests

from streamcorpus import check, load
from streamcorpus.config.configuration import Configuration
from streamcorpus.config.settings import Settings
from streamcorpus.core.model import Response
from streamcorpus.interop.files import Search
from streamcorpus.record import upstream
from streamcorpus.record.proxy import Network, Proxy
from streamcorpus.record.tape import Deck, Options
from streamcorpus.replay.provider import Provider
from streamcorpus.transport import wire
from tests.commands import Raw
from tests.streams import SSE, cassette, chat, save, shipped

KEY = "q7Lm4Xv9Tb2Nc8Rw5YhZ3kP6"
CHAT = "/v1/chat/completions"
VERTEX = "/v1/projects/{}/locations/us/publishers/google/models/m:countTokens"


@pytest.fixture
def session(server, tmp_path):
    """Records what a function does, against a provider that numbers its answers, and gives the replay's origin."""

    def run(work, reply=None, **settings):
        found, asked = Configuration(Settings(**settings)), []

        def answer(connection, request):
            asked.append(request)
            connection.send(
                wire.encode(reply(request) if reply else Response(200, SSE, chat([str(len(asked))]), "clean"))
            )

        with Proxy(
            upstream.parse([server.listen(answer)]), Deck(tmp_path, found, Options(), print), Network()
        ) as proxy:
            work(proxy.origins[0])
        return Provider(Search([str(tmp_path)], found)).listen(server)[0][0]

    return run


def text(origin, **asked):
    got = Raw(origin, **asked).read()
    return check(got.chunks).text if got.status == 200 else None


def prompt(words):
    return {"body": {"model": "m", "input": words}}


DIFFERENT = {
    "query": [{"path": f"/v1/files?purpose={each}"} for each in ("a", "b", "c")],
    "cursor": [{"path": f"/v1/files?page_token={each}"} for each in (KEY, KEY[::-1], KEY.lower())],
    "masked query": [{"path": f"/v1/files?project={each}"} for each in ("alpha", "beta", "gamma")],
    "masked path": [{"path": f"/v1/organization/projects/{each}/users"} for each in ("alpha", "beta", "gamma")],
    "leading path": [{"path": f"/v1{each}/files"} for each in ("/vector_stores/a", "/containers/a", "")],
    "header": [{"headers": each} for each in ({"anthropic-beta": "a"}, {"anthropic-beta": "b"}, {})],
    "own header": [{"headers": {"x-tenant": each}} for each in "abc"],
    "pattern": [prompt(f"Close ticket-{each}") for each in (11, 22, 33)],
    "pattern's order": [prompt(f"ticket-{a} ticket-{b}") for a, b in ((1, 2), (2, 1), (2, 2))],
    "asterisks": [prompt(f"A rule: {each}") for each in ("*" * 8, "*" * 20, "dummy")],
    "an id": [{"body": {"item_key": each}} for each in (KEY, KEY[::-1], KEY.swapcase())],
    "context": [{"body": {"context": each}} for each in ([1, 20, 3], [4, 50, 6], [7, 80, 9])],
}


@pytest.mark.parametrize("drop_prompts", [False, True])
@pytest.mark.parametrize("kind", DIFFERENT)
def test_requests_that_differ_get_their_own_answers(session, kind, drop_prompts):
    first, second, never = DIFFERENT[kind]
    settings = {"redact": (r"ticket-\d+",), "match_headers": ("X-Tenant",), "drop_prompts": drop_prompts}
    origin = session(lambda proxy: [text(proxy, **each) for each in (first, second)], **settings)
    assert [text(origin, **each) for each in (second, never, first)] == ["2", None, "1"]


@pytest.mark.parametrize(
    "asking",
    [
        lambda key: {"body": {"tools": [{"headers": {"X-Api-Key": key}, "authorization": key}]}},
        lambda key: prompt(f"DATABASE_URL=postgres://app:{key}@db/prod\nAPI_KEY={key}"),
        lambda key: {"path": f"/v1/models?key={key}"},
    ],
)
def test_another_credential_still_matches(session, asking):
    origin = session(lambda proxy: text(proxy, **asking(KEY)))
    assert [text(origin, **asking(key)) for key in (KEY, KEY[::-1], "dummy")] == ["1"] * 3


def test_a_stand_in_project_matches_only_where_there_is_one_to_stand_for(session):
    def work(proxy):
        for project, words in (("alpha-1", "both"), ("beta-22", "both"), ("alpha-1", "one")):
            text(proxy, path=VERTEX.format(project), **prompt(words))

    origin = session(work)
    asked = [("beta-22", "both"), ("alpha-1", "both"), ("ci", "both"), ("ci", "one"), ("beta-22", "one")]
    assert [text(origin, path=VERTEX.format(name), **prompt(words)) for name, words in asked] == [
        "2",
        "1",
        None,
        "3",
        None,
    ]


@pytest.mark.parametrize("drop_prompts", [False, True])
def test_a_masked_answer_that_the_client_hands_back_still_matches(session, drop_prompts):
    def converse(origin):
        return text(origin, **prompt(text(origin, **prompt("Which?"))))

    def reply(request):
        return Response(
            200, SSE, chat(["Done" if b"It is" in request.body else f"It is ticket-884422, sk-{KEY}"]), "clean"
        )

    assert converse(session(converse, reply, redact=(r"ticket-\d+",), drop_prompts=drop_prompts)) == "Done"


def test_an_ollama_context_is_not_stored_and_replays(session, tmp_path):
    def reply(request):
        asked = json.loads(request.body)
        line = {"model": "m", "response": asked["prompt"][:3], "done": True, "done_reason": "stop"}
        return Response(
            200, {}, [json.dumps(line | {"context": [*asked.get("context", []), 48213]}).encode() + b"\n"], "clean"
        )

    def converse(origin):
        answers, context = [], {}
        for words in ("one", "two", "six"):
            answers.append(json.loads(Raw(origin, {"prompt": words, **context}, "/api/generate").read().body))
            context = {"context": answers[-1]["context"]}
        return [each["response"] for each in answers]

    assert converse(session(converse, reply)) == ["one", "two", "six"]
    assert "48213" not in repr([load(tmp_path / f"000{number}.jsonl.zst") for number in (2, 3)])


@pytest.mark.parametrize("drop_prompts", [False, True])
def test_a_timestamp_in_a_prompt_can_be_ignored(session, drop_prompts):
    settings = {"ignore_text": (r"\d\d:\d\d",), "drop_prompts": drop_prompts}
    origin = session(lambda proxy: text(proxy, **prompt("It is 10:15. Hi")), **settings)
    assert [text(origin, **prompt(f"It is 11:45. {word}")) for word in ("Hi", "Bye")] == ["1", None]


def test_a_multipart_request_matches_by_its_parts(session):
    def hear(origin, sound):
        client = openai.OpenAI(base_url=f"{origin}/v1", api_key="k")
        return client.audio.transcriptions.create(model="m", file=("a.wav", sound)).text

    def reply(request):
        return Response(
            200, {"content-type": "application/json"}, [b'{"text":"%d"}' % request.body.count(b"\xff")], "clean"
        )

    origin = session(lambda proxy: [hear(proxy, b"\xff" * size) for size in (1, 2)], reply)
    assert [hear(origin, b"\xff" * size) for size in (2, 1)] == ["2", "1"]
    with pytest.raises(openai.NotFoundError):
        hear(origin, b"\xfe")


def test_a_gemini_upload_replays(session, tmp_path_factory, tmp_path):
    from google.genai import Client

    (path := tmp_path_factory.mktemp("file") / "a.txt").write_text("words")

    def reply(request):
        if "upload_id" not in request.url:
            address = f"http://{request.headers['host']}/upload/v1beta/files?key={KEY}&upload_id={KEY[::-1]}"
            return Response(200, {"x-goog-upload-url": address}, [], "clean")
        return Response(200, {"x-goog-upload-status": "final"}, [b'{"file":{"name":"files/a"}}'], "clean")

    def upload(origin):
        with Client(api_key="k", http_options={"base_url": origin}) as client:
            return client.files.upload(file=path).name

    assert upload(session(upload, reply)) == "files/a"
    stored = repr([load(each) for each in tmp_path.glob("*.zst")])
    assert KEY not in stored and KEY[::-1] not in stored


def test_mcp_sessions_replay_apart_and_their_ids_are_not_stored(session, tmp_path):
    def reply(request):
        new = {"mcp-session-id": KEY + request.body.decode()} if "mcp-session-id" not in request.headers else {}
        return Response(200, new, [request.headers.get("mcp-session-id", "")[-1:].encode()], "clean")

    def converse(origin, order="12"):
        ids = {name: requests.post(f"{origin}/mcp", name).headers["mcp-session-id"] for name in order}
        return [requests.post(f"{origin}/mcp", headers={"mcp-session-id": ids[name]}).text for name in order]

    assert converse(session(converse, reply), "21") == ["2", "1"]
    assert KEY not in repr([load(each) for each in tmp_path.glob("*.zst")])


ASK = """
import os, sys, requests, streamcorpus
for name in sys.argv[1:]:
    url = os.environ[name] + "/v1" * (name != "OPENAI_BASE_URL") + "/chat/completions"
    print(streamcorpus.check(requests.post(url, json={"model": "m"}).content).text or "miss")
"""


def test_each_sdk_gets_the_answers_of_its_own_upstream(cli, server):
    def provider(name):
        return server.listen(lambda c, _: c.send(wire.encode(Response(200, SSE, chat([name]), "clean"))))

    cli.write("ask.py", ASK)
    ask = "--", sys.executable, "ask.py"
    upstreams = [f"--upstream={name}={provider(name)}" for name in ("openai", "groq")]
    cli("record", *upstreams, "-o", "run", *ask, "OPENAI_BASE_URL", "GROQ_BASE_URL")
    done = cli("serve", "run", *ask, "GROQ_BASE_URL", "OPENAI_BASE_URL", "CO_API_URL")
    assert (done.out.split(), done.status) == (["groq", "openai", "miss"], 1) and "to another upstream" in done.err


def test_imports_from_two_providers_are_told_apart_or_refused(cli):
    for host in ("api.groq.com/openai", "api.openai.com"):
        save(
            cli.folder / f"run/{host[4:8]}.jsonl.zst",
            cassette(chat([host[4:8]]), body={"model": "m"}, url=f"https://{host}{CHAT}"),
        )
    cli.write("ask.py", ASK)
    done = cli("serve", "run", "--", sys.executable, "ask.py", "GROQ_BASE_URL", "OPENAI_BASE_URL")
    assert done.out.split() == ["groq", "open"]
    save(cli.folder / "run/other.jsonl.zst", cassette(chat(), body={"model": "m"}, url=f"https://other.test{CHAT}"))
    assert "could be any of" in cli("serve", "run", "--", sys.executable, "ask.py", "STREAMCORPUS_URL").err


def test_a_stray_file_answers_nothing_and_a_named_capture_answers_its_api(cli):
    save(cli.folder / "run" / "0001.jsonl.zst", cassette(chat()))
    for folder in ("run", "captures"):
        cli.write(f"{folder}/a-log.ndjson", '{"level":"info"}\n{"level":"info"}\n')
        (cli.folder / folder / "debug.sse").write_bytes(b"".join(chat(["stray"])))
    answers = [text(cli.listen("serve", path)[1], body={}) for path in ("run", "run/debug.sse", "captures")]
    assert answers == [None, "stray", "stray"]
    assert text(cli.listen("serve", "captures")[1], path="/v1/messages") is None


def test_what_the_first_release_recorded_still_replays(cli):
    """It masked file names, `account_id` and cursors, and left passwords."""
    frozen = Path(__file__).parents[1] / "format-1" / "run"
    _, origin = cli.listen("serve", frozen, r"--redact=ticket-\d+")
    asked = json.loads((frozen.parent / "run-requests.json").read_text())
    assert [text(origin, **each) for each in asked] == [str(number) for number in range(1, len(asked) + 1)]
    assert text(origin, **prompt("Close the other ticket-1")) is None


def test_the_shipped_recordings_replay_for_an_sdk_that_sends_more_headers(cli):
    request = shipped("anthropic/text").cassette.request
    assert text(cli.listen("serve")[1], body=request.body, path="/v1/messages", headers={"anthropic-version": "1"})
