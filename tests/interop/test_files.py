"""Files that stand where a recording should, and captures that hold more than a body."""

import json
import shutil
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus import StreamcorpusError, check, load
from streamcorpus.cassette import file
from streamcorpus.core.model import Response
from streamcorpus.interop import curl
from streamcorpus.transport import wire
from tests.streams import SSE, cassette, chat, pieces

BODY = b"".join(chat())
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 1234\n"


def har(*contents):
    asked = {"method": "POST", "url": "https://a.test/v1/chat/completions"}
    entries = [{"request": asked, "response": {"status": 200, "content": each}} for each in contents]
    return json.dumps({"log": {"entries": entries}}).encode()


STAND_INS = {
    "a.sse": (POINTER, "git-LFS pointer"),
    "b.yaml": (POINTER, "git-LFS pointer"),
    "c.jsonl.zst": (POINTER, "git-LFS pointer"),
    "d.txt": (BODY.decode().encode("utf-16"), "UTF-16"),
    "e.sse": (BODY.decode().encode("utf-16-be"), "UTF-16"),
    "f.har": (har({"text": BODY.decode()}).decode().encode("utf-16"), "UTF-16"),
    "g.har": (har({"size": 0, "mimeType": "text/event-stream"}), "has no body"),
    "h.har": (har({"size": 99, "text": "", "mimeType": "text/event-stream"}, {"text": BODY.decode()}), "has no body"),
}


@pytest.mark.parametrize("name", STAND_INS)
def test_a_stand_in_is_named_and_not_blamed_on_the_provider(cli, name):
    data, complaint = STAND_INS[name]
    (cli.folder / "whole.sse").write_bytes(BODY)
    (cli.folder / name).write_bytes(data)
    for path in (name, "."):
        done = cli("check", path)
        assert name in done.error and complaint in done.error and "NOT OK" not in done.out


def test_what_was_never_a_recording_is_still_skipped(cli):
    for name, data in {"a.sse": BODY, "logo.png": POINTER, "notes.txt": "Dear diary".encode("utf-16")}.items():
        (cli.folder / name).write_bytes(data)
    (cli.folder / "page.har").write_bytes(har({"size": 99, "mimeType": "image/png"}, {"text": BODY.decode()}))
    assert cli("check", ".").status == 0


def test_linked_folders_are_followed_without_looping(cli):
    cli.write("elsewhere/cut.sse", BODY[:300].decode())
    (cli.folder / "here").mkdir()
    (cli.folder / "here/link").symlink_to("../elsewhere")
    (cli.folder / "elsewhere/back").symlink_to("../here")
    assert [(row["source"], row["ok"]) for row in cli("check", "here", "--json").rows] == [("here/link/cut.sse", False)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("order", [sorted, lambda items: sorted(items, reverse=True)])
def test_a_cassette_whose_keys_were_sorted_still_opens(tmp_path, indent, order):
    original = cassette(chat(), headers={"x-request-id": "1", **SSE, "request-id": "2"})
    lines = file.pack(original, plain=True).splitlines()
    records = [json.loads(line, object_pairs_hook=lambda pairs: dict(order(pairs))) for line in lines]
    text = "".join(json.dumps(record, indent=indent) + "\n" for record in records)
    (tmp_path / "a.jsonl").write_text(text)
    assert load(tmp_path / "a.jsonl") == original
    with pytest.raises(StreamcorpusError, match="digest"):
        file.parse(text.replace("Hello", "Jello").encode())


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("options", ["-svN", "-sv", "-vN", "-sSvN --trace-time"])
@pytest.mark.parametrize("ending", ["clean", "fin"])
def test_the_output_of_curl_v_is_read_as_an_exchange(cli, server, options, ending):
    chunks = pieces(b"".join(chat(["* a list\n"] * 30)).rstrip(), 900)
    times = [number / 20 for number in range(len(chunks))]
    answer = wire.encode(Response(200, SSE | {"set-cookie": "s=planted-0123"}, chunks, ending, times))
    origin = server.listen(lambda connection, _: connection.send(answer, speed=1))
    command = f"curl {options} {origin}/v1/chat/completions -H 'api-key: planted-4567' -d x > v.txt 2>&1"
    subprocess.run(command, shell=True, cwd=cli.folder)
    assert cli("import", "v.txt", "-o", "out").status == 0
    imported = load(cli.folder / "out" / "v.jsonl.zst")
    assert imported.body.rstrip() == b"".join(chunks) and "planted" not in repr(imported)
    assert (imported.request.url, imported.ending) == (
        f"{origin}/v1/chat/completions",
        ending.replace("clean", "unknown"),
    )
    assert check(imported.chunks).ok


LINES = [
    b"* Trying",
    b"> POST /x HTTP/1.1\r",
    b"> Host: a\r",
    b"> \r",
    b"< HTTP/2 200 \r",
    b"< a: b",
    b"< ",
    b"{ [5 bytes data]",
    b"x",
]


@given(st.lists(st.sampled_from(LINES) | st.binary(max_size=4), max_size=14))
def test_no_transcript_makes_its_reader_raise_anything_else(lines):
    data = b"\n".join([*LINES[:3], *lines, b""])
    with suppress(StreamcorpusError):
        assert curl.is_transcript(data) and curl.exchange(data).request.method == "POST"
