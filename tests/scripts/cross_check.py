"""Hold the labels against two independent readers: python -m tests.scripts.cross_check PATH

The contract must agree with every scored label, and some real SDK should read each kind of `accept` variant.
"""

import sys
from collections import Counter

from streamcorpus import project
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.interop.files import Search
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.source import Source
from streamcorpus.replay.server import Server
from streamcorpus.replay.slot import Slot
from streamcorpus.settings import Settings
from tests.streams import SHIPPED, shipped


def healthy(path):
    exchanges = catalogue.mutable(project.streams(Search([str(path)], Settings()), Settings()))[0]
    return [each for each in exchanges if Source(each).whole.mutator == "control"]


def contract_agrees(variant):
    verdict, expected = check_cassette(variant.cassette()), variant.expectation
    same = (verdict.text, verdict.tool_calls) == (expected.text, expected.tool_calls)
    return {
        "accept": verdict.ok and same,
        "reject": not verdict.ok,
        "either": not verdict.ok or same,
        "undetectable": True,
    }[expected.expect]


def one_per_dialect(exchanges):
    """The stream of middle size in each dialect."""
    by_dialect = {}
    for exchange in sorted(exchanges, key=lambda each: len(each.cassette.body)):
        by_dialect.setdefault(exchange.cassette.meta.dialect, []).append(exchange)
    return [found[len(found) // 2] for found in by_dialect.values()]


def unread_by_sdks():
    """Each mutator and site whose `accept` variant of a shipped text stream no vendor's SDK reads, in any dialect."""
    from tests.vendors import READERS

    read, seen = set(), set()
    with Server() as server:
        slot = Slot(server)
        exchanges = [shipped(name) for name in SHIPPED if name.partition("/")[0] in READERS and "long" not in name]
        for variant in catalogue.select(exchanges, Selection(endings=("clean",))):
            kind = f"{variant.mutator}:{variant.damage.site}"
            if variant.expect == "accept" and kind not in read:
                seen.add(kind)
                slot.load(variant.response())
                try:
                    if READERS[variant.dialect](slot.base_url(variant)) == variant.text:
                        read.add(kind)
                except Exception:
                    continue
    return sorted(seen - read), len(seen)


def count(title, exchanges, selection):
    tally = Counter()
    for variant in catalogue.select(exchanges, selection):
        tally[variant.expect] += 1
        if not contract_agrees(variant):
            tally["disagree"] += 1
            print("disagree:", variant.id)
    disagreements = tally.pop("disagree", 0)
    print(f"{title}: {len(exchanges)} streams, {tally.total():,} variants {dict(tally)}, {disagreements} disagree")


if __name__ == "__main__":
    streams = healthy(sys.argv[1])
    count("default", streams, Selection())
    count("strict", streams, Selection(strict=True))
    cuts = Selection(("cut-at-byte", "cut-at-event"), exhaustive=True, strict=True)
    count("every cut", one_per_dialect(streams), cuts)
    unread, kinds = unread_by_sdks()
    print(f"of {kinds} kinds of `accept` variant, no SDK reads: {', '.join(unread) or 'none'}")
