"""A fault corpus must be enough for someone who has only its files and its README."""

import base64
import json
import re

import pytest

from streamcorpus import load
from streamcorpus.transport import wire
from tests.commands import Cli
from tests.streams import shipped_path

MUTATORS = "control", "abort-transport", "stall-with-heartbeat", "gzip-valid", "http-error", "cut-at-event"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    cli, source = Cli(tmp_path_factory.mktemp("corpus")), shipped_path("openai-chat/tool-call")
    for name, option in {"raw": "--format=raw", "plain": "--plain"}.items():
        assert cli("mutate", source, "-o", name, option, *(f"--mutator={each}" for each in MUTATORS)).status == 0
    return cli.folder


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def as_the_readme_says(entry, body):
    """What follows the response head."""
    if entry["ending"] in ("close", "short"):
        return body
    sent, sizes = b"", [size for size in entry["chunks"] if size]
    for number, size in enumerate(sizes, 1):
        owed = entry["owed"] * (number == len(sizes))
        sent, body = sent + b"%x\r\n%s" % (size + owed, body[:size]) + b"\r\n" * (not owed), body[size:]
    return sent + b"0\r\n\r\n" * (entry["ending"] == "clean")


def test_the_manifest_and_a_raw_file_give_the_bytes_that_we_send(folder):
    raw, plain = (lines(folder / name / "manifest.jsonl") for name in ("raw", "plain"))
    for entry, twin in zip(raw, plain, strict=True):
        ours = wire.encode(load(folder / "plain" / twin["file"]).response)
        assert as_the_readme_says(entry, (folder / "raw" / entry["file"]).read_bytes()) == ours.data[ours.ends[0] :]
        assert base64.b64decode(entry["pulse"]) == ours.response.pulse
        assert not {"content-length", "transfer-encoding"} & set(entry["headers"])
    assert any(entry["owed"] for entry in raw) and any(entry["pulse"] for entry in raw)


def test_a_plain_cassette_needs_only_json_and_the_manifest_has_its_tool_calls(folder):
    control = lines(folder / "plain" / "manifest.jsonl")[0]
    texts = [line["text"] for line in lines(folder / "plain" / control["file"])[2:-1]]
    assert [len(text.encode()) for text in texts] == control["chunks"]
    choices = [choice for data in re.findall(r"data: (\{.*)", "".join(texts)) for choice in json.loads(data)["choices"]]
    pieces = [call["function"] for choice in choices for call in choice["delta"].get("tool_calls", ())]
    assert control["tool_calls"] == [{"name": pieces[0]["name"], "arguments": "".join(p["arguments"] for p in pieces)}]


def test_the_readme_explains_the_fields(folder):
    readme, entry = (folder / "raw" / "README.md").read_text(), lines(folder / "raw" / "manifest.jsonl")[0]
    assert [field for field in entry if f"`{field}`" not in readme] == ["id", "source"]


def test_plain_is_only_for_cassettes(cli):
    assert "--plain is for cassettes" in cli("mutate", "-o", "out", "--plain", "--format=raw").error
