"""The user's own patterns. A match in JSON is cut down to one value, so that a greedy one breaks no syntax."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.redaction.in_json import inside_string
from streamcorpus.redaction.spans import Span

_KIND = "patterns"
_VALUE = re.compile(rb"(%s)(\s*+:)?|-?\d[\d.eE+-]*+" % jsontext.STRING)
_ESCAPE = re.compile(rb"\\u[dD][89abAB]..\\u....|\\u....|\\.")


def compiled(patterns: Iterable[str], what: str = "redact") -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise StreamcorpusError(f"{what} pattern {error.pattern!r} is not a regular expression: {error}") from None


def in_text(patterns: list[re.Pattern[str]], data: bytes) -> Iterator[Span]:
    text = data.decode(errors="surrogateescape")
    for pattern in patterns:
        characters = offset = 0
        for match in pattern.finditer(text):
            start = offset + len(text[characters : match.start()].encode(errors="surrogateescape"))
            characters, offset = match.end(), start + len(match[0].encode(errors="surrogateescape"))
            yield Span(start, offset, _KIND, "private")


def in_body(patterns: list[re.Pattern[str]], data: bytes) -> Iterator[Span]:
    offset = 0
    for line in data.splitlines(keepends=True):
        content = line.rstrip(b"\r\n")
        is_json = content.removeprefix(b"data:").lstrip(b" ,\t").startswith((b"{", b"[", b'"'))
        for span in _in_json_line(patterns, content) if is_json else in_text(patterns, content):
            yield span._replace(start=offset + span.start, end=offset + span.end)
        offset += len(line)


def _in_json_line(patterns: list[re.Pattern[str]], line: bytes) -> Iterator[Span]:
    matches = list(in_text(patterns, line))
    if not matches and b"\\" not in line:
        return
    values = [value for value in _VALUE.finditer(line) if not value[2]]
    for value in values:
        if value[1] and b"\\" in value[1]:  # its text may match where its escapes do not
            yield from inside_string(value[1][1:-1], value.start() + 1, lambda text: in_text(patterns, text))
    ends = [value.end() - bool(value[1]) for value in values]
    escapes = [edge for escape in _ESCAPE.finditer(line) for edge in escape.span()] if matches else []
    for match in matches:
        index = bisect_right(ends, match.start)
        if index == len(values) or values[index].start() >= match.end:
            continue
        if not (value := values[index])[1]:
            yield Span(*value.span(), _KIND, "private", number=True)
            continue
        start, end = max(match.start, value.start() + 1), min(match.end, ends[index])
        yield Span(_outside(escapes, start, -1), _outside(escapes, end, 0), _KIND, "private")
        if match.end > value.end():  # a greedy pattern stopped with its string, and may match again after it
            for later in values[index + 1 : bisect_right(ends, match.end) + 1]:
                if later[1]:
                    yield from inside_string(later[1][1:-1], later.start() + 1, lambda text: in_text(patterns, text))


def _outside(escapes: list[int], at: int, side: int) -> int:
    """The nearest place on one side that is not inside an escape."""
    index = bisect_right(escapes, at)
    return escapes[index + side] if index % 2 and escapes[index - 1] != at else at
