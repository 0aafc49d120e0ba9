"""The same bytes, arriving in other pieces."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Build, Damage, mutator

SAME = "the bytes are the same, in other chunks"
_CHARACTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")
_EDGE = 1024  # chunks at each end; the middle of a long stream would show nothing new and take seconds
_IN_FIELD_NAME = 2  # neither piece of `data:` starts a line that a client knows, so one can be lost in silence


def divided(source: Source, places: Iterable[int]) -> Build:
    def build() -> list[bytes]:
        body = b"".join(source.outline.raws) + source.outline.tail
        return [body[start:end] for start, end in pairwise([0, *places, len(body)]) if end > start]

    return build


@mutator("rechunk", expects="`accept`", fix="Buffer across reads. A read is not an event.", patience=10)
def rechunk(source: Source) -> Iterator[Damage]:
    """Delivers the body in one piece, in two, or in pieces of 1, 7 or 64 bytes."""
    legal, total = source.expect.accept(SAME), source.offset(len(source.frames))
    yield Damage("one-piece", legal, divided(source, ()))
    for size in (1, 7, 64):
        places = range(size, total, size)
        some = places if len(places) <= 2 * _EDGE else [*places[:_EDGE], *places[-_EDGE:]]
        yield Damage(f"pieces-of-{size}", legal, divided(source, some))
    for site, frame in source.sites("delta", "finish", few=True) if not source.exhaustive else source.sites():
        middle = len(frame.raw) // 2
        for at in range(len(frame.raw)) if source.exhaustive else [_IN_FIELD_NAME, middle]:
            name = f"{site}:{'middle' if at == middle else f'byte-{at}'}"
            yield Damage(name, legal, divided(source, [frame.start + at]), frame.start + at)


@mutator(
    "split-utf8",
    expects="`accept`",
    fix="Use an incremental decoder, or split lines as bytes and decode each whole line.",
)
def split_utf8(source: Source) -> Iterator[Damage]:
    """Puts a chunk boundary inside a character of two, three or four bytes."""
    widths: set[int] = set()
    for frame in source.frames:
        payload, data = frame.data_start, frame.data
        if payload < 0 or data.isascii():
            continue
        for character in _CHARACTER.finditer(data):
            width, start = len(character[0]), frame.start + payload + character.start()
            if width in widths and not source.exhaustive:
                continue
            name = f"byte-{start}" if width in widths else f"{width}-byte-character"
            widths.add(width)
            for at in range(start + 1, start + width):
                yield Damage(f"{name}:after-{at - start}", source.expect.accept(SAME), divided(source, [at]), at)
