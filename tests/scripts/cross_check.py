"""Hold the labels against independent readers: python -m tests.scripts.cross_check PATH

The contract must agree with every scored label.
"""

import sys
from collections import Counter, defaultdict
from contextlib import suppress

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.corpus.sources import gather
from streamcorpus.interop.files import Search
from streamcorpus.judge.tools import same_calls
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.stream import Stream
from streamcorpus.transport.server import Server
from tests.slot import Slot
from tests.streams import SHIPPED, shipped


def healthy(path):
    exchanges = gather(Search([str(path)], DEFAULT)).streams
    return [each for each in exchanges if Stream(each, DEFAULT).whole.mutator == "control"]


def contract_agrees(variant):
    verdict, expected = check_cassette(variant.cassette(), DEFAULT.dialects), variant.expectation
    means_the_same = verdict.text == expected.text and same_calls(verdict.tool_calls, expected.tool_calls)
    return {
        "accept": verdict.ok and means_the_same,
        "reject": not verdict.ok,
        "either": not verdict.ok or means_the_same,
        "undetectable": True,
    }[expected.expect]


def one_per_dialect(exchanges):
    """The stream of middle size in each dialect."""
    by_dialect = {}
    for exchange in sorted(exchanges, key=lambda each: len(each.cassette.body)):
        by_dialect.setdefault(exchange.cassette.meta.dialect, []).append(exchange)
    return [found[len(found) // 2] for found in by_dialect.values()]


def unread_by_sdks():
    """The shipped `accept` variants that their vendor's SDK does not read, by mutator and dialect, and the total."""
    from tests.vendors import READERS

    unread, total = defaultdict(Counter), 0
    exchanges = [shipped(name) for name in SHIPPED if name.partition("/")[0] in READERS and "long" not in name]
    with Server() as server:
        slot = Slot(server)
        for variant in catalogue.select(exchanges, DEFAULT, Selection(endings=("clean",))):
            if variant.expect == "accept":
                total += 1
                slot.load(variant.response())
                with suppress(Exception):
                    if READERS[variant.dialect](slot.base_url(variant)) == variant.text:
                        continue
                offered = "gzip" in slot.requests[0].headers.get("accept-encoding", "")
                if offered or variant.mutator != "gzip-valid":
                    unread[variant.mutator][variant.dialect] += 1
    return unread, total


def count(title, exchanges, selection):
    tally = Counter()
    for variant in catalogue.select(exchanges, DEFAULT, selection):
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
