"""A healthy stream as a mutator sees it: its sites, and recipes for changing it."""

from collections.abc import Callable, Iterator
from functools import cached_property

from streamcorpus.dialects.outline import Frame, Outline
from streamcorpus.framing import Sse
from streamcorpus.framing.base import Event
from streamcorpus.mutate.labels import Labels

Chunks = Callable[[], list[bytes]]


class Source:
    def __init__(self, outline: Outline, expect: Labels, headers: dict[str, str], exhaustive: bool) -> None:
        self.outline, self.frames, self.dialect = outline, outline.frames, outline.dialect
        self.expect, self.headers, self.exhaustive = expect, headers, exhaustive
        self.newline, self.is_sse = outline.newline, outline.framing is Sse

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

    def _site(self, frame: Frame) -> str:
        return self._names.get(frame.index) or f"event-{frame.index}"

    def sites(self, *roles: str, few: bool = False) -> Iterator[tuple[str, Frame]]:
        """Frames to damage, each with its name. `few` keeps the first and the last of the sample."""
        frames = self.frames if self.exhaustive else [self.frames[index] for index in self._names]
        frames = [frame for frame in frames if not roles or frame.role in roles]
        if few and not self.exhaustive:
            frames = frames[:1] + frames[1:][-1:]
        return ((self._site(frame), frame) for frame in frames)

    def boundaries(self, first: int = 0, last: int | None = None, few: bool = False) -> Iterator[tuple[str, int]]:
        """Places between frames, each with the number of frames before it, from `first` to `last`.

        `few` keeps both ends, the middle of the answer, and both sides of the finish reason.
        """
        last = len(self.frames) if last is None else last
        places = [0, *(index + 1 for index in (range(len(self.frames)) if self.exhaustive else self._names))]
        places = [kept for kept in places if first <= kept <= last]
        if few and not self.exhaustive:
            middle = [kept for kept in places if kept and self.frames[kept - 1].role == "delta"]
            wanted = {
                *places[:1],
                *middle[len(middle) // 2 :][:1],
                self.expect.finish,
                self.expect.finish + 1,
                *places[-1:],
            }
            places = [kept for kept in places if kept in wanted]
        return ((f"after-{self._site(self.frames[kept - 1])}" if kept else "at-start", kept) for kept in places)

    def offset(self, kept: int) -> int:
        return self.frames[kept - 1].end if kept else 0

    # Recipes. Each returns a function that builds the chunks, one per frame.

    def encode(self, event: Event) -> bytes:
        """An event as a frame, with this source's line endings."""
        return self.outline.framing.encode(event, self.newline)

    def cut(self, kept: int, *added: bytes) -> Chunks:
        """The first frames, then these bytes as they are."""
        return lambda: self.outline.raws[:kept] + [each for each in added if each]

    def splice(self, start: int, stop: int, *frames: bytes, renumber: bool = False) -> Chunks:
        """Frames `start` to `stop` replaced by others."""
        return lambda: self.outline.assemble(
            [*self.outline.raws[:start], *frames, *self.outline.raws[stop:]], start if renumber else None
        )

    def end_with(self, kept: int, *frames: bytes) -> Chunks:
        """The first frames, then others, numbered and separated as the dialect wants."""
        return lambda: self.outline.assemble([*self.outline.raws[:kept], *frames], kept, tail=False)

    def each(self, change: Callable[[Frame], bytes]) -> Chunks:
        return lambda: self.outline.assemble([change(frame) for frame in self.frames])

    def rewrite(self, frame: Frame, data: bytes) -> bytes:
        """A frame's bytes with another payload."""
        return self.outline.rewrite(frame, data)
