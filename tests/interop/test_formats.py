"""httpmock, WireMock, Azure's test proxy, and one payload per line."""

import json
from base64 import b64encode
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus import StreamcorpusError, check, load
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.dialects.conversation import Draft
from streamcorpus.interop.files import Search, parse
from tests.streams import QUESTION, SSE, chat

BODY = b"".join(chat())
PATH = "/v1/chat/completions"
HTTPMOCK = {
    "when": {
        "method": "POST",
        "path": PATH,
        "query_param": [{"name": "v", "value": "1"}],
        "body": json.dumps(QUESTION),
    },
    "then": {"status": 200, "header": [{"name": "content-type", "value": "text/event-stream"}], "body": BODY.decode()},
}
WIREMOCK = {
    "request": {
        "method": "POST",
        "urlPath": PATH,
        "queryParameters": {"v": {"equalTo": "1"}},
        "bodyPatterns": [{"equalToJson": QUESTION}],
    },
    "response": {"headers": SSE, "body": BODY.decode()},
}
AZURE = {
    "RequestUri": f"{PATH}?v=1",
    "RequestMethod": "POST",
    "RequestHeaders": {"Content-Type": "application/json"},
    "RequestBody": QUESTION,
    "StatusCode": 200,
    "ResponseHeaders": {"Content-Type": "text/event-stream"},
    "ResponseBody": [each.decode() for each in chat()],
}
CODED = b64encode(BODY).decode()
FILES = {
    "httpmock.yaml": yaml.dump_all([HTTPMOCK, HTTPMOCK | {"then": {"body_base64": CODED}}], sort_keys=False),
    "wiremock.json": json.dumps({"mappings": [WIREMOCK, WIREMOCK | {"response": {"base64Body": CODED}}]}),
    "azure.json": json.dumps({"Entries": [AZURE, AZURE | {"ResponseHeaders": {}, "ResponseBody": CODED}]}),
}


@pytest.mark.parametrize("name", FILES)
def test_each_exchange_keeps_its_request_and_its_body(name):
    found = parse(FILES[name].encode(), DEFAULT.dialects, name)
    assert [(each.request.url, json.loads(each.request.body), each.status, each.body) for each in found] == [
        (f"{PATH}?v=1", QUESTION, 200, BODY)
    ] * 2


def mapped(folder, name):
    for each in ("mappings/chat", "__files"):
        (folder / each).mkdir(parents=True)
    (folder / "__files/body.txt").write_bytes(BODY)
    (folder / "mappings/chat/a.json").write_text(json.dumps(WIREMOCK | {"response": {"bodyFileName": name}}))
    return Search([str(folder)], DEFAULT)


def test_a_wiremock_body_is_read_once_through_its_mapping(tmp_path):
    assert [(each.name, each.cassette.body) for each in mapped(tmp_path, "body.txt").all()] == [
        ("mappings/chat/a", BODY)
    ]


@pytest.mark.parametrize(("name", "cause"), [("gone.txt", "is not in"), ("../mappings/chat/a.json", "is outside")])
def test_a_wiremock_body_must_be_in_its_folder(tmp_path, name, cause):
    with pytest.raises(StreamcorpusError, match=cause):
        mapped(tmp_path, name).all()


def payloads(dialect):
    events = [each for each in dialect.write(Draft(text=["Hi", " you"])) if each[1] != b"[DONE]"]
    return [b'{"%s":%s}' % (name.encode(), data) if "converse" in dialect.name else data for name, data in events]


@pytest.mark.parametrize(
    "name", ["openai-chat", "openai-responses", "anthropic", "cohere-v2", "ollama", "bedrock-converse"]
)
def test_payload_lines_become_the_stream_that_they_came_from(name):
    dialect = DEFAULT.dialects.named(name)
    (whole,) = parse(b"\n".join(payloads(dialect)), DEFAULT.dialects, "a.chunks.txt")
    assert (whole.body, whole.meta.rebuilt) == (b"".join(dialect.stream_of(Draft(text=["Hi", " you"]))), True)
    (cut,) = parse(b"\n".join(payloads(dialect)[:2]), DEFAULT.dialects, "a.chunks.txt")
    assert check(cut.body).why == "no_sentinel"


def test_each_turn_is_a_cassette_that_stays_marked_as_rebuilt(cli):
    cli.write("a.chunks.txt", b"\n".join(payloads(DEFAULT.dialects.named("anthropic")) * 2).decode())
    assert cli("import", "a.chunks.txt", "-o", "out").status == 0
    found = [load(path) for path in (cli.folder / "out/a").iterdir()]
    assert [(each.meta.rebuilt, check(each.body).ok) for each in found] == [(True, True)] * 2


@given(st.sampled_from([HTTPMOCK, WIREMOCK, AZURE]), st.data())
def test_a_wrong_value_is_read_or_refused(entry, data):
    entry = inner = json.loads(json.dumps(entry))
    key = data.draw(st.sampled_from(list(inner)))
    while isinstance(inner[key], dict) and data.draw(st.booleans()):
        inner, key = inner[key], data.draw(st.sampled_from(list(inner[key])))
    inner[key] = data.draw(st.sampled_from([None, 1, "x", [1], [{}], {"a": [None]}]))
    text = json.dumps({"Entries": [entry]} if "RequestUri" in entry else entry)
    for name, content in (("a.json", text), ("a.yaml", yaml.dump(entry, sort_keys=False)), ("a.chunks.txt", text)):
        with suppress(StreamcorpusError):
            parse(content.encode(), DEFAULT.dialects, name)


def test_real_recordings_are_read(shared):
    rows = (shared / "formats/MANIFEST.tsv").read_text().splitlines()[1:]
    found = Search([str(shared / "formats")], DEFAULT).all()
    assert len({each.path for each in found}) == sum("__files" not in row for row in rows)
    assert all(check(each.cassette.body).dialect for each in found)
