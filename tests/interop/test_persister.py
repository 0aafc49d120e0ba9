"""The persister does what vcrpy's own does."""

import httpx
import pytest
import requests
import vcr
from vcr.errors import CannotOverwriteExistingCassetteException

import streamcorpus
from streamcorpus.core.model import Response
from streamcorpus.transport import wire
from tests.pages import blocks
from tests.streams import SSE, chat

KEY = "q7Lm4Xv9Tb2Nc8Rw5YhZ3kP6"
RECORDING = ["pytest_recording.plugin"]


def ours(**options):
    recorder = vcr.VCR(**options)
    recorder.register_persister(streamcorpus.Persister)
    return recorder


def stored(folder):
    return repr([streamcorpus.load(path) for path in folder.rglob("*.zst")])


@pytest.mark.parametrize("library", [httpx, requests])
@pytest.mark.parametrize("matcher", ["body", "raw_body", "headers", "uri"])
@pytest.mark.parametrize("configuration", ["", "drop_prompts = true"])
def test_each_matcher_tells_requests_apart_whatever_they_hold(tmp_path, server, library, matcher, configuration):
    (tmp_path / "streamcorpus.toml").write_text(configuration)
    streamcorpus.configure(tmp_path)
    numbers = iter(range(9))
    origin = server.listen(lambda c, _: c.send(wire.encode(Response(200, {}, [b"%d" % next(numbers)], "clean"))))

    def ask(word):
        secrets = {"json": {"q": word, "access_token": KEY}, "headers": {"x-word": word, "api-key": KEY}}
        return library.post(f"{origin}/projects/{word}?key={KEY}", **secrets).text

    recorder, path = ours(match_on=["method", matcher]), str(tmp_path / "a.yaml")
    with recorder.use_cassette(path):
        assert [library.get(origin).text, ask("a"), ask("b")] == ["0", "1", "2"]
    with recorder.use_cassette(path, record_mode="new_episodes"):
        assert [ask("b"), ask("c")] == ["2", "3"]
    with recorder.use_cassette(path):
        assert [ask("c"), ask("a"), library.get(origin).text] == ["3", "1", "0"]
        with pytest.raises(CannotOverwriteExistingCassetteException):
            ask("d")
    assert KEY not in stored(tmp_path)


def test_metadata_is_kept(tmp_path):
    for default in (7, 8):
        with ours().use_cassette(str(tmp_path / "a.yaml")) as cassette:
            if not hasattr(cassette, "get_metadata"):
                pytest.skip("this vcrpy has no metadata")
            assert cassette.get_metadata("seed", default) == 7


def test_writers_obey_the_configuration_that_was_given(tmp_path, slot):
    (tmp_path / "own.toml").write_text('redact = ["ACME-[0-9]+"]')
    streamcorpus.configure(tmp_path / "own.toml")
    slot.load(Response(200, SSE, chat(["id ACME-123456"]), "clean"))
    with ours().use_cassette(str(tmp_path / "a.yaml")):
        requests.post(slot.origin)
    with streamcorpus.Recorder(tmp_path / "run") as recorder:
        recorder.attach(httpx.Client()).post(slot.origin)
    assert stored(tmp_path).count("id ***********") == 2


@pytest.fixture
def suite(cli, slot):
    def write(marker="", extra=""):
        test = f"@pytest.mark.vcr({marker})\ndef test(): print('got', requests.post('{slot.origin}').text)"
        cli.write("test_it.py", f"import pytest, requests\n{extra}\n{test}")

    def run(answer, *options):
        slot.load(Response(200, {}, [answer.encode()], "clean"))
        return cli.pytest("-s", *options, plugins=RECORDING).out.partition("got ")[2].partition("\n")[0]

    return write, run


def adopt(cli):
    cli.write("conftest.py", next(block.text for block in blocks("docs/other-tools.md") if block.name))


def test_rewrite_works_however_it_is_set(cli, suite):
    write, run = suite
    adopt(cli)
    write()
    assert [run("a", "--record-mode=once"), run("b"), run("c", "--record-mode=rewrite"), run("d")] == list("aacc")
    write(marker="record_mode='rewrite'")
    assert run("e") == "e"
    write(extra="@pytest.fixture\ndef vcr_config(): return {'record_mode': 'rewrite'}")
    assert run("f") == "f"
    write(marker="record_mode='new_episodes'")
    assert run("g") == "f"


def test_one_command_moves_a_suite_over(cli, suite):
    write, run = suite
    write()
    run("kept", "--record-mode=once")
    assert "moved 1 vcrpy file over" in cli("import", ".", "--persister").err
    (cli.folder / "cassettes/test_it/test.yaml").unlink()
    adopt(cli)
    assert run("live") == "kept"
    (cli.folder / "cassettes/test_it/test.cassettes").rename(cli.folder / "cassettes/test_it/further.cassettes")
    write(marker="'further.yaml'")
    assert run("live") == "kept"
