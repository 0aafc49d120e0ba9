"""One event is damaged, and the stream goes on."""

import re
from collections.abc import Iterator

from streamcorpus.core import jsontext
from streamcorpus.core.model import Expectation
from streamcorpus.dialects.outline import Frame
from streamcorpus.mutate.conditions import is_sse, is_text
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator

UNREADABLE = "`reject` if the event carries content or the finish reason, otherwise `either`"
DO_NOT_SKIP = "Fail the stream when an event does not parse. Skipping it leaves a hole in the answer."
_LETTER = re.compile(r"[A-Za-z]")


def overwritten(
    source: Source, frame: Frame, span: tuple[int, int], new: bytes, site: str, label: Expectation
) -> Damage:
    """A frame in which some bytes are replaced, whatever that does to its framing."""

    def build() -> list[bytes]:
        raws = source.outline.assemble(list(source.outline.raws))
        raws[frame.index] = frame.raw[: span[0]] + new + frame.raw[span[1] :]
        return raws

    return Damage(site, label, build, frame.start + span[0])


def _json_sites(source: Source, few: bool = False) -> Iterator[tuple[str, Frame]]:
    sites = source.sites("delta", "finish", few=True) if few and not source.exhaustive else source.sites()
    return ((site, frame) for site, frame in sites if frame.data.lstrip().startswith(b"{"))


def _vanished(source: Source, frame: Frame) -> Expectation | None:
    """The label of a stream in which a conforming parser never sees this frame, if it is a plain delta."""
    return source.expect.reordered(frame.index, frame.index + 1, []) if frame.is_plain_delta else None


@mutator("corrupt-json", expects=UNREADABLE, fix=DO_NOT_SKIP)
def corrupt_json(source: Source) -> Iterator[Damage]:
    """Removes the second half, or the last brace, of one event's JSON and keeps the framing."""
    for site, frame in _json_sites(source):
        data = frame.data.rstrip()
        for form, broken in {"half": data[: len(data) // 2], "last-brace": data[:-1]}.items():
            build = source.splice(frame.index, frame.index + 1, source.rewrite(frame, broken))
            offset = frame.start + max(frame.data_start, 0) + len(broken)
            yield Damage(f"{site}:{form}", source.expect.unreadable(frame), build, offset)


@mutator(
    "break-event",
    only_if=is_sse,
    expects="as `corrupt-json` inside the JSON, as `drop-delta` in the field name, `accept` between lines",
    fix=DO_NOT_SKIP,
)
def break_event(source: Source) -> Iterator[Damage]:
    """Writes a blank line or a heartbeat into the middle of a data line, as a racing proxy does."""
    newline = source.newline
    forms = {"blank": newline * 2, "comment-blank": b": ping" + newline * 2, "comment": b": ping" + newline}
    for site, frame in _json_sites(source, few=True):
        if (payload := frame.data_start) < 0:
            continue
        field, size = frame.raw.rfind(b"data:", 0, payload), len(frame.data.rstrip())
        places = [("after-payload", payload + size, source.expect.accept("the break falls between events"))]
        if gone := _vanished(source, frame):
            places += [("in-field-name", field + 2, gone), ("after-colon", field + 5, gone)]
        for name, at, label in places:
            yield overwritten(source, frame, (at, at), forms["blank"], f"{site}:{name}:blank", label)
        for at in range(1, size) if source.exhaustive else [size // 2]:
            for form, text in forms.items():
                name = f"{site}:{'mid-payload' if at == size // 2 else f'byte-{at}'}:{form}"
                yield overwritten(source, frame, (payload + at,) * 2, text, name, source.expect.unreadable(frame))


@mutator(
    "flip-byte",
    only_if=is_text,
    expects="as `corrupt-json` in the JSON's syntax, `accept` in a comment, otherwise `undetectable`",
    fix=DO_NOT_SKIP,
)
def flip_byte(source: Source) -> Iterator[Damage]:
    """Replaces one byte: a letter of the text, the JSON's syntax, a field name or a comment."""
    unscored = source.expect.undetectable("clients may differ on this byte")
    for site, frame in _json_sites(source, few=True):
        if (payload := frame.data_start) < 0:
            continue
        flips = {
            frame.raw.index(b'"', payload) if b'"' in frame.data else payload: (
                "syntax",
                source.expect.unreadable(frame),
            )
        }
        if source.is_sse and (gone := _vanished(source, frame)):
            flips[frame.raw.rfind(b"data:", 0, payload)] = "field-name", gone
        if comment := re.search(rb"(?:^|[\r\n]): ?([ -~])", frame.raw[:payload]):
            flips[comment.start(1)] = "comment", source.expect.accept("only a comment has changed")
        if letter := _flipped_letter(source, frame):
            flips[letter[0]] = "letter", letter[1]
            yield overwritten(source, frame, (letter[0], letter[0] + 1), b"\xff", f"{site}:invalid-utf8", unscored)
        for at in range(len(frame.raw)) if source.exhaustive else sorted(flips):
            name, label = flips.get(at, (f"byte-{at}", unscored))
            new, inside = b"Q" if frame.raw[at] != ord("Q") else b"Z", at - payload
            if label is unscored and 0 <= inside < len(frame.data.rstrip()):
                flipped = frame.data[:inside] + new + frame.data[inside + 1 :]
                intact = jsontext.parses(flipped.decode(errors="replace"))  # as the standard reads a broken character
                label = label if intact else source.expect.unreadable(frame)
            yield overwritten(source, frame, (at, at + 1), new, f"{site}:{name}", label)


def _flipped_letter(source: Source, frame: Frame) -> tuple[int, Expectation] | None:
    strand = source.outline.text_strand
    piece = frame.pieces.get(strand, "")
    letter, literal = _LETTER.search(piece), jsontext.dumps(piece)
    if not letter or frame.raw.count(literal) != 1:
        return None
    flipped = piece[: letter.start()] + ("Q" if letter[0] != "Q" else "Z") + piece[letter.end() :]
    text = "".join(flipped if each is frame else each.pieces[strand] for each in source.outline.carriers(strand))
    at = frame.raw.index(literal) + len(jsontext.dumps(piece[: letter.start()])) - 1
    return at, source.expect.altered({strand: text})
