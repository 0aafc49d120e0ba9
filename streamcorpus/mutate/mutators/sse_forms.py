"""The same events, written in other ways that the SSE standard allows."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json
from streamcorpus.dialects.conversation import objects
from streamcorpus.dialects.outline import Frame
from streamcorpus.framing import Ndjson
from streamcorpus.framing.base import BOM
from streamcorpus.mutate.conditions import has, is_sse
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator

Change = Callable[[list[bytes]], list[bytes]]  # of a frame's lines, the blank one included
LEGAL = "the events are the same, in another legal form"
_USE_A_PARSER = "Use a conforming SSE parser instead of matching lines by hand."
_TOKEN = re.compile(jsontext.STRING + rb"|[{\[,]")


def _changed(source: Source, change: Change, frame: Frame) -> bytes:
    return b"".join(line + source.newline for line in change(frame.raw.splitlines()))


def _everywhere_and_alone(source: Source, change: Change, form: str = "") -> Iterator[Damage]:
    legal, changed = source.expect.accept(LEGAL), partial(_changed, source, change)
    if any(changed(frame) != frame.raw for frame in source.frames):
        yield Damage(f"every-event{form}", legal, source.each(changed))
    for site, frame in source.sites("delta", "finish", "terminal", few=True):
        if (raw := changed(frame)) != frame.raw:
            yield Damage(site + form, legal, source.splice(frame.index, frame.index + 1, raw), frame.start)


def between_events(source: Source, *lines: bytes) -> Iterator[tuple[str, Callable[[], list[bytes]], int]]:
    """A block of lines at each boundary: the site, the recipe and the offset."""
    block = b"".join(line + source.newline for line in (*lines, b""))
    for site, kept in source.boundaries(few=True):
        yield site, source.splice(kept, kept, block), source.offset(kept)


def _before_data(added: bytes, lines: list[bytes]) -> list[bytes]:
    at = next(position for position, line in enumerate(lines) if line.startswith(b"data"))
    return [*lines[:at], added, *lines[at:]]


def _spread(lines: list[bytes], gaps: int = 0) -> list[bytes]:
    """Break data lines after the JSON's commas and opening brackets: all of them, or the first few."""
    spread = []
    for line in lines:
        ends = [0]
        if re.match(rb"data: ?\{", line):
            ends += [token.end() for token in _TOKEN.finditer(line) if len(token[0]) == 1][: gaps or None]
        parts = [line[start:end] for start, end in zip(ends, [*ends[1:], len(line)], strict=True)]
        spread += [parts[0], *(b"data: " + part for part in parts[1:])]
    return spread


@mutator(
    "line-endings",
    only_if=lambda source: source.is_sse or source.outline.framing is Ndjson,
    expects="`accept`",
    fix="End a line at LF, CRLF or a lone CR.",
)
def line_endings(source: Source) -> Iterator[Damage]:
    """Rewrites the line endings as CRLF, LF, CR or a mixture. NDJSON takes CRLF and LF."""

    def rewritten(endings: list[bytes]) -> list[bytes]:
        ending = cycle(endings)
        return [b"".join(line + next(ending) for line in raw.splitlines()) for raw in source.outline.raws]

    styles = {"crlf": [b"\r\n"], "lf": [b"\n"]}
    if source.is_sse:
        styles |= {"cr": [b"\r"], "mixed": [b"\r", b"\r\n", b"\n"]}  # a CR before an LF would fuse with it
    for site, endings in styles.items():
        if endings != [source.newline]:
            yield Damage(site, source.expect.accept(LEGAL), partial(rewritten, endings))


@mutator(
    "split-crlf",
    only_if=is_sse,
    expects="`accept`",
    fix="After a read that ends in CR, drop an LF that starts the next one.",
    patience=10,
)
def split_crlf(source: Source) -> Iterator[Damage]:
    """Uses CRLF, with a chunk boundary between each CR and its LF."""

    def split(change: Change) -> list[bytes]:
        lines = [line for raw in source.outline.raws for line in change(raw.splitlines())]
        return [lines[0] + b"\r", *(b"\n" + line + b"\r" for line in lines[1:]), b"\n"]

    yield Damage("every-line", source.expect.accept(LEGAL), partial(split, list))
    yield Damage("two-line-data", source.expect.accept(LEGAL), partial(split, partial(_spread, gaps=1)))


@mutator("no-space-after-colon", only_if=is_sse, expects="`accept`", fix="The space after a field's colon is optional.")
def no_space_after_colon(source: Source) -> Iterator[Damage]:
    """Removes the space after each field's colon."""
    return _everywhere_and_alone(
        source, lambda lines: [re.sub(rb"^(data|event|id|retry): (?! )", rb"\1:", line) for line in lines]
    )


@mutator(
    "insert-comment", only_if=is_sse, expects="`accept`", fix="Skip lines that start with a colon, wherever they are."
)
def insert_comment(source: Source) -> Iterator[Damage]:
    """Inserts a comment between events, or between the lines of one."""
    for site, build, offset in between_events(source, b": keep-alive"):
        yield Damage(site, source.expect.accept(LEGAL), build, offset)
    yield from _everywhere_and_alone(source, partial(_before_data, b": keep-alive"), ":before-data")
    yield from _everywhere_and_alone(source, lambda lines: [*lines[:-1], b": keep-alive", b""], ":after-data")


@mutator(
    "id-then-comment", only_if=is_sse, expects="`accept`", fix="A block with no data is no event, even after an `id`."
)
def id_then_comment(source: Source) -> Iterator[Damage]:
    """Gives the events ids, then inserts a comment and a blank line."""

    def build(kept: int) -> list[bytes]:
        raws = [_changed(source, partial(_before_data, b"id: %d" % frame.index), frame) for frame in source.frames]
        return [*raws[:kept], b": keep-alive" + source.newline * 2, *raws[kept:]]

    for site, kept in source.boundaries(1, few=True):
        yield Damage(site, source.expect.accept(LEGAL), partial(build, kept), source.offset(kept))


@mutator(
    "dataless-block",
    only_if=is_sse,
    expects="`accept`",
    fix="A block with no `data` field is no event. Do not parse it.",
)
def dataless_block(source: Source) -> Iterator[Damage]:
    """Inserts a block with only `retry`, only `id` or only `event`, or one more blank line."""
    for form, lines in {"retry": [b"retry: 3000"], "id": [b"id: 7"], "event": [b"event: ping"], "blank": []}.items():
        for site, build, offset in between_events(source, *lines):
            yield Damage(f"{site}:{form}", source.expect.accept(LEGAL), build, offset)


@mutator("extra-fields", only_if=is_sse, expects="`accept`", fix=_USE_A_PARSER)
def extra_fields(source: Source) -> Iterator[Damage]:
    """Adds `id`, `retry` or an unknown field to events, or moves the `event` line after the data."""

    def name_last(lines: list[bytes]) -> list[bytes]:
        start = max((at + 1 for at, line in enumerate(lines[:-1]) if not line), default=0)
        return [*lines[:start], *sorted(lines[start:-1], key=lambda line: line.startswith(b"event:")), b""]

    for form, line in {"id": b"id: 7", "retry": b"retry: 3000", "unknown": b"trace: 7f3a"}.items():
        yield from _everywhere_and_alone(source, partial(_before_data, line), f":{form}")
    yield from _everywhere_and_alone(source, name_last, ":name-last")


@mutator(
    "multiline-data",
    only_if=is_sse,
    expects="`accept`",
    fix="Join an event's `data` lines with LF before parsing them.",
)
def multiline_data(source: Source) -> Iterator[Damage]:
    """Spreads each payload over several data lines, breaking it between JSON tokens."""
    return _everywhere_and_alone(source, _spread)


@mutator(
    "leading-bom", only_if=is_sse, expects="`accept`", fix="Strip one byte order mark at the very start of the body."
)
def leading_bom(source: Source) -> Iterator[Damage]:
    """Puts a byte order mark before the first event, whole or split over chunks.

    Losing a chat chunk that holds only the role changes nothing, so the first content also takes its place.
    """
    legal, first = source.expect.accept(LEGAL), source.outline.raws[0]
    yield Damage("whole", legal, source.splice(0, 1, BOM + first))
    yield Damage("split", legal, source.splice(0, 1, BOM[:1], BOM[1:2], BOM[2:] + first))
    content = next((frame for frame in source.frames if frame.pieces or frame.names_call), None)
    if content and content.index and has("chat-chunks")(source) and len(source.outline.answer.choices) == 1:
        opening = source.outline.edited(content, _give_role).lstrip()
        yield Damage("content-first", legal, source.splice(0, content.index + 1, BOM + opening))
        yield Damage("content-first:split", legal, source.splice(0, content.index + 1, BOM[:1], BOM[1:] + opening))


def _give_role(payload: Json) -> None:
    for delta in objects(jsontext.pluck(payload, "choices.*.delta")):
        delta["role"] = "assistant"
