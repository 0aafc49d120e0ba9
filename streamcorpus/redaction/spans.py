"""A place in a text that must be hidden."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

# How a hidden value bears on matching a request:
#   credential  not at all; replay runs with another key.
#   account     whose cloud account it is. It chooses between recordings, and a stand-in is accepted.
#   private     as any other text does. It is hidden, and must still be the same.
Level = Literal["credential", "account", "private"]
_RANKS: dict[Level, int] = {"credential": 0, "account": 1, "private": 2}


class Span(NamedTuple):
    start: int
    end: int
    kind: str  # as a cassette's `redacted` lists it
    level: Level = "credential"
    number: bool = False  # it is a JSON number, not inside a string


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with none overlapping. Of two that do, the longer one says what the whole is."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda each: (each.start, -each.end, _RANKS[each.level])):
        if kept and span.start < kept[-1].end:
            kept[-1] = kept[-1]._replace(end=max(span.end, kept[-1].end))
        elif span.end > span.start:
            kept.append(span)
    return kept
