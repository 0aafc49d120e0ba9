"""Work for a worker: cassettes and recipes, never expanded variants."""

from collections.abc import Iterator
from itertools import islice, takewhile
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.model import Cassette, Exchange, Request, Response
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.stream import Stream
from streamcorpus.mutate.variant import CONTROL, Variant
from streamcorpus.validators.spec import Spec

WHOLE_RUN = (1, 1)
EVERY_CLASS = ("*", "*")  # in place of a mutator and an ending


class Setup(Struct, frozen=True):
    """All that a worker needs before its first job."""

    configuration: Configuration
    spec: Spec
    selection: Selection
    shard: tuple[int, int]
    memory_mib: int


class Segment(Struct, frozen=True):
    """A run of one mutator's variants of one source, or the one variant with an id."""

    exchange: Exchange
    mutator: str
    start: int = 0
    count: int = 1
    id: str | None = None


class Job(Struct, frozen=True):
    segments: list[Segment]
    deadline: float  # seconds for one cell
    patient: bool  # a mutator's own patience is added to the deadline


def abridged(job: Job, before: Job | None) -> Job:
    """The job without the response that an Expander still holds from the job before."""
    if not before or (last := before.segments[-1]).id:
        return job
    held = list(takewhile(lambda each: each.exchange.name == last.exchange.name and not each.id, job.segments))
    stub = replace(last.exchange, cassette=Cassette(last.exchange.cassette.meta, Request(), Response()))
    return replace(job, segments=[*(replace(each, exchange=stub) for each in held), *job.segments[len(held) :]])


def in_shard(source: Stream, mutator: str, selection: Selection, shard: tuple[int, int]) -> Iterator[Variant]:
    """Shards deal out each mutator's variants in turn, so they get work of the same kind and size."""
    first = (crc32(f"{source.name}:{mutator}".encode()) + shard[0]) % shard[1]
    return islice(catalogue.variants(source, mutator, selection.endings), first, None, shard[1])


class Expander:
    """Turns segments into variants. It keeps its place, as the next segment usually goes on from there."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._source: Stream | None = None
        self._place: tuple[str, int, Iterator[Variant]] | None = None

    def expand(self, segment: Segment) -> Iterator[Variant]:
        selection = self._setup.selection
        if segment.id:
            return iter([catalogue.find([segment.exchange], self._setup.configuration, segment.id, selection.strict)])
        if self._source is None or self._source.name != segment.exchange.name:
            self._source = self._place = None
            self._source = selection.stream(segment.exchange, self._setup.configuration)
        if segment.mutator == CONTROL:  # every shard needs every control
            return iter([self._source.whole])
        if self._place and self._place[0] == segment.mutator and self._place[1] <= segment.start:
            _, position, variants = self._place
        else:
            position, variants = 0, in_shard(self._source, segment.mutator, selection, self._setup.shard)
        self._place = segment.mutator, segment.start + segment.count, variants
        return islice(variants, segment.start - position, segment.start - position + segment.count)
