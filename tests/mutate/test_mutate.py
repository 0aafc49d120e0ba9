import hashlib
import json
import re
import tracemalloc
from collections import Counter, defaultdict

import pytest

from streamcorpus import check
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.contract import conditions
from streamcorpus.core.model import Exchange
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.stream import Stream
from streamcorpus.redaction.redactor import redacted
from tests.scripts.cross_check import contract_agrees, unread_by_sdks
from tests.streams import CASSETTES, DONE, ROOT, SHIPPED, cassette, chat, chunk, save, shipped, shipped_path, stretched

MUTABLE = [name for name in SHIPPED if not name.startswith("mcp") and "long" not in name]
LIGHT = tuple(name for name in catalogue.selected(Selection(), DEFAULT) if name != "huge-line")


def exchange(chunks, **more):
    return redacted(Exchange("", 0, "s", cassette(chunks, **more)), DEFAULT)


def variants(source, **selection):
    return list(catalogue.select([source], DEFAULT, Selection(**selection)))


def test_every_mutator_of_the_shared_list_is_here(shared):
    listed = re.findall(r"^### ([a-z][a-z0-9-]+)$", (shared / "faults.md").read_text(encoding="utf-8"), re.M)
    assert len(listed) == 59 and set(listed) <= set(catalogue.mutators(DEFAULT))


@pytest.mark.parametrize("name", MUTABLE)
def test_the_labels_are_sound(name):
    """Ids are unique, the contract agrees, and no client is asked for two things with the same bytes."""
    strict = variants(shipped(name), strict=True)
    assert len({each.id for each in strict}) == len(strict)
    assert [each.id for each in strict if not contract_agrees(each)] == []
    for labelled in (strict, variants(shipped(name), mutators=LIGHT)):
        demands = defaultdict(list)
        for each in labelled:
            demands[hashlib.sha256(each.response().body).digest(), each.ending].append(each.expectation)
        for same in demands.values():
            if accepted := next((each for each in same if each.expect == "accept"), None):
                assert {(each.expect in ("accept", "either"), each.text) for each in same} == {(True, accepted.text)}


@pytest.mark.parametrize(
    "name", ["anthropic/tool-call", "gemini-sse/text", "gemini-array/text", "bedrock-converse/text"]
)
def test_the_contract_agrees_at_every_site_of_every_mutator(name):
    every = variants(shipped(name), mutators=tuple(set(LIGHT) - {"rechunk"}), exhaustive=True, strict=True)
    assert len({each.id for each in every}) == len(every) > 2 * len(shipped(name).cassette.body)
    assert [each.id for each in every if not contract_agrees(each)] == []
    assert {each.id for each in variants(shipped(name), mutators=("cut-at-byte", "corrupt-json"))} <= {
        e.id for e in every
    }


def test_the_zones_of_a_cut():
    chunks = chat()
    body = b"".join(chunks)
    finish, sentinel = len(body) - len(DONE) - 2, len(body) - 2
    for strict, lost_sentinel in {False: "either", True: "reject"}.items():
        cuts = variants(exchange(chunks), mutators=("cut-at-byte",), endings=("clean",), exhaustive=True, strict=strict)
        expected = ["reject"] * finish + [lost_sentinel] * (sentinel - finish) + ["either"] * 2
        assert [each.expect for each in sorted(cuts, key=lambda each: each.damage.offset)] == expected
        assert all(each.response().body == body[: each.damage.offset] for each in cuts)


def test_a_broken_ending_after_the_terminal_event_is_either():
    endings = {each.ending: each.expect for each in variants(exchange(chat()), mutators=("line-endings",))}
    assert endings == {"clean": "accept", "close": "accept", "fin": "either", "short": "either", "rst": "either"}


def test_a_cut_after_an_early_finish_reason_is_not_scored_unless_strict():
    source = exchange([chunk({"content": "a"}, "stop"), chunk({"content": "b"}), DONE])
    for strict, expect in {False: "undetectable", True: "reject"}.items():
        cuts = variants(source, mutators=("cut-at-event",), endings=("clean",), strict=strict)
        assert [each.expect for each in cuts if each.damage.offset == len(source.cassette.chunks[0])] == [expect]


@pytest.mark.parametrize(
    ("chunks", "expect"),
    [
        (chat(finish="length"), "reject"),
        (chat()[:3], "reject"),
        (chat(finish="content_filter"), "either"),
        (chat()[:-1], "either"),
    ],
)
def test_nothing_is_derived_from_an_unhealthy_source(chunks, expect):
    assert [(each.mutator, each.expect) for each in variants(exchange(chunks))] == [("as-recorded", expect)]


def test_a_profile_is_declared_and_never_inferred():
    found = variants(exchange(chat()[:-1], url="https://api.perplexity.ai/chat/completions"), mutators=LIGHT)
    assert found[0].mutator == "control" and found[0].stream.profile == "no-sentinel"
    assert all(map(contract_agrees, found))


# Without the first two, a stream is still refused, for a less exact reason. test_contract.py pins that reason.
# A reply that did not stream may be accepted with its text, so test_verdicts.py pins that condition.
NO_REJECT_NEEDS = conditions.http_status, conditions.known_dialect, conditions.streamed


@pytest.mark.parametrize("condition", [each for each in conditions.CONDITIONS if each not in NO_REJECT_NEEDS])
def test_removing_any_condition_gives_a_finding(monkeypatch, condition):
    monkeypatch.setattr(
        "streamcorpus.contract.checker.CONDITIONS", [c for c in conditions.CONDITIONS if c is not condition]
    )
    names = "openai-chat/tool-call", "openai-chat/json", "anthropic/tool-call", "cohere-v2/text"
    every = catalogue.select([shipped(name) for name in names], DEFAULT, Selection(LIGHT, ("clean",), strict=True))
    assert any(each.expect == "reject" and not contract_agrees(each) for each in every)


def test_each_accept_variant_is_read_by_an_sdk_or_named_in_the_docs():
    unread, total = unread_by_sdks()
    page = (ROOT / "docs" / "grading.md").read_text(encoding="utf-8")
    named = dict(re.findall(r"^\| ([a-z0-9-]+) \| (.*) \|$", page.partition("## Legal variants")[2], re.M))
    assert total > 1000
    assert [(name, each) for name in unread for each in unread[name] if each not in named.get(name, "")] == []


@pytest.mark.parametrize("name", ["openai-chat/text", "openai-responses/text", "bedrock-converse/text"])
def test_the_sample_does_not_grow_with_the_stream(name):
    short, long = (variants(exchange(stretched(name, times), url="")) for times in (2, 20))
    assert Counter(each.mutator for each in short) == Counter(each.mutator for each in long)


def test_listing_every_cut_of_2_mb_takes_constant_memory():
    source = Stream(exchange(chat(["x" * 2000] * 1000)), DEFAULT, exhaustive=True)
    cuts = catalogue.variants(source, "cut-at-byte", ("clean",))
    next(cuts)
    tracemalloc.start()
    listed = sum(1 for _ in zip(range(50_000), cuts, strict=False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert source.whole.damage.offset > 2_000_000 and listed == 50_000 and peak < 100_000


def test_added_events_follow_the_source():
    crlf = exchange([each.replace(b"\n", b"\r\n") for each in chat()])
    capped = variants(crlf, mutators=("length-stop",))[0].response()
    assert capped.chunks[:2] == crlf.cassette.chunks[:2] and capped.body.count(b"\n") == capped.body.count(b"\r\n")
    assert json.loads(capped.chunks[-2][6:])["id"] == json.loads(capped.chunks[0][6:])["id"]
    for variant in variants(
        shipped("openai-responses/tool-call"), mutators=("length-stop", "heartbeat-event", "failed-terminal")
    ):
        numbers = list(map(int, re.findall(rb'"sequence_number":(\d+)', variant.response().body)))
        assert numbers == list(range(len(numbers)))


@pytest.mark.parametrize("name", MUTABLE)
def test_caps_and_forged_endings_are_valid_streams(name):
    for variant in variants(shipped(name), mutators=("length-stop", "forged-ending"), endings=("clean",)):
        verdict = check(variant.response().chunks, allow_finish=["stop", "tool_call", "length"])
        is_in_a_call = variant.mutator == "length-stop" and "ends in the middle" in str(verdict.detail)
        assert verdict.why in (None, "tool_arguments_not_json") or (is_in_a_call and verdict.tool_calls), variant.id
        assert (verdict.finish_class == "length") == (variant.mutator == "length-stop")


@pytest.mark.parametrize("form", ["cassette", "raw", "vcrpy"])
def test_the_corpus_is_complete_and_the_same_every_time(cli, form):
    selection = [f"--mutator={name}" for name in ("cut-at-event", "gzip-valid", "http-error", "split-utf8")]
    runs = [cli("mutate", shipped_path("ollama/text"), "-o", name, "--format", form, *selection) for name in "ab"]
    first, second = (
        {p.relative_to(cli.folder / n): p.read_bytes() for p in (cli.folder / n).rglob("*.*")} for n in "ab"
    )
    assert first == second and "no site in any source: split-utf8" in runs[0].err
    manifest = [json.loads(line) for line in (cli.folder / "a" / "manifest.jsonl").read_text().splitlines()]
    assert {str(path) for path in first} == {"README.md", "manifest.jsonl", *(entry["file"] for entry in manifest)}
    assert ({entry["ending"] for entry in manifest} == {"clean", "close"}) == (form == "vcrpy")
    text = check(shipped("ollama/text").cassette.body).text
    assert {entry["sha256"] for entry in manifest} == {hashlib.sha256(text.encode()).hexdigest()}
    verdicts = {row["source"]: row["ok"] for row in cli("check", "a", "--json").rows}
    assert all(verdicts[f"a/{entry['file']}"] == (entry["expect"] != "reject") for entry in manifest)


def test_a_written_variant_keeps_its_expectation(cli):
    selection = "--mutator", "cut-at-event", "--mutator", "cut-json-answer", "--mutator", "control"
    source = shipped_path("openai-chat/json")
    cli("mutate", source, "-o", "faults", *selection)
    runs = [
        cli("matrix", path, "-v", "contract", "-v", "trusts-eof", *selection, "--json=-") for path in (source, "faults")
    ]
    direct, written = (sorted((c["validator"], c["id"], c["expect"], c["grade"]) for c in run.rows) for run in runs)
    assert direct == written and {cell[3] for cell in direct} == {"pass", "missed", "unscored"}


def test_a_users_readme_is_not_overwritten(cli):
    cli.write("README.md", "mine")
    assert "README.md: already exists" in cli("mutate", CASSETTES, "-o", ".").error


def test_plugins_load_through_entry_points(cli):
    cli.write("extra-1.dist-info/METADATA", "Name: extra\nVersion: 1")
    points = "[streamcorpus.mutators]\nempty = extra:empty\n[streamcorpus.dialects]\nwords = extra:Words"
    cli.write("extra-1.dist-info/entry_points.txt", points)
    cli.write(
        "extra.py",
        """
        import streamcorpus

        class Words(streamcorpus.Dialect):
            name, has_finish = "words", False
            recognises = classmethod(lambda cls, name, payload: "word" in payload)

            def take(self, name, payload):
                self.choices[0].add("text", payload["word"])
                self.terminal = payload["word"] == "."

        @streamcorpus.mutator("empty")
        def empty(source):
            yield streamcorpus.Damage("all", source.expect.reject("it is empty"), list)
        """,
    )
    save(cli.folder / "a.jsonl.zst", cassette([b'data: {"word":"Hi"}\n\n', b'data: {"word":"."}\n\n'], url=""))
    done = cli("matrix", "a.jsonl.zst", "-v", "contract", "--json=-", env={"PYTHONPATH": str(cli.folder)})
    assert done.status == 0
    assert {("words", "empty", "pass"), ("words", "cut-at-byte", "pass")} <= {
        (c["dialect"], c["mutator"], c["grade"]) for c in done.rows
    }


def test_a_broken_character_is_not_held_against_a_client_at_any_byte():
    selection = Selection(mutators=("flip-byte",), endings=("clean",), exhaustive=True)
    source = shipped("gemini-sse/text")
    inside = [
        each
        for each in catalogue.select([source], DEFAULT, selection)
        if source.cassette.body[each.damage.offset] > 127
    ]
    assert len(inside) > 4 and {each.expect for each in inside} == {"undetectable"}
