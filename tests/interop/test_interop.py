import base64
import gzip
import json

import brotli
import pytest
import requests
import vcr
import yaml

import streamcorpus
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core.model import Response
from streamcorpus.interop import export, files
from tests.streams import CASSETTES, QUESTION, cassette, chat, save, shipped

BODY = b"".join(chat(["Grüße"]))
TEXT, URL, ZIPPED = BODY.decode(), "https://provider.test/v1/chat/completions", gzip.compress(BODY)
ASKED = {"method": "POST", "uri": URL, "headers": {"Authorization": ["Bearer planted-0123456789"]}, "body": "{}"}
GZIP = {"Content-Encoding": ["gzip"]}


def as_json(document):
    return json.dumps(document, indent=2).encode()


def as_yaml(document):
    return yaml.safe_dump(document).encode()


def vcr_style(key="interactions", **response):
    return {key: [{"request": ASKED, "response": {"headers": {}, "status": {"code": 200}, **response}}]}


def har(**content):
    request = {"method": "POST", "url": URL, "headers": [{"name": "Cookie", "value": "a=planted-0123456789"}]}
    return {"log": {"entries": [{"request": request, "response": {"status": 200, "headers": [], "content": content}}]}}


def b64(data):
    return base64.b64encode(data).decode()


FORMATS = {
    "vcrpy.yaml": as_yaml(vcr_style(body={"string": TEXT})),
    "vcrpy.json": as_json(vcr_style(body={"string": TEXT})),
    "zipped.yaml": as_yaml(vcr_style(body={"string": ZIPPED}, headers=GZIP)),
    "brotli.yaml": as_yaml(vcr_style(body={"string": brotli.compress(BODY)}, headers={"content-encoding": "br"})),
    "decoded-already.yaml": as_yaml(vcr_style(body={"string": TEXT}, headers=GZIP)),
    "httpx.yaml": as_yaml(vcr_style(content=TEXT, status_code=200)),
    "ruby.yml": as_yaml(vcr_style("http_interactions", body={"string": BODY})).replace(b"!!binary", b"!binary"),
    "r.yml": as_yaml(vcr_style("http_interactions", body={"base64_string": b64(BODY)}, status=200)),
    "go.yaml": as_yaml(vcr_style(body=TEXT, code=200, status="200 OK")),
    "langchain.yaml.gz": gzip.compress(as_yaml({"requests": [ASKED], "responses": [{"status": 200, "body": BODY}]})),
    "browser.har": as_json(har(text=TEXT)),
    "polly.har.yaml": as_yaml(har(encoding="base64", text=json.dumps([b64(BODY[:9]), b64(BODY[9:])]))),
    "nock.json": as_json([{"scope": "https://a.test", "path": "/", "response": [ZIPPED.hex()], "rawHeaders": GZIP}]),
    "snapshots.json": as_json([{"request": ASKED, "response": {"status_code": 200, "body": TEXT}}]),
    "response.json": as_json({"status": 200, "headers": {}, "body": TEXT}),
    "curl.txt": BODY,
    "curl-i": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200 \r\nSet-Cookie: a=planted-0123456789\r\n\r\n" + BODY,
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_body(name):
    (found,) = files.parse(FORMATS[name], DEFAULT.dialects, name)
    assert (found.body, found.status, found.ending, found.response.times) == (BODY, 200, "unknown", None)


@pytest.mark.parametrize("name", [name for name in FORMATS if not name.endswith(".gz")])
def test_a_file_saved_on_windows_gives_the_same_verdict(name):
    saved = b"\xef\xbb\xbf\r\n" + FORMATS[name].replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + b"\r\n"
    verdict = streamcorpus.check(files.parse(saved, DEFAULT.dialects, name.upper())[0].chunks)
    assert (verdict.ok, verdict.text) == (True, "Grüße")


def test_a_folder_is_imported_redacted_past_foreign_and_bad_files(cli):
    folder = cli.folder / "enregistrés à part"
    folder.mkdir()
    others = {"notes.md": b"interactions: [many", "config.yaml": b"data: 1", "bad.yaml": b"interactions:\n- request: 1"}
    for name, data in (FORMATS | others).items():
        (folder / name).write_bytes(data)
    done = cli("import", folder, "-o", "out")
    assert "bad.yaml: exchange 0 is malformed" in done.error
    assert "skipped 2 files" in done.err
    imported = [streamcorpus.load(path) for path in (cli.folder / "out").iterdir()]
    assert [each.body for each in imported] == [BODY] * len(FORMATS)
    assert "planted" not in repr(imported)


def test_nothing_is_overwritten_unasked(cli):
    (cli.folder / "a.sse").write_bytes(BODY)
    assert cli("import", "a.sse", "-o", "out").status == cli("import", "a.sse", "-o", "out").status == 0
    (cli.folder / "a.sse").write_bytes(BODY[:-5])
    assert "--force" in cli("import", "a.sse", "-o", "out").error
    assert streamcorpus.load(cli.folder / "out" / "a.jsonl.zst").body == BODY
    assert cli("import", "a.sse", "-o", "out", "--force").status == 0


def test_yaml_tags_never_run_code(tmp_path):
    marker = tmp_path / "ran"
    tagged = FORMATS["vcrpy.yaml"] + f"x: !!python/object/apply:os.mkdir ['{marker}']".encode()
    assert files.parse(tagged, DEFAULT.dialects, "a.yaml")[0].body == BODY
    assert not marker.exists()


@pytest.mark.parametrize("name", ["../../x", "/etc/x", "a/../../x", "..", "C:\\x", "a\0b", "", "é" * 400])
def test_a_name_never_leads_outside_the_folder(tmp_path, name):
    path = export.output_path(tmp_path, name, ".sse")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")
    assert tmp_path in path.resolve().parents


@pytest.mark.parametrize("form", ["vcrpy", "har", "raw"])
def test_every_shipped_body_survives_an_export(cli, form):
    assert cli("export", "-o", "out", "--format", form).status == 0
    digests = [sorted(row["body_sha256"] for row in cli("show", path, "--json").rows) for path in (CASSETTES, "out")]
    assert digests[0] == digests[1]


def test_vcrpy_replays_an_export_and_other_endings_are_refused_by_name(cli, closed_port):
    url = f"http://127.0.0.1:{closed_port}/v1/chat/completions"
    for number, ending in enumerate(["clean", "rst", "close"], 1):
        save(cli.folder / "run" / f"{number:04d}.jsonl.zst", cassette(chat([ending]), ending, url=url))
    assert (
        "0002.jsonl.zst: vcrpy cannot represent the ending 'rst'"
        in cli("export", "run", "-o", ".", "--format=vcrpy").error
    )
    with vcr.use_cassette(str(cli.folder / "run.yaml"), record_mode="none"):
        texts = [streamcorpus.check(requests.post(url, json=QUESTION).content).text for _ in range(2)]
    assert texts == ["clean", "close"]


def test_the_persister_keeps_a_vcrpy_suite_in_our_format(tmp_path, slot):
    recorder = vcr.VCR()
    recorder.register_persister(streamcorpus.Persister)
    binary = shipped("bedrock-converse/text").cassette
    for turn, (mode, live) in enumerate([("once", binary.response), ("none", Response(500))]):
        slot.load(live)
        with recorder.use_cassette(str(tmp_path / "test.yaml"), record_mode=mode):
            response = requests.post(
                f"{slot.origin}/projects/acme/x?key=planted-{turn}", headers={"api-key": "planted"}
            )
        assert (response.content, len(slot.requests)) == (binary.body, 1 - turn)
    (path,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert path.name == "0001.jsonl.zst" and "planted" not in repr(streamcorpus.load(path))
