"""Hold the findings of the default matrix against those of `--wide` and `--exhaustive`.

    python -m tests.scripts.compare_sample [--most N] [NAME ...]

A NAME is a validator as `-v` takes it, or `bugs` for the clients of tests/mutate/bugs.py. Exits 1 if a finding is lost.
"""

import argparse
import sys
from functools import partial
from unittest.mock import patch

from msgspec.structs import replace

from streamcorpus.config.configuration import DEFAULT, shipped
from streamcorpus.corpus.sources import gather
from streamcorpus.interop.files import Search
from streamcorpus.judge.cell import FINDINGS
from streamcorpus.matrix.plan import Plan
from streamcorpus.matrix.run import Matrix, Options
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.validators import spec
from tests.mutate import in_process
from tests.mutate.bugs import CAUGHT_BY, CHAT, NARROW


class Found:
    def __init__(self):
        self.scored, self.examples = 0, {}

    def add(self, cells):
        for cell in cells:
            self.scored += cell.grade != "unscored"
            if cell.grade in FINDINGS:
                self.examples.setdefault((cell.mutator, cell.grade), cell.id)


def run_validator(name, selection, found):
    corpus, specs = gather(Search([str(shipped())], DEFAULT)), [spec.resolve(name, DEFAULT)]
    Matrix(corpus, specs, DEFAULT, selection, Options(options.jobs)).run(lambda _: "", found.add)


def run_bug(bug, dialect, selection, found):
    found.add(in_process.cells(bug, dialect, selection))


def thinned(plan, part, whole=Plan._whole):
    """An odd step, so that it does not keep to one ending or one byte of a character."""
    for segment in whole(plan, part):
        yield replace(segment, picks=segment.picks[:: (len(segment.picks) // options.most) | 1])


def compare(name, run):
    sampled, full = Found(), Found()
    run(Selection(), sampled)
    run(Selection(wide=True), full)
    with patch.object(Plan, "_whole", thinned):
        run(Selection(exhaustive=True), full)
    lost = {pair: example for pair, example in full.examples.items() if pair not in sampled.examples}
    print(
        f"{name}: {sampled.scored} of {full.scored} cells, {len(full.examples)} findings, {len(lost)} lost", flush=True
    )
    for (_, grade), example in lost.items():
        print(f"  {grade} {example}", flush=True)
    return not lost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--most", type=int, default=sys.maxsize, help="about this many for each source and mutator")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("names", nargs="*", metavar="NAME", default=[*spec.SDKS, "bugs"])
    options = parser.parse_args()
    runs = {name: partial(run_validator, name) for name in options.names if name != "bugs"}
    if "bugs" in options.names:
        bugs = [*((each, CHAT) for each in NARROW), *CAUGHT_BY.values()]
        runs |= {f"{bug}, {dialect}": partial(run_bug, bug, dialect) for bug, dialect in bugs}
    sys.exit(sum(not compare(name, run) for name, run in runs.items()) > 0)
