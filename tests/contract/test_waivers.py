"""What a profile or a retry excuses has a limit."""

import pytest

from streamcorpus import Checker, check
from tests.streams import chat


def test_no_sentinel_is_not_waived_on_a_broken_connection():
    checker = Checker(profile="no-sentinel")
    checker.feed(body := b"".join(chat()[:-1]))
    assert check(body, profile="no-sentinel").ok and not checker.finish(ConnectionResetError()).ok


@pytest.mark.parametrize(
    ("kind", "retries"), [("invalid_request_error", False), ("authentication_error", False), ("server_error", True)]
)
def test_an_error_that_lasts_is_not_retried(kind, retries):
    verdict = check([*chat()[:2], b'data: {"error": {"type": "%s", "message": "no"}}\n\n' % kind.encode()])
    assert (verdict.ok, verdict.action == "retry") == (False, retries)


def test_a_crlf_that_is_split_between_chunks_is_one_line_break():
    body = b"".join(chat()).replace(b'"choices"', b'\ndata: "choices"').replace(b"\n", b"\r\n")
    checker = Checker()
    text = "".join(checker.feed(body[at : at + 1]) for at in range(len(body)))
    assert checker.finish().ok and text == "Hello there, you."
