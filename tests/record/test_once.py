"""A first run is replayed only if it went well."""

import sys

import pytest

from streamcorpus.core.model import Response
from streamcorpus.record.once import folder_of_test
from tests.commands import Raw, eventually
from tests.streams import SSE, cassette, chat, save

ASK = "import os, sys, requests; print(requests.post(os.environ['OPENAI_BASE_URL'] + '/chat/completions').text); "
WHOLE = Response(200, SSE, chat(), "clean")


def once(slot, *command):
    return "record", "--once", "--upstream", slot.origin, "-o", "run", *command


@pytest.mark.parametrize(
    ("response", "status", "cause"),
    [
        (WHOLE, 3, "the command exited with 3"),
        (Response(401, {}, [b"{}"], "clean"), 0, "status 401"),
        (Response(200, SSE, chat()[:3], "clean"), 0, "not whole"),
    ],
)
def test_a_first_run_that_failed_is_set_aside(cli, slot, response, status, cause):
    slot.load(response)
    assert cause in cli(*once(slot, "--", sys.executable, "-c", f"{ASK}exit({status})")).err
    slot.load(WHOLE)
    runs = [cli(*once(slot, "--", sys.executable, "-c", ASK)) for _ in range(2)]
    assert all("[DONE]" in each.out for each in runs) and len(slot.requests) == 1 and "replaying" in runs[1].err
    assert [path.name for path in cli.folder.glob("run/.failed-1/*.zst")] == ["0001.jsonl.zst"]


def test_a_first_run_that_was_killed_is_set_aside_and_ci_refuses_it(cli, slot):
    slot.load(WHOLE)
    child, proxy = cli.listen(*once(slot))
    Raw(proxy).read()
    assert "another process" in cli(*once(slot, "--", "true")).error
    child.kill()
    eventually(lambda: child.poll() is not None)
    assert "never finished" in cli(*once(slot, "--", "true"), env={"CI": "1"}).error
    assert "as it was cut short" in cli(*once(slot, "--", "true")).err


def test_a_test_is_recorded_the_first_time_that_it_passes(cli, slot):
    test = f"""
    import os, requests
    def test_it(streamcorpus_once):
        streamcorpus_once("{slot.origin}")
        assert requests.post(os.environ["OPENAI_BASE_URL"] + "/x").status_code == 429
    """
    cli.write("test_it.py", test)
    statuses = []
    for status in (200, 429, 500):
        slot.load(Response(status, {}, [b"{}"], "clean"))
        statuses.append(cli.pytest().status)
    assert statuses == [1, 0, 0]


def test_no_two_tests_share_a_folder(tmp_path):
    tests = ["t[2+2]", "t[2*2]", "t[2_2]", "t[a]", "t[A]", "t[a/b]", "t[é]", *(f"t[{'x' * 400}{end}]" for end in "ab")]
    folders = [folder_of_test(tmp_path, test) for test in tests]
    assert len({folder.name.lower() for folder in folders}) == len(tests) and tmp_path / "t[a]" in folders
    for folder in folders:
        folder.mkdir()


def test_a_folder_that_the_first_release_named_is_still_found(tmp_path):
    save(tmp_path / "t[2_2]" / "0001.jsonl.zst", cassette(chat()))
    assert folder_of_test(tmp_path, "t[2+2]") == tmp_path / "t[2_2]"
