import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus import Recorder, check
from streamcorpus.cassette import file, part
from streamcorpus.config.configuration import DEFAULT, Configuration
from streamcorpus.config.settings import Settings
from streamcorpus.core import jsontext
from streamcorpus.core.model import Meta, Request, Response
from streamcorpus.mutate.stream import Stream
from streamcorpus.redaction import tokens
from streamcorpus.redaction.redactor import redact
from tests.commands import Raw, stop
from tests.streams import SHIPPED, SSE, cassette, chat, chunk, event, pieces, shipped
from tests.vendors import bedrock_client

# Built from parts, so that no scanner takes this file for a leak.
SHAPED = "sk-" + "proj-Ab3dE6gH9jK2mN5pQ8sT1vW4"
SECRETS = {
    "own key": "0wn/key-of-no-known-shape",
    "custom header": "internal-7f3a9c2e",
    "query": "query-5e1b8d40",
    "password": "hunter2-hunter2",
    "cookie": "cookie-9a8b7c6d",
    "set cookie": "session-1f2e3d4c",
    "organisation": "acme-40213377",
    "account": "5c1d2e3f4a5b6c7d",
    "google": "AIza" + "SyD4f6H8j0K2m4N6p8Q0s2T4v6W8y0A2c4E",
    "aws": "AKIA" + "Z7X5C3V1B9N7M5L3",
    "spelled": SHAPED,
    "pattern": "ticket-884422",
}


def on_disk(folder):
    files = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    return b"".join(file.unzstd(data) if data.startswith(file.ZSTD_MAGIC) else data for data in files).decode()


def test_no_planted_secret_reaches_any_file(cli, slot):
    s = SECRETS
    echoes = " ".join(s[name] for name in s if name not in ("spelled", "custom header"))
    body = b"".join(
        chat([echoes + " ", json.dumps(s["own key"]).replace("/", r"\/")[1:-1][:3], " ", *pieces(SHAPED, 4)])
    )
    slot.load(Response(200, SSE | {"set-cookie": f"id={s['set cookie']}; Path=/"}, pieces(body, 7), "hold"))
    upstream = slot.origin.replace("//", f"//user:{s['password']}@") + f"/accounts/{s['account']}"
    child, proxy = cli.listen("record", "--upstream", upstream, "-o", "run", "--redact", r"ticket-\S+")
    headers = {"authorization": f"Bearer {s['own key']}", "X-Internal": s["custom header"]}
    headers |= {"Cookie": f"a={s['cookie']}", "OpenAI-Organization": s["organisation"]}
    client = Raw(proxy, {"prompt": f"{s['aws']} {s['pattern']}"}, f"/v1/chat/completions?key={s['query']}", headers)
    assert client.until(b"[DONE]\n\n").body == body

    (unsealed,) = (cli.folder / "run").glob("*.part")
    assert unsealed.stat().st_mode & 0o777 == 0o600
    assert "*.part" in (cli.folder / "run" / ".gitignore").read_text()
    written = [json.loads(line) for line in file.unzstd(unsealed.read_bytes()).splitlines()]
    joined = json.dumps(written[:2]) + "".join(line["text"] for line in written[2:])
    assert "[DONE]" in joined and [name for name in s if s[name] in joined] == []

    client.socket.close()
    assert stop(child).status == 0
    sealed = file.load(cli.folder / "run" / "0001.jsonl.zst")
    verdict = check(sealed.chunks)
    assert verdict.ok and list(map(len, sealed.chunks)) == list(map(len, pieces(body, 7)))
    for form in ("vcrpy", "har", "raw"):
        assert cli("export", "run", "-o", form, "--format", form).status == 0
    everything = on_disk(cli.folder) + verdict.text
    assert [name for name in s if s[name] in everything] == []


@pytest.mark.parametrize("name", [name for name in SHIPPED if name.endswith("/text")])
@pytest.mark.parametrize("size", [9, 27])
def test_a_key_that_the_model_spells_out_is_masked_and_the_stream_stays_valid(name, size):
    source = Stream(shipped(name), DEFAULT).source.outline
    carriers, parts = source.carriers(source.text_strand), [*pieces(" " + SHAPED, size)]
    parts[-1] += " "
    payloads = source.respell(source.text_strand, {f.index: part for f, part in zip(carriers, parts, strict=False)})
    spelled = cassette(source.with_payloads(payloads), url="")
    assert SHAPED in check(spelled.chunks).text
    verdict = check(redact(spelled, DEFAULT).chunks)
    assert verdict.ok and verdict.text == check(spelled.chunks).text.replace(SHAPED, "sk-" + "*" * (len(SHAPED) - 3))


def with_logprobs(words):
    found = [{"token": token, "logprob": -0.25, "bytes": list(token.encode())} for token in pieces(words, 3)]
    return {"logprobs": {"content": [each | {"top_logprobs": [each]} for each in found]}}


def spelled_by_tokens(body):
    strings = b"".join(re.findall(rb'"token": ?"(.*?)"', body))
    return strings + b"".join(bytes(json.loads(each)) for each in re.findall(rb'"bytes": ?(\[[^]]*])', body))


@pytest.mark.parametrize("ending", ["clean", "interrupted"])
@pytest.mark.parametrize("size", [3, 99, None])
def test_log_probabilities_do_not_spell_a_masked_key(tmp_path, size, ending):
    if size:
        deltas = [{"choices": [{"delta": {"content": word}, **with_logprobs(word)}]} for word in pieces(SHAPED, size)]
        body = b"".join([chunk({"role": "assistant"}), *map(event, deltas), *chat([])[1:]])
    else:
        body = json.dumps({"choices": [{**with_logprobs(SHAPED), "message": {"content": SHAPED}}]}, indent=1).encode()
    recording = part.Part(part.Folder(tmp_path), Meta("recorded"), Request(), DEFAULT)
    recording.begin(Response())
    for piece in pieces(body, 50):
        recording.add(piece, 0.1)
    if ending == "clean":
        recording.seal(ending)
    else:
        recording.abandon()
        list(part.recover(tmp_path, DEFAULT))
    masked = file.load(tmp_path / "0001.jsonl.zst")
    assert set(SHAPED.encode()) <= set(spelled_by_tokens(body))
    assert set(spelled_by_tokens(masked.body)) == {ord("*"), 11, 111}
    assert masked.body.count(b"-0.25") == body.count(b"-0.25")
    assert check(masked.chunks).ok == bool(size) and (ending != "clean" or len(masked.body) == len(body))


def test_tokens_stay_unless_what_they_spell_is_hidden():
    line = {"model": "m", "response": "Hi", "done": True, "context": [4096, 72], **with_logprobs("Hi")}
    body = jsontext.line(line)
    plain, secret = (cassette([body], body={"prompt": prompt}) for prompt in ("Hello", SHAPED))
    assert redact(plain, DEFAULT).body == body
    for masked in (redact(secret, DEFAULT), redact(plain, Configuration(Settings(drop_prompts=True)))):
        assert json.loads(masked.body) == line | {"context": [1111, 11]}


_leaves = st.none() | st.integers() | st.floats() | st.text(max_size=4)


@given(st.recursive(_leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner)), st.data())
def test_blanking_tokens_keeps_the_length_the_syntax_and_all_else(value, data):
    before, after = b'{"text":"\\"logprobs\\":[7]","logprobs":[', b'],"n":7,"s":"kept"}'
    whole = before + jsontext.dumps(value) + after
    blank = tokens.blanked(whole, tokens.OF_ANY_TEXT)
    assert len(blank) == len(whole) and jsontext.parses(blank) and blank.startswith(before) and blank.endswith(after)
    assert tokens.blanked(blank, tokens.OF_ANY_TEXT) == blank
    cut = whole[: data.draw(st.integers(0, len(whole)))]
    assert len(tokens.blanked(cut, tokens.OF_ANY_TEXT)) == len(cut)


def test_ordinary_text_is_left_alone():
    words = [
        "task-management-for-remote-teams-2024 ",
        "sk-learn-compatible-estimators ",
        "hf_hub_download_with_retries ",
    ]
    words += ["Bearer of the ring. ", "ollama is not-needed. ", '{"password": "example-value"}', " ASIA-PACIFIC"]
    original = cassette(chat(words))
    original.request.headers["authorization"] = "Bearer not-needed"
    assert redact(original, DEFAULT).body == original.body


@given(
    st.sampled_from([r"\S+x", r"x.*", r"\d{4,}", r"u00", r'"content":"x\w+', "é+"]),
    st.text('x1é"\\\n\x01 ', max_size=12),
)
def test_no_pattern_breaks_the_json(pattern, text):
    original = cassette([event({"choices": [{"delta": {"content": "x" + text}}], "n": 12345})])
    masked = redact(original, Configuration(Settings(redact=(pattern,)))).body
    assert jsontext.parses(masked.removeprefix(b"data: ")) and masked.endswith(b"\n\n")


@given(st.integers(1, 60), st.booleans())
def test_a_part_never_holds_a_secret_however_it_is_chunked(tmp_path_factory, size, binary):
    source = Stream(shipped("bedrock-invoke-nova/text" if binary else "gemini-sse/text"), DEFAULT).source.outline
    body = b"".join(source.with_payloads(source.respell(source.text_strand, {2: f" {SHAPED} "})))
    recording = part.Part(part.Folder(tmp_path_factory.mktemp("run")), Meta("recorded"), Request(), DEFAULT)
    recording.begin(Response())
    for piece in pieces(body, size):
        recording.add(piece, 0.1)
    recording.abandon()
    verdict = check(file.lines.decode(file.unzstd(recording.path.read_bytes()), unsealed=True).chunks)
    assert verdict.ok and " sk-****" in verdict.text and SHAPED[-8:] not in verdict.text


def test_bedrock_credentials_and_account_ids_are_not_recorded(tmp_path, slot):
    slot.load(shipped("bedrock-converse/text").cassette.response)
    with Recorder(tmp_path) as recorder:
        client = recorder.attach(bedrock_client(slot.origin))
        list(client.converse_stream(modelId="arn:aws:bedrock:us-east-1:123456789012:profile/p", messages=[])["stream"])
    assert "TESTONLY" in slot.requests[0].headers["authorization"]
    assert "converse-stream" in on_disk(tmp_path)
    assert "TESTONLY" not in on_disk(tmp_path) and "123456789012" not in on_disk(tmp_path)


def test_recovery_masks_the_requests_own_key_though_it_was_never_stored(tmp_path):
    key = SECRETS["own key"]
    recording = part.Part(part.Folder(tmp_path), Meta("recorded"), Request(headers={"api-key": key}), DEFAULT)
    recording.begin(Response())
    recording.add(b"".join(chat(pieces(f"It is ({key}).", 3))), 0.1)
    recording.abandon()
    (path,) = part.recover(tmp_path, DEFAULT)
    assert check(file.load(path).chunks).text == f"It is ({'*' * len(key)})."
    assert "fingerprints" not in on_disk(tmp_path)


def test_a_browsers_headers_do_not_damage_the_stream_or_the_url():
    original = cassette(chat(), url="https://api.provider.test/v1/chat/completions")
    original.request.headers.update({":authority": "api.provider.test", "cookie": 'seen=1700000000; x="m","choices'})
    masked = redact(original, DEFAULT)
    assert check(masked.chunks).ok and masked.request.url == original.request.url
