"""Each interface on a large input and on one ten times as large. Time should grow about tenfold, memory not."""

import streamcorpus
from tests.benchmark.timing import PYTEST, STREAMCORPUS, best, compared
from tests.streams import cassette, chat, pieces, save

MARKED = """
import pytest, streamcorpus, httpx2
client = httpx2.Client()

@pytest.mark.streamcorpus("{name}", mutators=["cut-at-event"], endings=["clean"], exhaustive=True)
def test_cut(streamcorpus_url, streamcorpus_verify):
    streamcorpus_verify(lambda: streamcorpus.check(client.post(streamcorpus_url).content))
"""


def _stream(path, size):
    return save(path, cassette(chat(f" w{number}" for number in range(size // 235))))


def _commands(folder, what, source):
    def ours(*arguments):
        return lambda scale: [STREAMCORPUS, *(each.format(source=source(scale), n=scale) for each in arguments)]

    commands = {
        "check": ours("check", "{source}"),
        "show": ours("show", "{source}"),
        "export": ours("export", "{source}", "-o", f"har-{what[0]}{{n}}", "--format", "har"),
        "import": ours("import", f"har-{what[0]}{{n}}", "-o", f"back-{what[0]}{{n}}"),
        "serve": ours("serve", "{source}", "--", "true"),
        "mutate": ours("mutate", "{source}", "-o", f"faults-{what[0]}{{n}}", "--mutator", "drop-sentinel"),
        "matrix": ours("matrix", "{source}", "-v", "contract", "--mutator", "drop-sentinel"),
    }
    for name, arguments in commands.items():
        yield compared(f"`{name}`, {what}", arguments, folder)


def run(folder, options):
    for scale in (1, 10):
        _stream(folder / f"stream{scale}.jsonl.zst", 2_000_000 * scale)
        for number in range(1000 * scale):
            save(
                folder / f"many{scale}" / f"c{number}.jsonl.zst",
                cassette(chat([f"{number} "] * 12), body={"n": number}),
            )
        for number in range(20 * scale):
            _stream(folder / f"cells{scale}" / f"c{number}.jsonl.zst", 4400)
        (folder / f"test_marked{scale}.py").write_text(MARKED.format(name=f"cells{scale}"))
    yield from _commands(folder, "2 and 20 MB stream", lambda scale: f"stream{scale}.jsonl.zst")
    every_mutator = {
        "mutate": lambda n: [STREAMCORPUS, "mutate", f"stream{n}.jsonl.zst", "-o", f"every{n}", "--ending", "clean"],
        "matrix": lambda n: [STREAMCORPUS, "matrix", f"stream{n}.jsonl.zst", "-v", "contract"],
    }
    for name, arguments in every_mutator.items():
        yield compared(f"`{name}`, every mutator, 2 and 20 MB stream", arguments, folder)
    yield from _commands(folder, "1,000 and 10,000 cassettes", lambda scale: f"many{scale}")

    every_byte = "--mutator", "cut-at-byte", "--ending", "clean", "--exhaustive"
    million = {
        "matrix": lambda n: [
            STREAMCORPUS,
            "matrix",
            f"cells{n}",
            "-v",
            "trusts-eof",
            *every_byte,
            "--json",
            f"{n}.jsonl",
        ],
        "report": lambda n: [STREAMCORPUS, "report", f"{n}.jsonl", "--html", f"{n}.html"],
        "mutate --dry-run": lambda n: [STREAMCORPUS, "mutate", f"cells{n}", *every_byte, "--dry-run"],
    }
    for name, arguments in million.items():
        yield compared(f"`{name}`, 100,000 and a million cells", arguments, folder)
    yield compared("pytest marker, 440 and 4,400 tests", lambda n: [*PYTEST, "-q", f"test_marked{n}.py"], folder)

    lines = [pieces(b"".join(chat(["x" * ((4 << 20) * scale // 10)])), 64) for scale in (1, 10)]
    paths = [folder / f"stream{scale}.jsonl.zst" for scale in (1, 10)]
    in_process = {
        "`Checker`, 0.4 and 4 MiB line in 64-byte pieces": [lambda c=c: list(streamcorpus.iter_text(c)) for c in lines],
        "`load` and `check`, 2 and 20 MB": [lambda p=p: streamcorpus.check(streamcorpus.load(p).chunks) for p in paths],
    }
    for work, works in in_process.items():
        short, long = best(*works, rounds=3)
        yield work, f"{short * 1e3:.0f} ms", f"{long * 1e3:.0f} ms", f"{long / short:.1f}×"
