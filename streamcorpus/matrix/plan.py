"""Which cells a run has: counts of variants, not the variants themselves."""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from streamcorpus.config.configuration import DEFAULT, Configuration, shipped
from streamcorpus.core.model import Exchange
from streamcorpus.interop.files import Search
from streamcorpus.matrix.job import Segment, in_shard
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.variant import CONTROL
from streamcorpus.version import __version__


class Entry(NamedTuple):
    exchange: Exchange
    origin: str  # the source whose control it depends on
    dialect: str
    is_control: bool
    has_text: bool
    counts: tuple[tuple[str, int], ...]  # of each mutator's variants in this shard
    ids: tuple[str, ...] = ()  # with --only

    def segments(self) -> Iterator[Segment]:
        yield from (Segment(self.exchange, mutator, 0, count) for mutator, count in self.counts)
        yield from (Segment(self.exchange, "", id=wanted) for wanted in self.ids)


class Plan:
    def __init__(
        self, exchanges: list[Exchange], configuration: Configuration, selection: Selection, shard: tuple[int, int]
    ) -> None:
        self.entries: list[Entry] = []
        self.coverage = catalogue.Coverage()
        self._configuration, self._selection, self._shard = configuration, selection, shard
        self._shared: dict[tuple[str, int], tuple[str, int]] = {}
        wanted = defaultdict(list)
        for each in dict.fromkeys(selection.only):
            wanted[catalogue.find(exchanges, configuration, each).stream.name].append(each)
        names = catalogue.selected(selection, configuration)
        for exchange in exchanges:
            if not wanted or exchange.name in wanted:
                self._add(exchange, [] if wanted else names, tuple(wanted.get(exchange.name, ())))
        if not any(entry.is_control for entry in self.entries):
            self._borrow_controls()

    def _add(self, exchange: Exchange, names: list[str], ids: tuple[str, ...] = ()) -> None:
        source = self._selection.stream(exchange, self._configuration)
        whole, counts = source.whole, []
        for name in catalogue.names_for(source, names, self._selection) if names else ():
            if name != CONTROL:
                if count := sum(1 for _ in in_shard(source, name, self._selection, self._shard)):
                    counts.append(self._shared.setdefault((name, count), (name, count)))
                self.coverage.note(source, name, found=bool(count))
        healthy = whole.mutator == CONTROL and whole.expect == "accept"
        self.entries.append(
            Entry(exchange, source.origin, whole.dialect, healthy, bool(whole.text), tuple(counts), ids)
        )

    def _borrow_controls(self) -> None:
        """With only broken sources, a validator that rejects everything would pass."""
        in_use = {entry.dialect for entry in self.entries}
        for exchange in Search([str(shipped())], DEFAULT).all():
            if exchange.name.endswith("/text") and exchange.cassette.meta.dialect in in_use:
                self._add(Exchange(exchange.path, 0, f"shipped/{exchange.name}", exchange.cassette), [])

    def digest(self, validators: list[str]) -> str:
        digest = sha256(repr((__version__, validators, self._selection, self._shard[1])).encode())
        for entry in self.entries:
            cassette = entry.exchange.cassette
            digest.update(repr((entry.exchange.name, cassette.ending, cassette.status)).encode() + cassette.body)
        return digest.hexdigest()[:16]


def size(entries: list[Entry]) -> int:
    return sum(sum(count for _, count in entry.counts) + len(entry.ids) for entry in entries)
