"""Work for a worker: cassettes and recipes, never expanded variants."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.model import Exchange
from streamcorpus.judge.cell import Cell
from streamcorpus.judge.scenario import Control
from streamcorpus.matrix.subject import Script, Subject
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.variant import CONTROL, Variant
from streamcorpus.validators.spec import Spec

CellClass = tuple[str, str, str]  # dialect, mutator and ending
RUNAWAY = {"loops": 75, "still_retrying": 76}  # the exit statuses of a worker whose validator would not stop asking


class Setup(Struct, frozen=True):
    """All that a worker needs before its first job."""

    configuration: Configuration
    spec: Spec
    selection: Selection
    memory_mib: int
    asides: tuple[Exchange, ...] = ()


class Segment(Struct, frozen=True):
    """Some of one mutator's variants of one turn, by their places in its list, or the one variant with an id."""

    subject: Subject
    turn: int = 0
    mutator: str = CONTROL
    picks: Sequence[int] = (0,)
    heals: bool = True
    id: str | None = None
    number: int = 0  # of its first cell, in the order of the run

    def after(self, done: int) -> "Segment":
        return replace(self, picks=self.picks[done:], number=self.number + done)


class Job(Struct, frozen=True):
    segments: list[Segment]
    deadline: float  # seconds for which a cell may be silent
    patient: bool  # a mutator's own patience is added to the deadline
    skipped: dict[CellClass, int] = {}  # from which cell on a class is not run


class Done(Struct):
    """A job's first cells. A worker hands the rest back if it takes long, so that others can share them."""

    cells: list[Cell] = []
    control: Control | None = None
    seconds: float = 0
    waited: float = 0  # of those seconds, with nothing to compute


def after(segments: list[Segment], done: int) -> list[Segment]:
    for position, segment in enumerate(segments):
        if done < len(segment.picks):
            return [segment.after(done), *segments[position + 1 :]]
        done -= len(segment.picks)
    return []


class Expander:
    """Turns segments into variants. It keeps its place, as the next segment usually goes on from there."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._script: Script | None = None
        self._place: tuple[tuple[int, str], int, Iterator[Variant]] | None = None

    def script(self, subject: Subject) -> Script:
        """A subject with no exchanges stands for the one that was given last."""
        if subject.exchanges and (self._script is None or self._script.subject is not subject):
            self._script = self._place = None
            self._script = Script(subject, self._setup.configuration, self._setup.selection)
        assert self._script
        return self._script

    def expand(self, segment: Segment) -> Iterator[Variant]:
        script, selection = self.script(segment.subject), self._setup.selection
        if segment.id:
            yield catalogue.find(
                [script.exchange(segment.turn)], self._setup.configuration, segment.id, selection.strict
            )
            return
        stream, key = script.stream(segment.turn), (segment.turn, segment.mutator)
        for pick in segment.picks:
            if not self._place or self._place[0] != key or self._place[1] > pick:
                self._place = (
                    key,
                    0,
                    catalogue.variants(stream, segment.mutator, selection.endings * (segment.mutator != CONTROL)),
                )
            _, position, variants = self._place
            self._place = key, pick + 1, variants
            yield next(islice(variants, pick - position, None))
