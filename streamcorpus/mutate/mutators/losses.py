"""Whole events go missing, come twice or change places."""

import re
from collections.abc import Iterator

from streamcorpus.core import jsontext
from streamcorpus.dialects.outline import Frame
from streamcorpus.framing import EventStream
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator

_EXPECTS = (
    "`undetectable`; `reject` if JSON no longer parses, and with `--strict` where sequence numbers or snapshots show it"
)
_FIX = "In Responses, check `sequence_number` and compare the deltas with their snapshot. Parse tool arguments."
_ID = re.compile(rb'"id"\s*:\s*"([\w-]{8,})"')


def _replaced(source: Source, site: str, old: list[Frame], new: list[Frame]) -> Damage:
    start, stop = old[0].index, old[-1].index + 1
    build = source.splice(start, stop, *(frame.raw for frame in new))
    return Damage(site, source.expect.reordered(start, stop, new), build, old[0].start)


@mutator("drop-delta", expects=_EXPECTS, fix=_FIX)
def drop_delta(source: Source) -> Iterator[Damage]:
    """Removes one content event, or the one with the usage."""
    for site, frame in source.sites("delta", "usage"):
        if frame.is_plain_delta:
            yield _replaced(source, site, [frame], [])
        elif frame.role == "usage":
            build = source.splice(frame.index, frame.index + 1)
            yield Damage(site, source.expect.either("only the usage is lost"), build, frame.start)


@mutator("duplicate-or-swap-delta", expects=_EXPECTS, fix=_FIX)
def duplicate_or_swap_delta(source: Source) -> Iterator[Damage]:
    """Sends one content event twice, or exchanges it with the next."""
    for site, frame in source.sites("delta"):
        if frame.is_plain_delta:
            yield _replaced(source, f"{site}:twice", [frame], [frame, frame])
            pair = source.frames[frame.index : frame.index + 2]
            if len(pair) == 2 and pair[1].is_plain_delta:
                yield _replaced(source, f"{site}:swapped", pair, pair[::-1])


@mutator(
    "drop-opener",
    expects="`either`; `reject` if it alone names a tool, which needs `tool_args` among the validator's checks",
    fix="Reject a delta for a block that never started, and a tool call that has no name.",
)
def drop_opener(source: Source) -> Iterator[Damage]:
    """Removes the event that opens the message, a block or a tool call, and keeps its deltas."""
    names = [
        jsontext.dumps(call.name) for choice in source.outline.answer.choices.values() for call in choice.calls.values()
    ]
    for site, frame in source.sites():
        expectation = source.expect.either("an opening event is lost, and all content is there")
        if frame.names_call and not source.dialect.snapshot_keys:
            following = source.frames[frame.index + 1 : frame.index + 3]
            fragment = next((each for each in following if each.pieces or each.names_call), None)
            if not fragment or not fragment.carries("arguments") or any(name in fragment.data for name in names):
                continue
            expectation = source.expect.reject("a tool call's name is lost", needs="tool_args")
        elif frame.role not in ("start", "opener") or not source.dialect.announces_start:
            continue
        yield Damage(site, expectation, source.splice(frame.index, frame.index + 1), frame.start)


@mutator(
    "restart-stream",
    expects="`reject`, though returning the answer once passes; `undetectable` where no event opens the stream",
    fix="On a second opening event, raise, or throw away what has been read.",
)
def restart_stream(source: Source) -> Iterator[Damage]:
    """Sends part of the stream and then all of it again, as a gateway's retry does."""
    if source.dialect.announces_start and source.outline.answer.started:
        expectation = source.expect.reject("the stream starts again, which doubles its beginning", salvageable=True)
    else:
        expectation = source.expect.undetectable("nothing marks the second start")
    first = next((frame.index for frame in source.frames if frame.pieces), source.expect.finish)
    old = None if source.outline.framing is EventStream else _ID.search(source.outline.raws[0])
    for site, kept in source.boundaries(first + 1, source.expect.finish, few=True):
        yield Damage(site, expectation, source.splice(kept, 0), source.offset(kept))
        if old:

            def renamed(kept: int = kept, old: bytes = old[1]) -> list[bytes]:
                again = [raw.replace(old, old + b"r") for raw in source.outline.raws]
                return source.outline.assemble(source.outline.raws[:kept] + again)

            yield Damage(f"{site}:new-id", expectation, renamed, source.offset(kept))


@mutator(
    "drop-event-names",
    expects="`either`",
    fix="Fall back on the payload's `type`, or reject. Never return an empty answer as a success.",
)
def drop_event_names(source: Source) -> Iterator[Damage]:
    """Removes every `event:` line. Each payload still has its type."""

    def unnamed(frame: Frame) -> bytes:
        return b"".join(line for line in frame.raw.splitlines(keepends=True) if not line.startswith(b"event:"))

    if source.is_sse and source.dialect.announces_start and source.frames[0].name:
        yield Damage("every-event", source.expect.either("the events have no names"), source.each(unnamed))
