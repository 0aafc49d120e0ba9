"""Legal content that trips a careless parser."""

import re
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from streamcorpus.core import jsontext
from streamcorpus.core.model import Response, ToolCall
from streamcorpus.dialects.outline import Frame, Strand
from streamcorpus.mutate.conditions import is_text
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator

_LEGAL = "the stream is whole, and its content is legal"
_SIZES = {"64k": 1 << 16, "128k": 1 << 17, "256k": 1 << 18, "512k": 1 << 19, "1m": 1 << 20}
_EXHAUSTIVE_SIZES = {"4m": 1 << 22, "8m": 1 << 23}


def _with_member(source: Source, frame: Frame, text: str) -> list[bytes]:
    """The text goes into a JSON member that no client knows, so the answer stays as it was."""
    data = frame.data.rstrip()[:-1].rstrip()
    data += (b"" if data.endswith(b"{") else b",") + b'"x_padding":' + jsontext.dumps(text) + b"}"
    return source.outline.with_payloads({frame.index: data})


def _carrier(source: Source) -> Frame:
    return next((frame for frame in source.frames if frame.pieces), source.frames[0])


def _inserted(source: Source, strand: Strand, frame: Frame, at: int, text: str, site: str) -> Damage | None:
    """The text goes into one piece of a strand, and the expected answer changes with it."""
    piece = frame.pieces[strand][:at] + text + frame.pieces[strand][at:]
    payloads = source.outline.respell(strand, {frame.index: piece})
    if payloads[frame.index] == frame.data or len(frame.pieces) > 1:
        return None
    whole = "".join(piece if each is frame else each.pieces[strand] for each in source.outline.carriers(strand))
    expectation = source.expect.accept(_LEGAL)
    if strand == source.outline.text_strand:
        expectation = replace(expectation, text=whole)
    elif strand.kind == "arguments":
        calls = source.outline.answer.first.calls.items()
        changed = (ToolCall(call.name, whole if key == strand.call else call.arguments) for key, call in calls)
        expectation = replace(expectation, tool_calls=tuple(changed))
    return Damage(site, expectation, partial(source.outline.with_payloads, payloads), frame.start)


def _in_text(source: Source, text: str, form: str) -> Iterator[Damage]:
    """In the answer's text where that may change, otherwise in an unknown member."""
    strand = source.outline.text_strand
    carriers = [] if source.expect.json_answer else source.outline.carriers(strand)
    damages = (
        _inserted(source, strand, frame, 0, text, f"text{f'-{frame.index}' if number else ''}:{form}")
        for number, frame in enumerate(carriers if source.exhaustive else carriers[:1])
    )
    if first := next(damages, None):
        yield first
        yield from filter(None, damages)
    elif (frame := _carrier(source)).data.rstrip().endswith(b"}"):
        build = partial(_with_member, source, frame, text)
        yield Damage(f"unknown-member:{form}", source.expect.accept(_LEGAL), build, frame.start)


@mutator(
    "unicode-line-separators",
    expects="`accept`",
    fix="Split at CR and LF only. `str.splitlines`, and `iter_lines` that use it, also split at these.",
)
def unicode_line_separators(source: Source) -> Iterator[Damage]:
    """Puts a raw U+2028, U+2029 or U+0085 inside a JSON string."""
    for character in "\u2028\u2029\x85":
        yield from _in_text(source, f"one{character}two ", f"u{ord(character):04x}")


@mutator(
    "charset-absent",
    only_if=is_text,
    expects="`accept`",
    fix="Decode as UTF-8 whatever the header says. requests falls back on Latin-1 for `text/*`.",
)
def charset_absent(source: Source) -> Iterator[Damage]:
    """Sends a character whose UTF-8 holds the byte 0x85, with and without a charset in the content type."""

    def labelled(damage: Damage, content_type: str) -> Response:
        return replace(damage.response(source), headers=source.headers | {"content-type": content_type})

    bare = source.headers["content-type"].partition(";")[0]
    for form, content_type in {"no-charset": bare, "charset": f"{bare}; charset=utf-8"}.items():
        for damage in _in_text(source, "\u2705 ", form):
            yield replace(damage, build=partial(labelled, damage, content_type))


@mutator(
    "sentinel-in-content",
    expects="`accept`",
    fix="Compare the whole payload with the sentinel, and strip `data:` only from the start of a line.",
)
def sentinel_in_content(source: Source) -> Iterator[Damage]:
    """Puts `[DONE]`, `data: ` or an escaped blank line inside text, thinking or a tool's argument."""
    strands = {s.kind: s for s in source.outline.strands if s.choice == source.outline.text_strand.choice}
    for form, token in {"done": "x[DONE] ", "data": "x data: ", "blank-line": "x\n\ndata: [DONE]\n\n"}.items():
        yield from _in_text(source, token, form)
        damages = []
        if strand := strands.get("thinking"):
            damages.append(_inserted(source, strand, source.outline.carriers(strand)[0], 0, token, f"thinking:{form}"))
        if (strand := strands.get("arguments")) and (place := _in_string_value(source, strand)):
            escaped = jsontext.dumps(token).decode()[1:-1]
            damages.append(_inserted(source, strand, *place, escaped, f"arguments:{form}"))
        yield from filter(None, damages)


def _in_string_value(source: Source, strand: Strand) -> tuple[Frame, int] | None:
    carriers = source.outline.carriers(strand)
    opening = re.match(r'[^"]*"[^"\\]*"\s*:\s*"', "".join(frame.pieces[strand] for frame in carriers))
    at = opening.end() if opening else -1
    for frame in carriers:
        if 0 <= at <= len(frame.pieces[strand]):
            return frame, at
        at -= len(frame.pieces[strand])
    return None


@mutator(
    "huge-line",
    expects="`accept` up to 4 MiB, `either` above",
    fix="Do not cap a line below a few MiB, and do not scan the buffer again on every read.",
    patience=60,
)
def huge_line(source: Source) -> Iterator[Damage]:
    """Grows one event past 64, 128, 256 and 512 KiB and 1 MiB, and with `--exhaustive` past 4 and 8 MiB."""
    sizes = _SIZES | (_EXHAUSTIVE_SIZES if source.exhaustive else {})
    for site, frame in {"content": _carrier(source), "finish": source.frames[source.expect.finish]}.items():
        if not frame.data.rstrip().endswith(b"}"):
            continue
        for name, size in sizes.items():
            if source.exhaustive or site == "content" or name == "64k":

                def build(frame: Frame = frame, size: int = size) -> list[bytes]:
                    return _with_member(source, frame, "x" * size)

                label = source.expect.either if name == "8m" else source.expect.accept
                yield Damage(f"{site}:{name}", label("the stream is whole, and one line is long"), build, frame.start)


@mutator(
    "split-surrogate-pair",
    expects="`either`",
    fix="Rejoin the halves: `text.encode('utf-16', 'surrogatepass').decode('utf-16')`.",
)
def split_surrogate_pair(source: Source) -> Iterator[Damage]:
    """Ends one delta with the first half of an escaped surrogate pair, and starts the next with the second."""
    strand, sites = source.outline.text_strand, 0
    for frame in source.outline.carriers(strand):
        piece = frame.pieces[strand]
        wide = re.search("[\U00010000-\U0010ffff]", piece)
        if not wide or frame.role != "delta" or len(frame.pieces) > 1 or (sites and not source.exhaustive):
            continue
        high, low = divmod(ord(wide[0]) - 0x10000, 0x400)
        halves = piece[: wide.start()] + chr(0xD800 + high), chr(0xDC00 + low) + piece[wide.end() :]
        raws = [
            source.rewrite(frame, source.outline.respell(strand, {frame.index: half})[frame.index]) for half in halves
        ]
        if frame.raw not in raws:
            build = source.splice(frame.index, frame.index + 1, *raws, renumber=True)
            site, sites = f"event-{frame.index}" if sites else "first-pair", sites + 1
            yield Damage(site, source.expect.either("a character is split over two deltas"), build, frame.start)
