import json
import shutil
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import streamcorpus
from streamcorpus import StreamcorpusError
from streamcorpus.cassette import file
from streamcorpus.core.model import WIRE_ENDINGS
from streamcorpus.matrix import baseline_file as baseline
from tests.streams import cassette, chat, save

FROZEN = Path(__file__).parents[1] / "format-1"
SMALL = cassette([b"data: \xc3", b"\xa9\r\n\r\n", "data: \u2028\n\n".encode()], "rst", times=[0.25, 0.5, 1.0])


@given(st.lists(st.binary() | st.text().map(str.encode), max_size=6), st.sampled_from(WIRE_ENDINGS), st.booleans())
def test_any_chunks_come_back_exactly(chunks, ending, plain):
    original = cassette(chunks, ending, times=[number / 8 for number in range(len(chunks))] or None)
    assert file.parse(file.pack(original, plain)) == original


def test_a_plain_cassette_is_json_lines_to_any_line_reader():
    lines = [json.loads(line) for line in file.pack(SMALL, plain=True).decode().splitlines()]
    assert (len(lines), lines[0]["version"], lines[-1]["ending"]) == (6, 1, "rst")


@pytest.mark.parametrize("plain", [False, True])
def test_every_prefix_and_flipped_byte_loads_right_or_is_refused(plain):
    data = file.pack(SMALL, plain)
    flipped = (
        data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :] for at in range(len(data)) for bit in (1, 4, 32, 255)
    )
    refused = 0
    for damaged in (*flipped, *(data[:length] for length in range(len(data)))):
        try:
            assert file.parse(damaged) == SMALL
        except StreamcorpusError:
            refused += 1
    assert refused > 4.8 * len(data)


def test_a_plain_cassette_survives_a_windows_checkout_and_zstd_by_pipe():
    plain = file.pack(SMALL, plain=True)
    assert file.parse(b"\xef\xbb\xbf\r\n" + plain.replace(b"\n", b"\r\n\r\n")) == SMALL
    assert file.parse(zstandard.ZstdCompressor(write_content_size=False).compress(plain)) == SMALL


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(StreamcorpusError, match="version 2"):
        file.parse(file.pack(SMALL, plain=True).replace(b'"version":1', b'"version":2'))


@pytest.mark.parametrize("name", ["recorded.jsonl.zst", "recorded.jsonl"])
def test_format_1_still_opens(name):
    frozen = streamcorpus.load(FROZEN / name)
    verdict = streamcorpus.check(frozen.chunks)
    assert (verdict.ok, verdict.text) == (True, "Grüße aus Köln – 你好, señor!")
    assert (frozen.meta.provenance, frozen.meta.tags, frozen.ending) == ("recorded", ("llama.cpp",), "clean")
    assert len(frozen.response.times) == len(frozen.chunks) > 20
    assert json.loads(frozen.request.body)["messages"][0]["content"] == "Greet me."


def test_a_variant_and_a_baseline_of_format_1_still_open():
    label = streamcorpus.load(FROZEN / "variant.jsonl.zst").meta.label
    assert (label.mutator, label.expectation.expect, label.expectation.capped) == ("length-stop", "reject", True)
    known = baseline.read(FROZEN / "baseline.txt")
    grades = known["trusts-eof", "openai-chat", "cut-at-event"]
    assert {place.ending: failing for place, failing in grades.items()} == {
        **dict.fromkeys(("clean", "close"), frozenset({"missed"})),
        **dict.fromkeys(("fin", "short", "rst"), frozenset()),
    }


def test_show(cli):
    path = save(cli.folder / "run" / "a.jsonl.zst", cassette([*chat(), b"\x1b[31m"], "fin"))
    (row,) = cli("show", path, "--json").rows
    assert (row["status"], row["ending"], row["chunks"], row["bytes"]) == (200, "fin", 8, len(b"".join(chat())) + 5)
    assert cli("show", path, "--body").out.encode() == streamcorpus.load(path).body
    timeline = cli("show", path).out
    assert "ending: fin" in timeline and "\\x1b[31m" in timeline and "\x1b" not in timeline
    shutil.copy(path, path.with_name("b.jsonl.zst"))
    assert [line.split()[0] for line in cli("show", "run").out.splitlines()] == ["name", "a", "b"]
    assert "2 exchanges match" in cli("show", "run", "--body").error
