"""No run passes on what proves nothing."""

import pytest

from tests.streams import cassette, chat, save

CLIENTS = """
from streamcorpus import check
def rejects_all(chunks): list(chunks); return False
def chat_only(chunks, dialect): return check(chunks) if dialect == "openai-chat" else list(chunks) and undefined
def leaks(chunks):
    if not (verdict := check(chunks)): raise ValueError("Authorization: Bearer sk-proj-" + "Zq81xK0mPw7Lr3Vt" * 3)
    return verdict
"""


@pytest.fixture
def cli(cli):
    cli.write("clients.py", CLIENTS)
    return cli


def test_broken_sources_borrow_a_control(cli):
    save(cli.folder / "cut.jsonl.zst", cassette(chat()[:3]))
    assert "accepts no healthy stream" in cli("matrix", "cut.jsonl.zst", "-vclients:rejects_all").error
    assert cli("matrix", "cut.jsonl.zst", "-vcontract").status == 0


def test_a_dialect_that_was_named_is_masked_and_controls_alone_are_a_smoke_test(cli):
    smoke = "matrix", "-vclients:chat_only", "--mutator=control"
    unnamed, named = cli(*smoke), cli(*smoke, "--dialect=openai-chat", "--dialect=anthropic")
    assert unnamed.status == 0 and "passed in openai-chat" in unnamed.out
    assert named.status == 1 and "MASKED" in named.out


def test_no_report_holds_a_key_that_the_client_let_slip(cli):
    save(cli.folder / "chat.jsonl.zst", cassette(chat()))
    files = [f"--{form}=out.{form}" for form in ("json", "html", "junit", "markdown")]
    done = cli("matrix", "chat.jsonl.zst", "-vclients:leaks", "--mutator=cut-at-event", *files)
    written = done.out + "".join(path.read_text() for path in cli.folder.glob("out.*"))
    assert "ValueError: Authorization" in written and "Zq81xK0m" not in written


def test_an_event_that_lost_its_half_is_shown_beside_the_original(cli):
    lines = cli("matrix", "-vcontract", "--only=openai-chat/text:corrupt-json:mid-delta:half:clean").out.splitlines()
    damaged, original = (line.partition(">>")[2] for line in lines if line.startswith(("  bytes", "  original")))
    assert damaged.startswith(r"\n\ndata: ") and '"model":' in original[:60]
