import asyncio
import hashlib
import subprocess
import sys

import aiohttp
import httpx
import httpx2
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import streamcorpus
from streamcorpus import check
from streamcorpus.core.model import Response
from streamcorpus.transport import wire
from tests.streams import DONE, SHIPPED, SSE, cassette, chat, chunk, event, save, shipped

WHOLE = chat()
FAULT_TABLE = {
    "silent body trim": (WHOLE[:3], "no_sentinel", "retry"),
    "length cap": (chat(finish="length"), "finish_reason=length", "surface"),
    "malformed fragment": ([*WHOLE[:2], WHOLE[2][:90] + b"\n\n", *WHOLE[3:]], "unparsable_chunk", "fail"),
    "structured answer cut short": (chat(['{"city": ', '"Lis']), "body_not_json", "fail"),
}


@pytest.mark.parametrize("row", FAULT_TABLE)
def test_the_fault_table(cli, row):
    chunks, why, action = FAULT_TABLE[row]
    done = cli("check", "-", "--json", "--expect-json", stdin=b"".join(chunks))
    (verdict,) = done.rows
    assert (done.status, verdict["ok"], verdict["why"], verdict["action"]) == (1, False, why, action)
    assert verdict["bytes"] == len(b"".join(chunks))


@pytest.mark.parametrize("ending", ["close", "fin", "short", "rst"])
def test_a_disconnect_over_a_real_socket_keeps_the_partial_text(slot, ending):
    slot.load(Response(200, SSE, [*WHOLE[:3], WHOLE[3][:50]], ending))
    with httpx2.stream("POST", slot.origin) as response:
        verdict = check(response.iter_bytes())
    assert (verdict.why, verdict.action, verdict.text) == ("no_sentinel", "retry", "Hello there")


def test_a_whole_answer():
    verdict = check(WHOLE)
    assert verdict and (verdict.why, verdict.action, verdict.sentinel) == (None, "accept", True)
    assert (verdict.finish_reason, verdict.chars, verdict.dialect) == ("stop", 17, "openai-chat")
    assert verdict.sha256 == hashlib.sha256(b"Hello there, you.").hexdigest()
    assert verdict.body_sha256 == hashlib.sha256(b"".join(WHOLE)).hexdigest()
    assert "text" not in verdict.record()


def call(**function):
    return chunk({"tool_calls": [{"index": 0, "function": function}]})


@pytest.mark.parametrize(
    ("chunks", "rules", "why"),
    [
        (chat(['{"a": 1}']), {"required_keys": ["a"], "min_chars": 8}, None),
        (chat(['{"a": 1}']), {"required_keys": ["a", "b"]}, "missing_keys"),
        (chat(["[1]"]), {"required_keys": "a"}, "missing_keys"),
        (chat(['{"a": 1}']), {"min_chars": 9}, "too_short"),
        (chat(finish="length"), {"allow_finish": ["stop", "length"]}, None),
        (WHOLE, {"allow_finish": ["tool_call"]}, "finish_reason=stop"),
        (chat(finish="brand_new"), {}, "finish_reason=brand_new"),
        (chat(finish="brand_new"), {"allow_finish": ["brand_new"]}, None),
        ([chunk({"refusal": "No."}), *WHOLE[-2:]], {}, "finish_reason=refusal"),
        ([*WHOLE[:3], DONE], {}, "finish_reason=None"),
        ([*WHOLE[:3], DONE], {"profile": "no-finish-reason"}, None),
        ([WHOLE[0], DONE], {"profile": "no-finish-reason"}, "finish_reason=None"),
        (WHOLE[:-1], {"profile": "no-sentinel"}, None),
        (WHOLE[:-1], {"url": "https://API.perplexity.ai:443/chat/completions"}, None),
        (WHOLE[:-1], {"url": "https://api.perplexity.ai.example.com/chat/completions"}, "no_sentinel"),
        (WHOLE[:-2], {"profile": "no-sentinel"}, "no_sentinel"),
        ([*WHOLE[:-1], b"data: [DONE]"], {}, None),
        ([chunk({"content": "b"}, index=1), *WHOLE], {}, "finish_reason=None"),
        ([call(name="f", arguments='{"a'), *chat([], "tool_calls")], {}, "tool_arguments_not_json"),
        ([call(arguments="{}"), *chat([], "tool_calls")], {}, "inconsistent"),
        ([*WHOLE[:2], event({"x_groq": {"error": "over capacity"}}), *WHOLE[2:]], {}, "provider_error"),
        ([*WHOLE[:2], event({"choices": [{"error": "x"}]}), *WHOLE[2:]], {}, "provider_error"),
        ([*WHOLE, event({"error": {"message": "late"}})], {}, "provider_error"),
        ([b'{\n  "error": {"message": "no"}\n}'], {}, "provider_error"),
        (WHOLE, {"status": 529}, "http_status=529"),
        ([event({"token": "a"}), DONE], {}, "unknown_dialect"),
        ([], {}, "no_sentinel"),
        ([WHOLE[0][:40]], {}, "no_sentinel"),
        ([b"<html>502</html>"], {}, "no_sentinel"),
    ],
)
def test_conditions(chunks, rules, why):
    assert check(chunks, **rules).why == why


def test_a_missing_signal_says_how_to_declare_it(cli):
    save(cli.folder / "a.jsonl.zst", cassette(WHOLE[:-1]))
    assert "--profile no-sentinel" in cli("check", "a.jsonl.zst").out
    cli.write("streamcorpus.toml", '[[profiles]]\nhost = "*.test"\nprofile = "no-sentinel"')
    assert cli("check", "a.jsonl.zst").status == 0


def test_halves_of_a_surrogate_pair_are_joined():
    chunks = chat(["a\ud83d", "\ude00b"])
    assert check(chunks).text == "".join(streamcorpus.iter_text(chunks)) == "a😀b"


def test_misuse_is_not_a_verdict():
    with pytest.raises(TypeError, match="raw bytes"):
        check(["data: [DONE]"])
    with pytest.raises(TypeError, match="min_chars"):
        check(WHOLE, min_char=3)


@given(st.sampled_from([name for name in SHIPPED if "long" not in name]), st.data())
def test_the_verdict_never_depends_on_the_chunks(name, data):
    body = bytearray(shipped(name).cassette.body)
    for at in data.draw(st.lists(st.integers(0, len(body) - 1), max_size=2)):
        body[at] = data.draw(st.sampled_from(b'\n\r"{}:x\xff'))
    body = bytes(body[: data.draw(st.none() | st.integers(0, len(body)))])
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=20)))
    for places in (cuts, range(0, len(body), data.draw(st.integers(1, 9)))):
        checker = streamcorpus.Checker()
        text = "".join(checker.feed(body[a:b]) for a, b in zip([0, *places], [*places, len(body)], strict=True))
        verdict = checker.finish()
        assert verdict == check([body])
        assert text + checker.new_text() == verdict.text


def read_requests(url, seen):
    with requests.post(url, stream=True) as response:
        seen.extend(streamcorpus.iter_text(response))


def read_sync(library):
    def read(url, seen):
        with library.stream("POST", url) as response:
            seen.extend(streamcorpus.iter_text(response))

    return read


def read_async(library):
    async def read(url, seen):
        async with aiohttp.ClientSession() if library is aiohttp else library.AsyncClient() as client:
            opened = client.post(url) if library is aiohttp else client.stream("POST", url)
            async with opened as response:
                async for text in streamcorpus.aiter_text(response):
                    seen.append(text)

    return lambda url, seen: asyncio.run(read(url, seen))


READS = [read_requests, *map(read_sync, (httpx, httpx2)), *map(read_async, (httpx, httpx2, aiohttp))]


@pytest.mark.parametrize("read", READS)
def test_wrappers_cannot_end_quietly(slot, read):
    slot.load(Response(200, SSE, WHOLE, "clean"))
    read(slot.origin, seen := [])
    assert "".join(seen) == "Hello there, you."
    for status, ending, why in [
        (200, "clean", "no_sentinel"),
        (200, "rst", "no_sentinel"),
        (429, "clean", "http_status=429"),
    ]:
        slot.load(Response(status, SSE, WHOLE[:3], ending))
        with pytest.raises((streamcorpus.IncompleteStream, aiohttp.ClientOSError)) as caught:
            read(slot.origin, seen := [])
        if ending == "clean":  # aiohttp may lose buffered bytes, and even the head, to a reset
            assert (caught.value.verdict.why, caught.value.text, "".join(seen)) == (why, "Hello there", "Hello there")
        assert len(slot.requests) == 1


@pytest.mark.parametrize("chunked", [True, False])
def test_text_comes_before_the_stream_ends(server, chunked):
    head = wire.head(200, [("transfer-encoding", "chunked")] * chunked)
    origin = server.listen(
        lambda connection, _: connection.write(head + (wire.chunk(WHOLE[1]) if chunked else WHOLE[1]))
    )
    with requests.post(origin, stream=True, timeout=10) as response:
        assert next(iter(streamcorpus.iter_text(response))) == "Hello"


def test_the_library_imports_nothing_heavy():
    program = f"import sys, streamcorpus; list(streamcorpus.iter_text({WHOLE!r})); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "msgspec" in modules
    assert not modules & {"click", "zstandard", "yaml", "vcr", "asyncio", "rich", "pytest", "psutil"}
