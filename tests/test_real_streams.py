"""Real providers' streams, held against an independent reading of them."""

import csv
import json
import random

import pytest

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.core import jsontext
from streamcorpus.interop.files import Search
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from tests.commands import Cli
from tests.pages import blocks
from tests.scripts.cross_check import contract_agrees, healthy
from tests.streams import CASSETTES, article_reader

_UNKNOWN_TO_THE_READING = {"a2a": "mcp", "openai-transcription": "other-sse"}  # with what it calls them


def _finish_reasons(row):
    """The reading gives the status of an Assistants run, which may be `completed` around an incomplete message."""
    return {row["finish_reason"], "incomplete"} if row["dialect"] == "openai-assistants" else {row["finish_reason"]}


@pytest.fixture(scope="module")
def readings(shared, tmp_path_factory):
    """Each row of the independent reading, with our verdict and our verdict given the documented dialects."""
    cli, corpus = Cli(tmp_path_factory.mktemp("corpus")), shared / "corpus"
    plain = cli("check", corpus, "--json").rows
    for block in blocks("docs/extending.md"):
        if block.name:
            cli.write(block.name, block.text)
    both = plain, cli("check", corpus, "--json").rows
    verdicts = [{(each["source"], each["index"]): each for each in rows} for rows in both]
    with open(corpus / "STREAMS.tsv", encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    return [(row, *(each[str(corpus / row["file"]), int(row["interaction"])] for each in verdicts)) for row in rows]


def test_bodies_texts_and_finish_reasons_match(readings):
    assert len(readings) >= 316
    for row, verdict, _ in readings:
        assert verdict["body_sha256"] == row["body_sha256"], row
        if verdict["dialect"] in _UNKNOWN_TO_THE_READING:
            assert verdict["ok"] and row["dialect"] == _UNKNOWN_TO_THE_READING[verdict["dialect"]], row
            continue
        if row["dialect"] not in [each.name for each in DEFAULT.dialects]:
            assert not verdict["ok"], row
            continue
        assert (verdict["finish_reason"] or "") in _finish_reasons(row), row
        # The reading takes a legacy completion with one empty `delta` for chat, and so finds no text in it.
        if (row["dialect"], verdict["dialect"]) != ("openai-chat", "openai-completions"):
            assert (verdict["dialect"], verdict["sha256"]) == (row["dialect"], row["text_sha256"]), row


def test_broken_streams_are_refused_and_healthy_ones_are_not(readings):
    for row, verdict, _ in readings:
        if row["error"] == "yes":
            assert verdict["why"] == "provider_error", row
        elif row["dialect"] in [each.name for each in DEFAULT.dialects]:
            signals = row["terminal"] == "yes", bool(row["finish_reason"]) or row["dialect"] == "mcp"
            if not all(signals):
                assert verdict["ok"] <= (any(signals) and verdict["profile"] is not None), row
            elif not verdict["ok"]:
                stopped = verdict["finish_class"] in ("length", "filtered", "paused", "refusal")
                assert stopped or verdict["why"] == "tool_arguments_not_json", row


def test_the_documented_dialects_read_their_streams(readings):
    declared = [each for each in readings if each[0]["dialect"] in ("cohere-v1", "openai-assistants", "sourcegraph")]
    assert len({row["dialect"] for row, _, _ in declared}) == 3
    for row, _, verdict in declared:
        assert (verdict["dialect"], verdict["sha256"]) == (row["dialect"], row["text_sha256"])
        assert (verdict["finish_reason"] or "") in _finish_reasons(row)
        assert verdict["ok"] == (row["error"] == "no" and verdict["finish_reason"] != "incomplete"), row


def test_each_reported_case_gets_its_verdict(shared):
    with open(shared / "cases" / "expected.tsv", encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(rows) >= 31
    for row in rows:
        (exchange,) = Search([str(shared / "cases" / row["file"])], DEFAULT).all()
        verdict = check_cassette(exchange.cassette, DEFAULT.dialects)
        calls = [
            [call.name, json.loads(call.arguments) if jsontext.parses(call.arguments) else call.arguments]
            for call in verdict.tool_calls
        ]
        got = {"ok": json.dumps(verdict.ok), "why": verdict.why or "", "action": verdict.action, "text": verdict.text}
        for column, value in (got | {"tool_calls": json.dumps(calls)}).items():
            assert row[column] in ("*", value), (row["file"], column)


def test_import_export_and_import_again_keeps_every_body(cli, shared):
    assert cli("import", shared / "corpus", "-o", "first").status == 0
    assert cli("export", "first", "-o", "yaml", "--format", "vcrpy").status == 0
    assert cli("import", "yaml", "-o", "second").status == 0
    found = [
        Search([str(path)], DEFAULT).all() for path in (shared / "corpus", cli.folder / "first", cli.folder / "second")
    ]
    original, first, second = (sorted(each.cassette.body for each in exchanges) for exchanges in found)
    assert first == second
    assert set(original) - set(first) == {body for body in original if b"Map.apiKey" in body}  # one holds a key


def test_the_labels_and_the_contract_agree_on_a_sample(shared):
    streams = [each for each in healthy(shared / "corpus") if len(each.cassette.body) < 30_000]
    selection = Selection(tuple(set(catalogue.mutators(DEFAULT)) - {"huge-line"}), strict=True)
    variants = list(catalogue.select(random.Random(1).sample(streams, 25), DEFAULT, selection))
    assert len(variants) > 10_000
    assert [variant.id for variant in variants if not contract_agrees(variant)] == []


def test_the_articles_reader_runs_through_configuration_alone(cli, shared):
    cli.write("article.py", article_reader())
    table = 'call = "article:read_stream"\ninput = "requests"\nok = "1.ok"\ntext = "0"\ndialects = ["openai-chat"]'
    cli.write("streamcorpus.toml", f"[validators.article]\n{table}")
    mutators = "cut-at-event cut-json-answer multiline-data unicode-line-separators charset-absent".split()
    cells = cli("matrix", CASSETTES, *(f"--mutator={name}" for name in mutators), "--ending=clean", "--json=-").rows
    grades = {(cell["mutator"], cell["grade"]) for cell in cells}
    assert {grade for mutator, grade in grades if mutator.startswith("cut-")} == {"pass"}
    assert {("multiline-data", "false_alarm"), ("unicode-line-separators", "false_alarm")} <= grades
    # With no charset, requests decodes as Latin-1, and the reader returns garbled text as ok.
    (garbled,) = (cell for cell in cells if cell["source"] == "openai-chat/non-ascii")
    assert garbled["grade"] == "masked" and "Ã" in garbled["evidence"]["got"]
