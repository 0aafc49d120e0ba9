import gzip
import os
import pty
import resource
import socket
import subprocess
import sys

import pytest
import zstandard

from streamcorpus import check
from streamcorpus.core import limits
from tests.commands import Raw
from tests.streams import cassette, chat, chunk, save, shipped_path

ALIASES = "interactions: []\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
BOMBS = {
    "zeros.jsonl.zst": (lambda: zstandard.compress(bytes(1 << 24)) * 256, "limit of 128 MiB"),
    "zeros.yaml.gz": (lambda: gzip.compress(bytes(1 << 24)) * 256, "limit of 128 MiB"),
    "aliases.yaml": (lambda: ALIASES.encode(), "aliases"),
    "itself.yaml": (lambda: b"interactions: &a [*a]", "refers to itself"),
    "deep.yaml": (lambda: b"interactions: " + b"[" * 200_000, "nest"),
    "deep.har": (lambda: b'{"log":' * 200_000, "nested too deeply"),
    "wide.har": (lambda: b'{"log":[' + b"{}," * 30_000_000 + b"{}]}", "JSON values"),
    "lines.jsonl.zst": (
        lambda: zstandard.compress(b'{"format":"streamcorpus","version":1}\n' + b"{}\n" * 30_000_000),
        "chunks",
    ),
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_within_a_gibibyte(cli, name):
    make, complaint = BOMBS[name]
    (cli.folder / name).write_bytes(make())
    error = cli("check", name, preexec_fn=capped).error
    assert name in error and complaint in error


def test_an_endless_line_is_refused(cli):
    with open("/dev/zero", "rb") as zeros:
        child = cli.start("check", "-", stdin=zeros, preexec_fn=capped)
        assert "limit of 128 MiB" in child.communicate(timeout=60)[1]
    verdict = check([chunk({"content": "Hi"}), b"data: ", *[b"x" * limits.MIB] * 40])
    assert (verdict.why, verdict.text) == ("unparsable_chunk", "Hi") and "32 MiB" in verdict.detail


def test_deep_json_in_a_stream_gets_a_verdict():
    assert check([chunk(), b'data: {"usage":' + b"[" * 200_000 + b"\n\n"]).why == "unparsable_chunk"


def test_a_huge_or_garbled_request_is_refused(cli):
    _, origin = cli.listen("serve")
    assert Raw(origin, b"", headers={"content-length": limits.REQUEST_BYTES + 1}).read().status == 413
    assert Raw(origin, method="\x16\x03").read().status == 400
    assert Raw(origin, b"[" * 200_000).read().status == 404


@pytest.mark.parametrize("command", ["show", "check", "matrix", "serve"])
def test_a_missing_torn_or_foreign_file_is_one_line(cli, command):
    (cli.folder / "torn.jsonl.zst").write_bytes(shipped_path("openai-chat/long").read_bytes()[:-400])
    cli.write("notes.txt", "Dear diary")
    (cli.folder / "empty").mkdir()
    complaints = {
        "absent": "No such file",
        "torn.jsonl.zst": "torn",
        "notes.txt": "not a cassette",
        "empty": "holds no",
    }
    for name, complaint in complaints.items():
        done = cli(command, name)
        assert done.err == done.error + "\n" and done.error.startswith(f"error: {name}: ") and complaint in done.error


def test_a_busy_port_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert (
            f"{port}: Address already in use" in cli("record", "--upstream=ollama", "-o", "run", "--port", port).error
        )


@pytest.mark.parametrize(
    ("configuration", "arguments", "complaint"),
    [
        ("casettes = 'a'", ["show"], "did you mean 'cassettes'"),
        ("cassettes = 'absent'", ["show"], "absent: No such file"),
        ("[validators.a]\ncal = 'a:b'", ["show"], "did you mean 'call'"),
        ("[validators.a]\ncall = 'a:b'\ninput = 'request'", ["show"], "did you mean 'requests'"),
        ("[validators.a]\ntimeout = 1", ["show"], "exactly one of"),
        ("redact = ['(']", ["serve"], "not a regular expression"),
        ("plugins = ['absent']", ["show"], "plugin absent cannot be imported"),
        ("a = ", ["show"], "not valid TOML"),
        ("", ["matrx"], "did you mean 'matrix'"),
        ("", ["matrix", "--mutator=cut-at-bytes"], "did you mean 'cut-at-byte'"),
        ("", ["mutate", "--dry-run", "--ending=reset"], "did you mean 'rst'"),
        ("", ["check", "--dialect=antropic"], "did you mean 'anthropic'"),
        (
            "",
            ["matrix", "--only=ollama/text:rechunk:one-peice:clean"],
            "did you mean 'ollama/text:rechunk:one-piece:clean'",
        ),
        ("", ["record", "--upstream=opneai", "-o=run"], "did you mean 'openai'"),
    ],
)
def test_a_mistake_is_named(cli, configuration, arguments, complaint):
    cli.write("streamcorpus.toml", configuration)
    assert complaint in cli(*arguments).error


def test_a_configuration_saved_on_windows_works_from_a_subfolder(cli):
    save(cli.folder / "mes données" / "a.jsonl.zst", cassette(chat(finish="length")))
    text = '\ufeff[tool.streamcorpus]\r\n\r\ncassettes = "mes données"\r\nallow_finish = ["length"]\r\n'
    (cli.folder / "pyproject.toml").write_bytes(text.encode())
    cli.folder /= "sub"
    cli.folder.mkdir()
    done = cli("check")
    assert done.status == 0 and "using the configured cassettes" in done.err


def test_a_closed_pipe_ends_quietly(cli):
    child = cli.start("mutate", "--dry-run")
    child.stdout.readline()
    child.stdout.close()
    assert (child.wait(), child.stderr.read()) == (141, "using the shipped cassettes\n")


def on_a_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    command, environment = [sys.executable, "-m", "streamcorpus", *arguments], os.environ | {"TERM": "xterm", **env}
    with (
        subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment),
        open(ours, "rb", buffering=0) as screen,
    ):
        os.close(theirs)
        shown = b""
        try:
            while data := screen.read(4096):
                shown += data
        except OSError:  # Linux's way to say that the other side has closed
            pass
    return shown.decode()


def test_colour_and_progress_only_on_a_terminal(cli):
    run = "matrix", "-vtrusts-eof", "--dialect=ollama", "--mutator=cut-at-event"
    coloured, plain, piped = on_a_terminal(*run), on_a_terminal(*run, NO_COLOR="1"), cli(*run)
    assert "\x1b[31m" in coloured and "grading" in coloured
    assert "\x1b[31m" not in plain and "MISSED" in plain
    assert "\x1b" not in piped.out + piped.err


def test_shell_completion():
    words = {"COMP_WORDS": "streamcorpus matrix --mutator cut-at", "COMP_CWORD": "3"}
    environment = os.environ | words | {"_STREAMCORPUS_COMPLETE": "bash_complete"}
    offered = subprocess.run(["streamcorpus"], env=environment, capture_output=True, text=True).stdout
    assert offered.split() == ["plain,cut-at-event", "plain,cut-at-byte"]
