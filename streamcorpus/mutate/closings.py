"""How a source would end in good order, for the mutators that end it early."""

from collections.abc import Callable

from streamcorpus.dialects.base import Dialect
from streamcorpus.mutate.source import Chunks, Source


def sentinel_of(source: Source) -> bytes:
    """The terminal frame, if it says nothing else."""
    frame = source.frames[source.expect.terminal]
    return frame.raw if frame.role == "terminal" and not frame.pieces else b""


def closing(source: Source, state: Dialect, capped: bool, edit: Callable[[bytes], bytes] = bytes) -> list[bytes]:
    """Frames that end the stream after what `state` has read, as this provider would. `edit` changes each payload."""
    expect = source.expect
    events = state.closing(capped)[: -1 if expect.profile == "no-sentinel" else None]
    trailers = source.outline.raws[expect.terminal + 1 :] if expect.hard_end else []
    return [*(source.encode((name, edit(data))) for name, data in events), *trailers]


def then(source: Source, kept: int, frames: Callable[[Dialect], list[bytes]]) -> Chunks:
    """The first frames, then others that follow from what has been said by then."""
    return lambda: source.end_with(kept, *frames(source.outline.state(kept)))()
