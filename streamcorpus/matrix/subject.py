"""A subject is what one control covers: a single stream, a recorded run, or a conversation that we made up."""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.model import Exchange
from streamcorpus.corpus import made_up
from streamcorpus.corpus.sources import shipped_streams
from streamcorpus.judge.scenario import Control, Scenario, Turn
from streamcorpus.judge.shape import shape_of
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.stream import Stream
from streamcorpus.mutate.variant import CONTROL, NEVER_HEALS, Variant


class Subject(Struct, frozen=True):
    name: str
    exchanges: tuple[Exchange, ...]
    ours: bool  # shipped or made up, not the user's recording
    control: Control | None = None

    @property
    def dialect(self) -> str:
        return self.exchanges[0].cassette.meta.dialect or ""


def cell_id(variant: Variant, heals: bool) -> str:
    return variant.id if heals else f"{variant.id.rpartition(':')[0]}:{NEVER_HEALS}:{variant.ending}"


def variant_id(cell: str) -> tuple[str, bool]:
    """The id of the variant in a cell that the user has named, and whether the fault heals."""
    plain = cell.replace(f":{NEVER_HEALS}:", ":")
    return plain, plain == cell


class Script:
    """A subject with its streams read, from which its scenarios are made."""

    def __init__(self, subject: Subject, configuration: Configuration, selection: Selection) -> None:
        self.subject, self._configuration, self._selection = subject, configuration, selection
        self._streams: dict[str, Stream] = {}

    def _stream(self, exchange: Exchange) -> Stream:
        if exchange.name not in self._streams:
            self._streams[exchange.name] = self._selection.stream(exchange, self._configuration)
        return self._streams[exchange.name]

    @cached_property
    def _closing(self) -> Exchange:
        """A text answer, so that a client that runs the last call can finish."""
        last = self.subject.exchanges[-1]
        stream = self._stream(last)
        if not stream.whole.expectation.tool_calls:
            return last
        return made_up.answer(stream.dialect) or next(iter(shipped_streams(stream.dialect.name)), last)

    @property
    def turns(self) -> int:
        """Those that the control reached."""
        return max(len(self.subject.control.played), 1) if self.subject.control else 1

    def exchange(self, turn: int) -> Exchange:
        """A turn that has no cassette of its own is named after the subject and its number."""
        subject = self.subject
        played = subject.control.played if subject.control else []
        source = played[turn].source if played else 0
        if source is not None and not (subject.ours and turn):
            return subject.exchanges[source]
        found = self._closing if source is None else subject.exchanges[source]
        return replace(found, name=f"{subject.name}@{turn + 1}")

    def stream(self, turn: int) -> Stream:
        return self._stream(self.exchange(turn))

    def kind(self, turn: int) -> str:
        return self.stream(turn).kind + "+later" * bool(turn)

    def _turn(self, exchange: Exchange) -> Turn:
        stream, request = self._stream(exchange), exchange.cassette.request
        whole = stream.whole
        is_recorded = self.subject.exchanges[1:] and not (self.subject.ours or exchange.cassette.meta.prompts_dropped)
        shape = shape_of(stream.dialect.conversation(request), request.body) if is_recorded else None
        return Turn(stream.name, stream.dialect, whole.response(), whole.text, whole.expectation.tool_calls, shape)

    @cached_property
    def _turns(self) -> tuple[list[Turn], Turn]:
        control, turns = self.subject.control, [self._turn(each) for each in self.subject.exchanges]
        closing = turns[-1] if self._closing is self.subject.exchanges[-1] else self._turn(self._closing)
        if control and control.played:
            healthy = (closing if each.source is None else turns[each.source] for each in control.played)
            turns = [replace(a, shape=b.shape, times=b.times) for a, b in zip(healthy, control.played, strict=True)]
        return turns, closing

    def scenario(self, turn: int, variant: Variant, heals: bool = True) -> Scenario:
        """A stream that is broken as it stands has no healthy twin, so a repeat gets it again."""
        (turns, closing), stream, is_control = self._turns, variant.stream, variant.mutator == CONTROL
        return Scenario(
            id=cell_id(variant, heals),
            turns=turns,
            closing=closing,
            turn=None if is_control else turn,
            response=turns[0].response if is_control else variant.response(),
            expectation=variant.expectation,
            heals=heals and stream.has_sites,
            ours=self.subject.ours,
            control=self.subject.control,
            profile=stream.profile,
            expect_json=stream.expect_json,
            request_body=stream.cassette.request.body,
            sdk_refuses=variant.expect == "accept" and variant.sdk_refuses,
        )
