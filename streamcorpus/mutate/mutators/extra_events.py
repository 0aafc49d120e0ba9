"""Events that are not part of the answer."""

from collections.abc import Iterator

from streamcorpus.core import jsontext
from streamcorpus.dialects.base import HEARTBEAT
from streamcorpus.mutate.conditions import is_sse
from streamcorpus.mutate.mutators.sse_forms import between_events
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator


@mutator(
    "heartbeat-event",
    only_if=is_sse,
    expects="`accept`; `either` for an unknown event type in Responses",
    fix="Skip event types that you do not know, and depend on no ping.",
)
def heartbeat_event(source: Source) -> Iterator[Damage]:
    """Inserts or drops the dialect's no-op event, or inserts an event of a type that does not exist yet."""
    if not (heartbeats := source.outline.answer.heartbeats()):
        return
    legal, unknown = source.expect.accept(HEARTBEAT), source.expect.either("an event has a type that no SDK knows")
    for site, kept in source.boundaries(1, source.expect.terminal, few=True):
        for form, (event, why_skipped) in heartbeats.items():
            expectation = source.expect.accept(why_skipped) if why_skipped else unknown
            build = source.splice(kept, kept, source.encode(event), renumber=True)
            yield Damage(f"{site}:{form}", expectation, build, source.offset(kept))
    for site, frame in source.sites("ping"):
        build = source.splice(frame.index, frame.index + 1, renumber=True)
        yield Damage(f"{site}:dropped", legal, build, frame.start)


@mutator(
    "trailing-event",
    only_if=is_sse,
    expects="`accept`; `either` if it is content",
    fix="Stop at the terminal event, or ignore what follows it.",
)
def trailing_event(source: Source) -> Iterator[Damage]:
    """Adds a comment, a metadata event or more content after the terminal event."""
    end, legal = len(source.frames), source.expect.accept("what follows the terminal event changes nothing")
    metadata = ("metadata" if source.frames[0].name else "", jsontext.dumps({"type": "metadata", "cost": 0}))
    tails = {"comment": (b": done" + source.newline * 2, legal), "metadata": (source.encode(metadata), legal)}
    if source.expect.hard_end and (deltas := [frame for frame in source.frames if frame.role == "delta"]):
        tails["content"] = deltas[-1].raw, source.expect.either("content follows the terminal event")
    for site, (raw, expectation) in tails.items():
        yield Damage(site, expectation, source.splice(end, end, raw, renumber=True), source.offset(end))


@mutator(
    "empty-data-event",
    only_if=is_sse,
    expects="`either`",
    fix="Skip an event whose data is empty, or reject the stream.",
)
def empty_data_event(source: Source) -> Iterator[Damage]:
    """Inserts an event whose data line is empty."""
    for site, build, offset in between_events(source, b"data:"):
        yield Damage(site, source.expect.either("an event is empty, which is not JSON"), build, offset)


@mutator(
    "non-json-data",
    only_if=is_sse,
    expects="`either`",
    fix="Skip the heartbeats that you know by their exact text, and fail on anything else that does not parse.",
)
def non_json_data(source: Source) -> Iterator[Damage]:
    """Inserts a heartbeat as plain text in a data line."""
    for site, build, offset in between_events(source, b"data: keep-alive"):
        yield Damage(site, source.expect.either("an event is plain text, not JSON"), build, offset)


@mutator(
    "null-data",
    only_if=is_sse,
    expects="`either`",
    fix="Skip an event whose data is `null`, or reject the stream. Not all JSON is an object.",
)
def null_data(source: Source) -> Iterator[Damage]:
    """Inserts a heartbeat whose data is JSON's `null`."""
    for site, build, offset in between_events(source, b"data: null"):
        yield Damage(site, source.expect.either("an event is null, not an object"), build, offset)
