"""The guard, under real SDKs and over real sockets."""

import asyncio
import gzip
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import anthropic
import brotli
import cohere
import httpx
import httpx2
import ollama
import openai
import pytest
import vcr
import zstandard
from google import genai
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcorpus
from streamcorpus import IncompleteStream, guard
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.framing import sniff
from streamcorpus.transport import wire
from tests.streams import DONE, QUESTION, SSE, cassette, chat, chunk, event, pieces, shipped

ASK = {"model": "m", "messages": QUESTION["messages"]}
PATH = "/v1/chat/completions"
CUT, CAPPED = chat()[:3], chat(finish="length")
SDKS = {
    "openai-chat": (
        lambda origin: openai.OpenAI(base_url=f"{origin}/v1", api_key="none"),
        lambda client: client.chat.completions.create(**ASK, stream=True),
    ),
    "openai-responses": (
        lambda origin: openai.OpenAI(base_url=f"{origin}/v1", api_key="none"),
        lambda client: client.responses.create(model="m", input="Hello?", stream=True),
    ),
    "anthropic": (
        lambda origin: anthropic.Anthropic(base_url=origin, api_key="none"),
        lambda client: client.messages.create(**ASK, max_tokens=9, stream=True),
    ),
    "gemini-sse": (
        lambda origin: genai.Client(api_key="none", vertexai=False, http_options={"base_url": origin}),
        lambda client: (each.candidates for each in client.models.generate_content_stream(model="m", contents="Hi")),
    ),
    "ollama": (lambda origin: ollama.Client(host=origin), lambda client: client.chat(**ASK, stream=True)),
    "cohere-v2": (
        lambda origin: cohere.ClientV2(api_key="none", base_url=origin),
        lambda client: client.chat_stream(**ASK),
    ),
}
new_openai, ask_openai = SDKS["openai-chat"]


def frames(dialect):
    body = b"".join(shipped(f"{dialect}/text").cassette.response.chunks)
    split = [raw for raw, _ in sniff(body).split(body)]
    return [raw for raw in split if dialect == "openai-chat" or b"[DONE]" not in raw]


def load(slot, chunks, ending="clean", **response):
    slot.load(cassette(chunks, ending, **response).response)


def until_it_raises(stream):
    seen = []
    with pytest.raises(Exception) as raised:
        for each in stream:
            seen.append(each)
    incomplete = IncompleteStream.behind(raised.value)
    assert incomplete, raised.value
    return seen, incomplete.verdict


def mocked(library, chunks):
    transport = library.MockTransport(lambda _: library.Response(200, headers=SSE, content=iter(chunks)))
    return library.Client(transport=transport, base_url="http://provider.test")


@pytest.mark.parametrize("dialect", SDKS)
def test_each_sdk_keeps_its_events_and_refuses_a_cut_without_asking_again(slot, dialect):
    new, ask = SDKS[dialect]
    client, whole = new(slot.origin), frames(dialect)
    load(slot, whole)
    plain = list(ask(client))
    assert guard(client) is client
    assert list(ask(client)) == plain
    for ending in ("clean", "fin"):
        load(slot, whole[:-1], ending)
        seen, verdict = until_it_raises(ask(client))
        assert (verdict.why, verdict.dialect, len(slot.requests)) == ("no_sentinel", dialect, 1)
        assert seen == plain[: len(seen)]
        assert len(seen) >= len(plain) - 1


@pytest.mark.parametrize("library", [httpx, httpx2])
@given(size=st.integers(1, 2000))
def test_all_but_the_terminal_event_passes_however_it_is_chunked(library, size):
    with guard(mocked(library, pieces(b"".join(CAPPED), size))).stream("POST", PATH, json=QUESTION) as response:
        seen, verdict = until_it_raises(response.iter_bytes())
        assert response.is_closed
    assert b"".join(seen).startswith(b"".join(CAPPED[:-1]))
    assert b"[DONE]" not in b"".join(seen)
    assert verdict.why == "finish_reason=length"


@pytest.mark.parametrize(
    ("coding", "pack"), [("gzip", gzip.compress), ("br", brotli.compress), ("zstd", zstandard.compress)]
)
def test_a_compressed_body(slot, coding, pack):
    client, headers = guard(httpx.Client(base_url=slot.origin)), {**SSE, "content-encoding": coding}
    load(slot, pieces(pack(b"".join(chat())), 50), headers=headers)
    assert client.post(PATH, json=QUESTION).content == b"".join(chat())
    load(slot, [pack(b"".join(CAPPED))], headers=headers)
    with client.stream("POST", PATH, json=QUESTION) as response:
        assert b"".join(until_it_raises(response.iter_bytes())[0]) == b"".join(CAPPED[:-1])


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic", "gemini-sse", "ollama"])
@given(size=st.integers(1, 6000), newline=st.sampled_from([b"\n", b"\r\n"]))
@settings(max_examples=15)
def test_the_verdict_comes_before_the_terminal_event_and_is_the_contracts(dialect, size, newline):
    kind = DEFAULT.dialects.named(dialect)
    start, state = frames(dialect)[:-4], kind()
    state.read(kind.framing().feed(b"".join(start)))
    body = b"".join([*start, *map(kind.framing.encode, state.closing(capped=True))])
    body = body.replace(b"\r\n", b"\n").replace(b"\n", newline)
    with guard(mocked(httpx, pieces(body, size))).stream("POST", PATH) as response:
        seen, verdict = until_it_raises(response.iter_raw())
    checker = streamcorpus.Checker()
    checker.feed(b"".join(seen))
    assert not checker.terminal
    assert (verdict.finish_class, verdict.text) == ("length", streamcorpus.check(body).text)


def test_an_event_is_not_held_and_a_caller_may_leave(slot):
    verdicts = []
    load(slot, CUT, "hold")
    with ask_openai(guard(new_openai(slot.origin), on_incomplete=verdicts.append)) as stream:
        assert [next(stream).choices[0].delta.content for _ in CUT] == [None, "Hello", " there"]
    assert verdicts == []


def test_a_callback_replaces_raising_and_options_apply(slot):
    verdicts, client = [], new_openai(slot.origin)
    load(slot, CAPPED)
    assert len(list(ask_openai(guard(client, on_incomplete=verdicts.append)))) == 6
    assert [each.why for each in verdicts] == ["finish_reason=length"]
    guard(client, allow_finish=(each for each in ["length"]))
    assert len(list(ask_openai(client))) == len(list(ask_openai(client))) == 6
    assert until_it_raises(ask_openai(guard(client, allow_finish="length", expect_json=True)))[1].why == "body_not_json"
    assert len(verdicts) == 1


def test_an_sdk_keeps_its_own_errors(slot):
    client = guard(new_openai(slot.origin))
    load(slot, [b"".join([*CUT, event({"error": {"message": "overloaded"}}), DONE])])
    with pytest.raises(openai.APIError, match="overloaded"):
        list(ask_openai(client))
    load(slot, [b'{"error":{"message":"no"}}'], status=400)
    with pytest.raises(openai.BadRequestError):
        ask_openai(client)


def test_an_error_that_the_sdk_would_skip_needs_no_end_of_the_body(slot):
    new, ask = SDKS["openai-responses"]
    load(slot, [*frames("openai-responses")[:5], b'event: error\ndata: {"type":"error","message":"no"}\n\n'], "hold")
    assert until_it_raises(ask(guard(new(slot.origin))))[1].why == "provider_error"


@given(size=st.integers(1, 400))
@settings(max_examples=20)
def test_a_healthy_body_passes_whole_even_if_it_quotes_the_sentinel(size):
    body = b"".join(chat(["data: [DONE]", "\ndata: [DONE]\n\n", "error"]))
    assert guard(mocked(httpx, pieces(body, size))).post(PATH, json=QUESTION).content == body


def test_a_foreign_sentinel_at_which_the_sdk_stops(slot):
    new, ask = SDKS["openai-responses"]
    load(slot, [*frames("openai-responses")[:5], DONE[:9], DONE[9:]], "hold")
    assert until_it_raises(ask(guard(new(slot.origin))))[1].why == "no_sentinel"


def test_a_reply_that_did_not_stream_would_be_no_events_to_an_sdk(slot):
    client = guard(new_openai(slot.origin))
    reply = b'{"object":"chat.completion","choices":[{"index":0,"message":{"content":"Hi"},"finish_reason":"stop"}]}'
    load(slot, [reply], headers={"content-type": "application/json"})
    assert client.chat.completions.create(**ASK).choices[0].message.content == "Hi"
    seen, verdict = until_it_raises(ask_openai(client))
    assert (seen, verdict.why, verdict.text) == ([], "not_streamed", "Hi")


@pytest.mark.parametrize(
    ("path", "question", "body"),
    [
        ("/prices", {}, event({"price": 1}) + event({"error": "closed"})),
        ("/api/chat", {"room": 1}, event({"user": "ann", "says": "hi"})),
        ("/mcp", {}, event({"jsonrpc": "2.0", "method": "notifications/progress"})),
        ("/v1/responses/1?starting_after=4", {}, b"".join(frames("openai-responses")[5:])),
    ],
)
def test_other_streams_are_left_alone(slot, path, question, body):
    load(slot, [body])
    assert guard(httpx.Client()).post(slot.origin + path, json=question).content == body


def test_the_whole_process_until_it_is_undone(slot):
    before, verdicts = new_openai(slot.origin), []
    load(slot, CUT)
    with guard():
        until_it_raises(ask_openai(before))
        list(ask_openai(guard(new_openai(slot.origin), on_incomplete=verdicts.append)))
        load(slot, CAPPED)
        assert "".join(streamcorpus.iter_text(ask_openai(before), allow_finish="length")) == "Hello there, you."
    assert len(list(ask_openai(before))) == 6
    assert len(verdicts) == 1


def test_many_streams_in_threads_and_tasks_keep_their_own_verdicts(server):
    def answer(connection, request):
        number = int(request.headers["x-number"])
        chunks = chat([str(number)] * 20)
        connection.send(wire.encode(cassette(chunks[:-2] if number % 2 else chunks).response))

    origin, verdicts = server.listen(answer), []
    client = guard(new_openai(origin), on_incomplete=verdicts.append)

    def ask(client, number):
        return client.chat.completions.create(**ASK, stream=True, extra_headers={"x-number": str(number)})

    async def read(client, number):
        return [each async for each in await ask(client, number)]

    async def in_tasks():
        async with guard(openai.AsyncOpenAI(base_url=origin, api_key="none"), on_incomplete=verdicts.append) as client:
            await asyncio.gather(*(read(client, number) for number in range(16, 32)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: list(ask(client, number)), range(16)))
    asyncio.run(in_tasks())
    assert sorted(each.text for each in verdicts) == sorted(str(number) * 20 for number in range(1, 32, 2))


def test_cancelling_is_no_verdict(slot):
    verdicts = []
    load(slot, CUT, "hold")

    async def main():
        async with guard(
            openai.AsyncOpenAI(base_url=slot.origin, api_key="none"), on_incomplete=verdicts.append
        ) as sdk:
            stream = await ask_openai(sdk)
            for _ in CUT:
                await anext(stream)
            waiting = asyncio.ensure_future(anext(stream))
            await asyncio.sleep(0.01)
            waiting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await waiting
            assert stream.response.is_closed

    asyncio.run(main())
    assert verdicts == []


def test_google_genai_over_aiohttp(slot):
    client, whole = guard(SDKS["gemini-sse"][0](slot.origin)), frames("gemini-sse")

    async def read():
        return [each async for each in await client.aio.models.generate_content_stream(model="m", contents="Hi")]

    async def main():
        async with client.aio:
            load(slot, whole)
            assert len(await read()) == len(whole)
            load(slot, whole[:-1])
            with pytest.raises(IncompleteStream, match="no_sentinel"):
                await read()

    assert client._api_client._use_aiohttp()
    asyncio.run(main())


def test_together_with_the_recorder(slot, tmp_path):
    load(slot, CAPPED)
    with streamcorpus.Recorder(tmp_path) as recorder, pytest.raises(IncompleteStream):
        guard(recorder.attach(httpx.Client())).post(slot.origin + PATH, json=QUESTION)
    assert b"".join(streamcorpus.load(*recorder.paths).response.chunks) == b"".join(CAPPED)


def test_a_stream_that_vcrpy_replays(slot, tmp_path):
    load(slot, CUT)
    with vcr.use_cassette(str(tmp_path / "cut.yaml")):
        list(ask_openai(new_openai(slot.origin)))
    with guard(), vcr.use_cassette(str(tmp_path / "cut.yaml"), record_mode="none"):
        assert until_it_raises(ask_openai(new_openai(slot.origin)))[1].text == "Hello there"
    assert len(slot.requests) == 1


def test_the_verdict_is_found_behind_other_exceptions():
    incomplete, wrapper = IncompleteStream(streamcorpus.check(CUT)), ConnectionError()
    assert IncompleteStream.behind(wrapper) is None
    wrapper.__cause__ = incomplete
    assert IncompleteStream.behind(ExceptionGroup("tasks", [ValueError(), wrapper])) is incomplete


def test_mistakes_are_named_at_once():
    with pytest.raises(TypeError, match="no httpx or httpx2 client in this str"):
        guard("client")
    with pytest.raises(TypeError, match="allow_finish"):
        guard(allow_finsh="length")
    with pytest.raises(TypeError, match="plain function"):
        guard(on_incomplete=asyncio.sleep)


def test_iter_text_takes_an_sdks_stream_or_says_what_to_pass(slot):
    client = new_openai(slot.origin)
    load(slot, chat())
    assert "".join(streamcorpus.iter_text(ask_openai(client))) == "Hello there, you."
    with client.chat.completions.stream(**ASK) as stream:
        assert "".join(streamcorpus.iter_text(stream)) == "Hello there, you."
    for wrong in (client.chat.completions.stream(**ASK), iter(ask_openai(client))):
        with pytest.raises(TypeError, match=r"streamcorpus\.guard\(client\)"):
            list(streamcorpus.iter_text(wrong))
    with ask_openai(client) as stream, pytest.raises(TypeError, match="read already"):
        streamcorpus.iter_text(next(stream) and stream)

    async def main():
        async with openai.AsyncOpenAI(base_url=slot.origin, api_key="none") as client:
            stream = await ask_openai(client)
            with pytest.raises(TypeError, match="use aiter_text"):
                list(streamcorpus.iter_text(stream))
            return [text async for text in streamcorpus.aiter_text(stream)]

    assert "".join(asyncio.run(main())) == "Hello there, you."


def test_the_text_that_is_yielded_is_the_verdicts_or_the_loop_raises(tmp_path, monkeypatch):
    second_only = [chunk({"content": "Hi"}, index=1), chunk(finish="stop", index=1), DONE]
    assert "".join(stream := streamcorpus.iter_text(second_only)) == stream.verdict.text == "Hi"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "streamcorpus.toml").write_text('[dialects.d]\nterminal="done"\nrecognise="all"\ntext_so_far="all"\n')
    streamcorpus.configure()
    revised = [*(event({"all": text}) for text in ("A cat", "The dog", "The dog ran")), b"event: done\ndata: {}\n\n"]
    assert until_it_raises(streamcorpus.iter_text(revised, dialect="d"))[1].why == "inconsistent"


def test_a_checker_says_when_the_terminal_event_has_come():
    checker, seen = streamcorpus.Checker(), []
    for each in chat():
        checker.feed(each)
        seen.append(checker.terminal)
    assert seen == [False] * 6 + [True]


WITHOUT_POSIX = """
import asyncio, os, signal, socket, sys
import httpx
for name in ("fcntl", "resource", "termios", "pwd", "grp", "uvloop"):
    sys.modules[name] = None
for name in ("fork", "killpg", "setsid", "pread", "getuid", "register_at_fork", "SIGKILL", "SIGHUP", "AF_UNIX"):
    for module in (os, signal, socket):
        vars(module).pop(name, None)
before = set(sys.modules)
import streamcorpus
streamcorpus.guard()
try:
    httpx.post(sys.argv[1], json={})
except streamcorpus.IncompleteStream as error:
    print(error.verdict.why, "streamcorpus.system" in sys.modules)
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(loaded & {"click", "yaml", "zstandard", "httptools", "pytest", "openai", "google", "aiohttp", "dask"}))
"""


def test_it_needs_no_posix_and_nothing_heavy(slot):
    load(slot, CUT)
    done = subprocess.run([sys.executable, "-c", WITHOUT_POSIX, slot.origin + PATH], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("no_sentinel False\n\n", "")
