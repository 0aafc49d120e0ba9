"""Where a mutator applies. Each of these is given to `mutator` as `only_if`."""

from collections.abc import Callable

from streamcorpus.core import jsontext
from streamcorpus.dialects.base import Habit
from streamcorpus.framing import EventStream
from streamcorpus.mutate.source import Source


def is_sse(source: Source) -> bool:
    return source.is_sse


def is_binary(source: Source) -> bool:
    return source.outline.framing is EventStream


def is_text(source: Source) -> bool:
    return not is_binary(source)


def has(habit: Habit) -> Callable[[Source], bool]:
    return lambda source: habit in source.dialect.habits


def opens_with(event_type: str) -> Callable[[Source], bool]:
    return lambda source: jsontext.as_object(source.frames[0].data).get("type") == event_type
