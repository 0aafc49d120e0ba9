import pytest

from tests.commands import Cli
from tests.streams import cassette, chat, save, shipped_path

HOSTILE = "</script><img src=x onerror='document.title=1'>`|\x1b[2J\0\ud800\u202e]]>"
ECHO = """
from streamcorpus import check
def echo(chunks):
    verdict = check(chunks)
    if verdict.dialect and not verdict.ok and len(verdict.text) > 50 and verdict.finish_class != "length":
        raise KeyError(verdict.text)
    return verdict.text
"""


@pytest.fixture(scope="package")
def reports(tmp_path_factory):
    """The folder of one real run, with a report in every form."""
    cli = Cli(tmp_path_factory.mktemp("reports"))
    save(cli.folder / "run" / "<b>&\x1b[1m.jsonl.zst", cassette(chat(["Hello", HOSTILE, " there"])))
    cli.write("client.py", ECHO)
    cli.write("known", "# streamcorpus baseline, format 1\ncontract  gemini/rechunk  clean=pass\n")
    mutators = (f"--mutator={name}" for name in ("cut-at-event", "cut-at-byte", "length-stop", "flip-byte"))
    forms = "--html=r.html", "--junit=r.xml", "--markdown=r.md", "--json=r.jsonl"
    sources = "run", shipped_path("ollama/text")
    done = cli("matrix", *sources, "-j1", "-vcontract", "-vclient.py:echo", *mutators, *forms, "--baseline=known")
    assert done.status == 1, done
    cli.write("r.txt", done.out)
    return cli.folder
