"""Whole commands, against the least that a click program can take."""

import sys

from tests.benchmark.timing import STREAMCORPUS, best, command
from tests.streams import shipped_path


def run(folder, options):
    floor, *ours = best(
        command(sys.executable, "-c", "import click", cwd=folder),
        command(STREAMCORPUS, "--help", cwd=folder),
        command(STREAMCORPUS, "check", shipped_path("openai-chat/text"), cwd=folder),
        rounds=20,
    )
    for work, seconds in zip(("`--help`", "`check` on a small cassette"), ours, strict=True):
        yield (
            work,
            f"{seconds * 1e3:.0f} ms",
            f"`import click` {floor * 1e3:.0f} ms",
            f"{seconds / floor:.1f} times as long",
        )
    (seconds,) = best(command(STREAMCORPUS, "matrix", cwd=folder), rounds=3)
    yield "`matrix` with no arguments", f"{seconds:.1f} s", "", ""
