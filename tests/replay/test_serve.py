import json
import sys
import time

import anthropic
import ollama
import openai
import pytest
from google.genai import Client as Gemini

from streamcorpus import check
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core.model import Response
from streamcorpus.dialects.registry import BUILT_IN
from streamcorpus.interop.files import Search
from streamcorpus.mutate import catalogue
from streamcorpus.replay.provider import Provider
from streamcorpus.transport import wire
from tests.commands import Raw, stop
from tests.streams import QUESTION, SSE, cassette, chat, save, shipped, shipped_path
from tests.vendors import bedrock_client

MESSAGES = QUESTION["messages"]
POST = """import os, sys, urllib.request
urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', sys.argv[1].encode())"""


def text(origin, *arguments, **options):
    return check(Raw(origin, *arguments, **options).read().chunks).text


def test_a_real_recording_replays_exactly(cli):
    recording = shipped("openai-chat/non-ascii").cassette
    _, origin = cli.listen("serve", shipped_path("openai-chat/non-ascii"))
    replayed = Raw(origin, recording.request.body).read()
    assert (replayed.chunks, replayed.ending) == (recording.chunks, "clean")
    asked = json.loads(recording.request.body)
    stream = openai.OpenAI(base_url=f"{origin}/v1", api_key="k").chat.completions.create(
        **{key: asked.pop(key) for key in ("model", "messages", "stream")}, extra_body=asked
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == check(recording.body).text


def test_matching_and_repeats(cli):
    body = QUESTION | {"metadata": {"trace": 1}}
    for number, word in enumerate(["first", "second"], 9999):
        save(
            cli.folder / "run" / f"{number}.jsonl.zst",
            cassette(chat([word]), body=body, url="https://a.test/openai/v1/chat/completions"),
        )
    _, origin = cli.listen("serve", "run", "--ignore", "metadata.trace")
    again = dict(reversed((body | {"metadata": {"trace": 2}}).items()))
    assert [text(origin, again) for _ in range(3)] == ["first", "second", "second"]
    assert Raw(origin, again, path="/v1/completions").read().status == 404
    assert Raw(origin, again, method="PUT").read().status == 404


def test_a_miss_shows_a_diff_is_not_retried_and_fails_the_command(cli):
    save(cli.folder / "a.jsonl.zst", cassette(chat()))
    child, origin = cli.listen("serve", "a.jsonl.zst")
    with pytest.raises(openai.NotFoundError, match='-  "model": "m"'):
        openai.OpenAI(base_url=f"{origin}/v1", api_key="k").chat.completions.create(**QUESTION | {"model": "other"})
    assert stop(child).err.count("miss: ") == 1
    swallowed = f"try: exec({POST!r})\nexcept OSError: pass"
    statuses = [
        cli("serve", "a.jsonl.zst", "--", sys.executable, "-c", swallowed, json.dumps(body)).status
        for body in (QUESTION, {})
    ]
    assert statuses == [0, 1]


def test_dropped_prompts_and_other_keys_still_match(cli, slot):
    def asking(key, prompt="a private question", user="a"):
        return {"body": {"model": "m", "input": prompt, "echo": key, "user": user}, "headers": {"x-api-key": key}}

    slot.load(Response(200, SSE, chat(), "clean"))
    child, proxy = cli.listen("record", "--upstream", slot.origin, "-o", "run", "--drop-prompts")
    Raw(proxy, **asking("real-key-0123456789")).read()
    stop(child)
    assert (
        "private"
        not in cli("export", "run", "-o", "har", "--format=har").err + (cli.folder / "har/run.har").read_text()
    )
    _, origin = cli.listen("serve", "run", "--ignore=user")
    assert text(origin, **asking("a-dummy-key-of-another-length", user="b")) == "Hello there, you."
    assert Raw(origin, **asking("a-dummy-key-of-another-length", "another")).read().status == 404


def test_speed_plays_the_recorded_timing(cli):
    save(cli.folder / "a.jsonl.zst", cassette(chat([]), times=[0, 0, 600]))
    assert Raw(cli.listen("serve", "a.jsonl.zst")[1]).read().ending == "clean"
    client = Raw(cli.listen("serve", "a.jsonl.zst", "--speed=1")[1]).read(timeout=0.5)
    assert (client.chunks, client.ending) == (chat([])[:2], "hold")
    started = time.monotonic()
    assert Raw(cli.listen("serve", "a.jsonl.zst", "--speed=2000")[1]).read().chunks == chat([])
    assert time.monotonic() - started >= 0.3


def test_any_variant_can_be_asked_for_by_id(cli):
    _, origin = cli.listen("serve")
    wanted = "openai-chat/text:cut-at-event:after-event-2:rst"
    for asked in ({"path": f"/variants/{wanted}/v1/chat/completions"}, {"headers": {"x-streamcorpus-variant": wanted}}):
        got = Raw(origin, **asked).read()
        assert (check(got.chunks).text, got.ending) == ("The sky", "rst")
    assert b"did you mean" in Raw(origin, headers={"x-streamcorpus-variant": wanted.replace("at-", "")}).read().body


def test_a_recorded_header_stays_one_header():
    sent = wire.encode(Response(200, {"a": "x\r\nset-cookie: y\u2028", "b\r\nc": "z", "Content-Length": "1"})).data
    assert sent.split(b"\r\n")[1:-4] == [b"a: x  set-cookie: y ", b"transfer-encoding: chunked"]


def test_record_once(cli, slot):
    slot.load(Response(200, SSE, chat(), "clean"))
    once = "record", "--once", "--upstream", slot.origin, "-o", "run", "--", sys.executable, "-c", POST, "{}"
    assert "CI is set" in cli(*once, env={"CI": "true"}).error
    assert [cli(*once).status, cli(*once, env={"CI": "true"}).status, len(slot.requests)] == [0, 0, 1]


def test_a_conversation_through_the_anthropic_sdk_replays(cli, server):
    turns = iter(wire.encode(shipped(f"anthropic/{name}").cassette.response) for name in ("tool-call", "text"))
    child, proxy = cli.listen("record", "--upstream", server.listen(lambda c, _: c.send(next(turns))), "-o", "run")

    def converse(origin, key):
        client, messages = anthropic.Anthropic(base_url=origin, api_key=key), list(MESSAGES)
        for _ in range(2):
            with client.messages.stream(model="m", max_tokens=9, messages=messages) as stream:
                content = [block.to_dict() for block in stream.get_final_message().content]
            result = [{"type": "tool_result", "tool_use_id": content[-1].get("id"), "content": "Sunny"}]
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": result}]
        return messages

    live = converse(proxy, "real-key-0123456789")
    stop(child)
    assert converse(cli.listen("serve", "run")[1], "dummy") == live and live[1] != live[3]


def read_openai(origin, model):
    client = openai.OpenAI(base_url=f"{origin}/v1", api_key="k", max_retries=0)
    choices = [
        c
        for chunk in client.chat.completions.create(model=model, messages=MESSAGES, stream=True)
        for c in chunk.choices
    ]
    return "".join(choice.delta.content or "" for choice in choices), choices[-1].finish_reason


def read_anthropic(origin, model):
    client = anthropic.Anthropic(base_url=origin, api_key="k", max_retries=0)
    with client.messages.stream(model=model, max_tokens=9, messages=MESSAGES) as stream:
        return "".join(stream.text_stream), stream.get_final_message().stop_reason


def read_gemini(origin, model):
    with Gemini(api_key="k", http_options={"base_url": origin}) as client:
        chunks = list(client.models.generate_content_stream(model=model, contents="Hello?"))
    return "".join(chunk.text for chunk in chunks), chunks[-1].candidates[0].finish_reason


def read_ollama(origin, model):
    chunks = list(ollama.Client(origin).chat(model, MESSAGES, stream=True))
    return "".join(chunk.message.content for chunk in chunks), chunks[-1].done_reason


def read_ollama_generate(origin, model):
    chunks = list(ollama.Client(origin).generate(model, "Hello?", stream=True))
    return "".join(chunk.response for chunk in chunks), chunks[-1].done_reason


@pytest.mark.parametrize("read", [read_openai, read_anthropic, read_gemini, read_ollama, read_ollama_generate])
def test_sdks_get_what_the_sandbox_names_promise(server, read):
    origin = Provider(Search([], DEFAULT)).listen(server)[0][0]
    (whole, reason), (part, no_reason) = read(origin, "sandbox-ok"), read(origin, "sandbox-stream-truncate")
    assert reason and not no_reason and whole.startswith(part) and 0 < len(part) < len(whole)
    assert read(origin, "sandbox-length-stop")[1] in ("length", "max_tokens", "MAX_TOKENS")
    with pytest.raises(Exception, match=r"had an error|Overloaded"):
        read(origin, "sandbox-stream-error")
    with pytest.raises(Exception, match="status 429") as caught:
        read(origin, "sandbox-status-429")
    assert (getattr(caught.value, "status_code", None) or caught.value.code) == 429
    with pytest.raises(Exception, match="did you mean"):
        read(origin, "sandbox-stream-truncat")


def test_the_sandbox_speaks_every_dialect_and_every_mutator(server):
    origin, answered = Provider(Search([], DEFAULT)).listen(server)[0][0], set()
    for dialect in (each for each in BUILT_IN if each.mutable):

        def ask(model, dialect=dialect):
            path = dialect.path.replace("/models/model", f"/models/{model}")
            path = f"/model/{model}/{path.rpartition('/')[2]}" if "bedrock" in dialect.name else path
            extra = {"anthropic_version": "1"} if "anthropic" in dialect.name else {}
            extra |= {"messages": [{"content": "Hi"}]} if dialect.name == "bedrock-invoke-openai" else {}
            return Raw(origin, {"model": model, "stream": True, **extra}, path).read()

        verdicts = [check(ask(f"sandbox-{name}").chunks) for name in ("ok", "stream-truncate", "stream-error")]
        assert [(each.dialect, each.why) for each in verdicts] == [
            (dialect.name, why) for why in (None, "no_sentinel", "provider_error")
        ]
        wanted = set(catalogue.mutators(DEFAULT)) - answered - {"stall", "stall-with-heartbeat", "hold-open"}
        answered |= {name for name in wanted if ask(f"sandbox-{name}").status != 404}
    assert len(answered) == len(catalogue.mutators(DEFAULT)) - 3


def test_the_sandbox_answers_requests_that_do_not_stream(server):
    origin = Provider(Search([], DEFAULT)).listen(server)[0][0]
    chat_api = openai.OpenAI(base_url=f"{origin}/v1", api_key="k", max_retries=0).chat.completions
    with Gemini(api_key="k", http_options={"base_url": origin}) as gemini:
        converse = bedrock_client(origin).converse(modelId="sandbox-ok", messages=[])
        texts = [
            chat_api.create(model="sandbox-ok", messages=MESSAGES).choices[0].message.content,
            gemini.models.generate_content(model="sandbox-ok", contents="Hi").text,
            ollama.Client(origin).chat("sandbox-ok", MESSAGES).message.content,
            ollama.Client(origin).generate("sandbox-ok", "Hi").response,
            converse["output"]["message"]["content"][0]["text"],
        ]
    assert all(len(each) > 20 for each in texts)
    assert chat_api.create(model="sandbox-length-stop", messages=MESSAGES).choices[0].finish_reason == "length"
    with pytest.raises(openai.InternalServerError):
        chat_api.create(model="sandbox-stream-error", messages=MESSAGES)
    with pytest.raises(ValueError):
        chat_api.create(model="sandbox-stream-truncate", messages=MESSAGES)


def test_the_sandbox_knows_vertex_and_an_anthropic_base_url_with_no_version(server):
    origin = Provider(Search([], DEFAULT)).listen(server)[0][0]
    vertex = anthropic.AnthropicVertex(region="r", project_id="p", access_token="t", base_url=origin)
    with vertex.messages.stream(model="sandbox-ok", max_tokens=9, messages=MESSAGES) as stream:
        whole = stream.get_final_text()
    assert vertex.messages.create(model="sandbox-ok", max_tokens=9, messages=MESSAGES).content[0].text == whole
    assert text(origin, {"model": "sandbox-ok", "stream": True}, "/messages") == whole
