"""A cassette made ready for mutators: its sites, and recipes for changing it."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import count

from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.model import Ending, Exchange, Json, Profile, Response
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.outline import Frame, Outline
from streamcorpus.dialects.request import asks_for_json
from streamcorpus.framing import Sse, in_frames
from streamcorpus.framing.base import BOM, Event
from streamcorpus.mutate.labels import Labels
from streamcorpus.mutate.variant import AS_RECORDED, CONTROL, Damage, Variant

Chunks = Callable[[], list[bytes]]
_SEQUENCE = re.compile(rb'("sequence_number"\s*:\s*)(\d+)')


class Source(Outline):
    """The cassette must have been through the redactor, which also names its dialect and profile."""

    def __init__(
        self, exchange: Exchange, configuration: Configuration, exhaustive: bool = False, strict: bool = False
    ) -> None:
        cassette, meta = exchange.cassette, exchange.cassette.meta
        # A variant that was written out keeps its label, and needs no outline.
        body = b"" if meta.label else cassette.body.removeprefix(BOM)
        super().__init__(body, configuration.dialects.named(meta.dialect or ""))
        self.name, self.cassette, self.exhaustive = exchange.name, cassette, exhaustive
        self.configuration = configuration
        self.origin = meta.label.source if meta.label else exchange.name
        self.headers = {"content-type": self.framing.content_type} | cassette.response.headers
        if not re.match(r"(text|application)/(?!plain|octet|html)", self.headers["content-type"]):
            self.headers["content-type"] = self.framing.content_type  # the other tool masked or lost it
        if self.frames and not self.tail:
            last = self.frames[-1]
            last.set_bytes(self.framing.terminated(last.raw, self.newline), last.data)
        self.raws = [frame.raw for frame in self.frames]
        self.is_sse = self.framing is Sse
        self.text = self.answer.text
        self.profile = meta.profile if meta.label else self._profile_in_use()
        json_answer = asks_for_json(cassette.request) and jsontext.parses(self.text)
        self.expect_json = meta.label.expect_json if meta.label else json_answer
        self.expect = Labels(self, self.profile, self.expect_json, strict)
        self._state: tuple[int, Dialect] = 0, self.dialect()

    def _profile_in_use(self) -> Profile | None:
        """The declared profile, if this stream does lack that signal."""
        profile, answer = self.cassette.meta.profile, self.answer
        return None if (answer.terminal if profile == "no-sentinel" else answer.finished) else profile

    @cached_property
    def whole(self) -> Variant:
        """The source as it is: a control if it is healthy, or a variant that was written out earlier."""
        response, label = self.cassette.response, self.cassette.meta.label
        ending: Ending = "clean" if response.ending == "unknown" else response.ending
        if label:
            damage = Damage("", label.expectation, lambda: response, label.offset)
            return Variant(label.id, self, label.mutator, ending, label.expectation, damage)
        expectation = self.expect.as_recorded(response)
        name = CONTROL if expectation.expect == "accept" else AS_RECORDED

        def build() -> Response:
            return Response(response.status, self.headers, in_frames(response))

        damage = Damage("whole", expectation, build, sum(map(len, response.chunks)))
        return Variant(f"{self.name}:{name}:whole:{ending}", self, name, ending, expectation, damage)

    @property
    def has_sites(self) -> bool:
        """Only a healthy recording is mutated. A broken one, or a variant that was written out, is just itself."""
        return self.whole.mutator == CONTROL and not self.cassette.meta.label

    def response(self, damage: Damage) -> Response:
        built = damage.build()
        return built if isinstance(built, Response) else Response(200, self.headers, built)

    # Sites

    @cached_property
    def _names(self) -> dict[int, str]:
        """One frame of each class, by index. How many there are does not depend on the stream's length."""
        expect, frames = self.expect, self.frames
        names = {expect.finish: "finish"}
        names.setdefault(expect.terminal, "terminal")
        deltas = [frame.index for frame in frames if frame.role == "delta"]
        picks = [("first-delta", deltas[:1]), ("last-delta", deltas[-1:]), ("mid-delta", deltas[len(deltas) // 2 :])]
        for role in ("start", "opener", "closer", "ping", "usage", "trailer"):
            picks.append((role, [frame.index for frame in frames if frame.role == role]))
        for kind in ("text", "thinking", "arguments"):
            found = [index for index in deltas if frames[index].carries(kind)]
            picks.append((f"{kind}-delta", [] if {*deltas[:1], *deltas[-1:]} & {*found} else found))
        picks += [
            ("call-opener", [frame.index for frame in frames if frame.names_call]),
            ("non-ascii-delta", [index for index in deltas if not frames[index].raw.isascii()]),
            ("escaped-delta", [index for index in deltas if b"\\" in frames[index].raw]),
            ("before-finish", [expect.finish - 1] if expect.finish else []),
            ("first-event", [0]),
            ("last-event", [len(frames) - 1]),
        ]
        for name, indices in picks:
            if indices:
                names.setdefault(indices[0], name)
        return dict(sorted(names.items()))

    def site(self, frame: Frame) -> str:
        return self._names.get(frame.index) or f"event-{frame.index}"

    def sites(self, *roles: str, few: bool = False) -> Iterator[tuple[str, Frame]]:
        """Frames to damage, each with its name. `few` keeps the first and the last of the sample."""
        frames = self.frames if self.exhaustive else [self.frames[index] for index in self._names]
        frames = [frame for frame in frames if not roles or frame.role in roles]
        if few and not self.exhaustive:
            frames = frames[:1] + frames[1:][-1:]
        return ((self.site(frame), frame) for frame in frames)

    def boundaries(self, first: int = 0, last: int | None = None, few: bool = False) -> Iterator[tuple[str, int]]:
        """Places between frames, each with the number of frames before it, from `first` to `last`.

        `few` keeps both ends, the middle of the answer, and the place before the finish reason.
        """
        last = len(self.frames) if last is None else last
        places = [0, *(index + 1 for index in (range(len(self.frames)) if self.exhaustive else self._names))]
        places = [kept for kept in places if first <= kept <= last]
        if few and not self.exhaustive:
            middle = [kept for kept in places if kept and self.frames[kept - 1].role == "delta"]
            wanted = {*places[:1], *middle[len(middle) // 2 :][:1], self.expect.finish, *places[-1:]}
            places = [kept for kept in places if kept in wanted]
        return ((f"after-{self.site(self.frames[kept - 1])}" if kept else "at-start", kept) for kept in places)

    def offset(self, kept: int) -> int:
        return self.frames[kept - 1].end if kept else 0

    # Recipes. Each returns a function that builds the chunks, one per frame.

    def encode(self, event: Event) -> bytes:
        """An event as a frame, with this source's line endings."""
        return self.framing.encode(event, self.newline)

    def cut(self, kept: int, *added: bytes) -> Chunks:
        """The first frames, then these bytes as they are."""
        return lambda: self.raws[:kept] + [each for each in added if each]

    def splice(self, start: int, stop: int, *frames: bytes, renumber: bool = False) -> Chunks:
        """Frames `start` to `stop` replaced by others."""
        return lambda: self.assemble([*self.raws[:start], *frames, *self.raws[stop:]], start if renumber else None)

    def end_with(self, kept: int, *frames: bytes) -> Chunks:
        """The first frames, then others, numbered and separated as the dialect wants."""
        return lambda: self.assemble([*self.raws[:kept], *frames], kept, tail=False)

    def then(self, kept: int, frames: Callable[[Dialect], list[bytes]]) -> Chunks:
        """The first frames, then others that follow from what has been said by then."""
        return lambda: self.end_with(kept, *frames(self.state(kept)))()

    def each(self, change: Callable[[Frame], bytes]) -> Chunks:
        return lambda: self.assemble([change(frame) for frame in self.frames])

    def with_payloads(self, payloads: Mapping[int, bytes]) -> list[bytes]:
        raws = list(self.raws)
        for index, data in payloads.items():
            raws[index] = self.rewrite(self.frames[index], data)
        return self.assemble(raws)

    def edited(self, frame: Frame, change: Callable[[Json], object]) -> bytes:
        """A frame whose JSON has been changed in place."""
        payload = jsontext.as_object(frame.data)
        change(payload)
        return frame.raw if payload == jsontext.as_object(frame.data) else self.rewrite(frame, jsontext.dumps(payload))

    def assemble(self, raws: list[bytes], renumber_from: int | None = None, tail: bool = True) -> list[bytes]:
        if renumber_from is not None and self.answer.numbered:
            before = (found for raw in reversed(raws[:renumber_from]) if (found := _SEQUENCE.search(raw)))
            numbers = count(next((int(found[2]) + 1 for found in before), 0))
            raws[renumber_from:] = [
                _SEQUENCE.sub(lambda match: b"%s%d" % (match[1], next(numbers)), raw, count=1)
                for raw in raws[renumber_from:]
            ]
        return self.framing.join(raws) + ([self.tail] if tail and self.tail else [])

    def state(self, kept: int) -> Dialect:
        """What the dialect has read after some frames. It is good until the next call."""
        read, state = self._state if self._state[0] <= kept else (0, self.dialect())
        state.read(frame.event for frame in self.frames[read:kept])
        self._state = kept, state
        return state

    def closing(self, state: Dialect, capped: bool) -> list[bytes]:
        """Frames that end the stream in good order, as this provider would."""
        events = state.closing(capped)[: -1 if self.profile == "no-sentinel" else None]
        trailers = self.raws[self.expect.terminal + 1 :] if self.expect.hard_end else []
        return [*map(self.encode, events), *trailers]

    @property
    def sentinel(self) -> bytes:
        """The terminal frame, if it says nothing else."""
        frame = self.frames[self.expect.terminal]
        return frame.raw if frame.role == "terminal" and not frame.pieces else b""
