"""The body stops, or goes silent, before it should."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from streamcorpus.core.model import Response
from streamcorpus.dialects.outline import Frame
from streamcorpus.framing import EventStream
from streamcorpus.mutate.conditions import is_sse
from streamcorpus.mutate.labels import lenient
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator

ZONES = "`reject` before the finish reason, `either` up to the terminal event, `accept` after it"
DEMAND_FINISH = "After the loop, raise unless a finish reason arrived. An ordinary EOF proves nothing."
_POSITIONS = {
    "in-string": re.compile(rb'(?:text|content|delta|arguments|json)": ?".'),
    "in-escape": re.compile(rb"\\"),
    "mid-utf8": re.compile(rb"[\xc2-\xf4]"),
}


def positions(source: Source, frame: Frame) -> dict[int, str]:
    """One place of each class inside a frame, by the number of its bytes that come before."""
    raw, whole = frame.raw, source.outline.framing.payload_end(frame.raw)
    if source.outline.framing is EventStream:
        found = {"in-prelude": 6, "in-headers": 20, "in-payload": len(raw) - 6, "in-checksum": len(raw) - 2}
    else:
        payload = max(frame.data_start, 0)
        found = {"in-field-name": raw.rfind(b"data:", 0, payload) + 2} if source.is_sse else {}
        found |= {name: match.end() for name, form in _POSITIONS.items() if (match := form.search(raw, payload))}
        found |= {"mid-payload": (payload + whole) // 2, "after-payload": whole}
        found["between-newlines"] = len(raw) - len(source.newline)
    return {at: name for name, at in reversed(found.items()) if 0 < at < len(raw)}


def cut_inside(source: Source, frame: Frame, at: int, site: str) -> Damage:
    def build() -> list[bytes]:
        return source.cut(frame.index, frame.raw[:at])()

    return Damage(site, source.expect.cut(frame.index, at), build, frame.start + at)


@mutator("cut-at-event", expects=ZONES, fix=DEMAND_FINISH)
def cut_at_event(source: Source) -> Iterator[Damage]:
    """Ends the body between two events, or before the first."""
    for site, kept in source.boundaries(last=len(source.frames) - 1):
        yield Damage(site, source.expect.cut(kept), source.cut(kept), source.offset(kept), "crossed")


@mutator("cut-at-byte", expects=ZONES, fix=DEMAND_FINISH)
def cut_at_byte(source: Source) -> Iterator[Damage]:
    """Ends the body inside an event: in a field name, a string, an escape, a character or the last line break."""
    # An event that repeats the whole answer grows with it, so only its two ends are taken byte by byte.
    edge = 64 if source.dialect.snapshot_keys else 512
    for site, frame in source.sites():
        named, size = positions(source, frame), len(frame.raw)
        for at, position in sorted(named.items()):
            damage = cut_inside(source, frame, at, f"{site}:{position}")
            damage.endings = "clean" if site.startswith("event-") else "crossed"
            yield damage
        if source.exhaustive:
            others = range(size)
        elif frame.index in (source.expect.finish, source.expect.terminal):
            others = range(1, size)
        else:
            continue
        for at in others:
            if at not in named and (source.exhaustive or at < edge or at >= size - edge):
                yield cut_inside(source, frame, at, f"{site}:byte-{at}")


def _stops(source: Source) -> Iterator[Damage]:
    for site, kept in source.boundaries(few=True):
        yield Damage(site, source.expect.cut(kept), source.cut(kept), source.offset(kept))
    for site, frame in source.sites("delta", "finish", few=True):
        yield cut_inside(source, frame, source.outline.framing.payload_end(frame.raw) - 2, f"{site}:inside")


@mutator(
    "abort-transport",
    expects="`reject` before the finish reason, `either` after it",
    fix="Let transport errors reach the caller. Do not catch one and return the text so far.",
)
def abort_transport(source: Source) -> Iterator[Damage]:
    """Breaks the connection: no last chunk, half a chunk, less than Content-Length, or a reset."""
    for damage in _stops(source):
        yield replace(damage, endings=("fin", "short", "rst"))
        if damage.site.endswith(":inside"):

            def torn(damage: Damage = damage) -> Response:
                return replace(damage.response(source), owed=16)

            yield replace(damage, site=f"{damage.site}:half-chunk", build=torn, endings=("fin",))


@mutator(
    "stall",
    expects="`reject` before the finish reason, `either` after it; needs a declared `timeout`",
    fix="Set an idle timeout, and treat it as a failure, not as the end of the answer.",
)
def stall(source: Source) -> Iterator[Damage]:
    """Stops sending and keeps the connection open."""
    for damage in _stops(source):
        if damage.offset < source.frames[source.expect.terminal].end:
            yield replace(damage, expectation=replace(damage.expectation, needs="timeout"), endings=("hold",))


@mutator(
    "stall-with-heartbeat",
    only_if=is_sse,
    expects="`reject`; needs a declared `total_timeout`",
    fix="Keep a deadline that only content resets. An idle timeout never fires while heartbeats arrive.",
)
def stall_with_heartbeat(source: Source) -> Iterator[Damage]:
    """Stops the answer and sends comments without end."""
    pulse = b": keep-alive" + source.newline * 2
    for site, kept in source.boundaries(last=source.expect.finish, few=True):

        def build(kept: int = kept) -> Response:
            return Response(200, source.headers, source.outline.raws[:kept], pulse=pulse)

        expectation = replace(source.expect.cut(kept), needs="total_timeout")
        yield Damage(site, expectation, build, source.offset(kept), ("hold",))


@mutator(
    "hold-open",
    expects="`either`; needs a declared `timeout`",
    fix="Stop reading at the terminal event instead of waiting for the server to close.",
)
def hold_open(source: Source) -> Iterator[Damage]:
    """Sends the whole stream and then keeps the connection open."""
    kept = len(source.frames)
    expectation = lenient(source.expect.accept("the stream is whole", needs="timeout"), "it never closes")
    yield Damage("at-end", expectation, source.cut(kept), source.offset(kept), ("hold",))


@mutator(
    "trim-final-newline",
    expects="`either`; `accept` if only the LF of a CRLF is lost",
    fix="At an ordinary EOF, either parse what is left in the buffer or reject. Never drop it and accept.",
)
def trim_final_newline(source: Source) -> Iterator[Damage]:
    """Removes the line breaks that end the last event, one by one."""
    last = source.frames[-1]
    for at in range(source.outline.framing.payload_end(last.raw), len(last.raw)):
        if source.exhaustive or len(last.raw) - at <= 4:
            yield cut_inside(source, last, at, f"minus-{len(last.raw) - at}")
