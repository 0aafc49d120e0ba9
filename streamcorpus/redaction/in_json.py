"""Secrets by their place in JSON, also in JSON that a string holds, at any depth.

The bytes are walked, not parsed into values, so a body that is cut or damaged is searched too, and
every span is one of the original bytes.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator

from streamcorpus.core import jsontext
from streamcorpus.redaction import in_text
from streamcorpus.redaction.names import Meaning, meaning
from streamcorpus.redaction.spans import Level, Span
from streamcorpus.redaction.values import is_placeholder, looks_generated

STARTS_JSON = re.compile(rb'(?:\xef\xbb\xbf)?(?:data:|error:)?[\s,\[]*+(?:\{\s*+(?:"|\Z)|"[^"\r\n]*+"\s*+[:,\]]|\})')
# A block is a line with the indented ones after it: one event, or one document that is spread over lines.
_BLOCK_END = re.compile(rb'[\r\n](?![ \t\r\n"\]}])')
_TOKEN = re.compile(rb'"((?:[^"\\\r\n]++|\\.)*+)(?:"(\s*+:\s*+(\d{4,}+)?)?|$)|[{}\[\]]', re.MULTILINE)
_ESCAPE = re.compile(rb"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
_DEEPEST = 12  # each level doubles the backslashes, so nothing real comes near
_HOLDS_THE_VALUE = frozenset(b"value key token secret data code stringValue".split())
_GIVES_THE_NAME = frozenset(b"name key Name Key header header_name jsonPath".split())
_OF_A_PAIR = (None, b"value", b"Value", b"stringValue")
_HARMLESS_IN_A_MAP = re.compile(
    rb"(?i)accept.*|content-.*|user-agent|.*-version|.*-beta|name|key|type|title|description|format|\$ref"
)
_FIELDS = "credential fields"


def find(data: bytes, eager: bool, depth: int = 0) -> list[Span]:
    """Every secret in a body, whether it is JSON, events that hold JSON, or plain text."""
    if not (anchors := in_text.anchors(data)):
        return []
    spans: list[Span] = []
    walked: list[int] = []  # where each block of JSON starts and ends
    ends = [*(match.end() for match in _BLOCK_END.finditer(data)), len(data)]
    has_plain_text = False
    for block in dict.fromkeys(bisect_right(ends, anchor) for anchor in anchors):
        start, end = ends[block - 1] if block else 0, ends[block]
        if _is_json(data, start, end, depth):
            spans += _walk(data, start, end, anchors, eager, depth)
            walked += start, end
        else:
            has_plain_text = True
    if has_plain_text:
        spans += (span for span in in_text.find(data, anchors, eager) if not bisect_right(walked, span.start) % 2)
    return spans


def _is_json(data: bytes, start: int, end: int, depth: int) -> bool:
    """At the top, a mask must keep the syntax even of JSON that is cut. Further in, it may be prose."""
    if not STARTS_JSON.match(data, start, end):
        return False
    return depth == 0 or (depth < _DEEPEST and jsontext.parses(data[start:end]))


def _walk(data: bytes, start: int, end: int, anchors: list[int], eager: bool, depth: int) -> Iterator[Span]:
    outer: list[Meaning | None] = []
    holder: Meaning | None = None  # what the name of the enclosing object or array means
    key: bytes | None = None
    label: bytes | None = None  # the name in a pair, such as {"name": …, "value": …}
    for token in _TOKEN.finditer(data, start, end):
        value = token[1]
        if value is None:
            if token[0] in b"{[":
                outer.append(holder)
                holder = holder if key is None else meaning(key)
            elif outer:
                holder = outer.pop()
            key = label = None
        elif token[2]:
            key = value
            if token[3] and meaning(key) == "secret" and not key.endswith((b"s", b"S")):  # not a count of tokens
                yield Span(*token.span(3), _FIELDS, number=True)
        else:
            is_paired = label and key in _OF_A_PAIR and (holder == "map" or meaning(label))
            name = label if is_paired else key
            if key in _GIVES_THE_NAME or (key is None and holder == "map" and label is None and len(outer) > 2):
                label = value
            first, last = token.span(1)
            if value and (name or holder) and (level := _level(name, holder, value, eager, depth)):
                yield Span(first, last, _FIELDS, level)
            elif bisect_left(anchors, first) < bisect_left(anchors, last):
                yield from inside_string(value, first, lambda text: find(text, eager, depth + 1))
            key = None


def _level(name: bytes | None, holder: Meaning | None, value: bytes, eager: bool, depth: int) -> Level | None:
    """How a member's whole value must be hidden, if it must."""
    means = holder if name is None else meaning(name)
    if holder in ("secret", "token") and name in _HOLDS_THE_VALUE:
        means = "secret"
    elif holder == "map" and name and not _HARMLESS_IN_A_MAP.fullmatch(name):
        if means in ("token", "key"):
            means = "secret"
        elif means != "secret":
            return "private" if eager and (b"-" in name or looks_generated(value)) else None
    if means == "secret":
        if eager and depth == 0:  # even a dummy is hidden, so that any other dummy matches it
            return "credential"
        is_sentence = value.count(b" ") >= 2 and b";" not in value and not looks_generated(value)
        return None if is_placeholder(value) or (is_sentence and not eager) else "credential"
    if means not in ("token", "key") or is_placeholder(value):
        return None
    if name and name.lower() in (b"secret", b"cookie", b"credential") and not looks_generated(value):
        return "private" if eager else None
    if not looks_generated(value) or b" " in value.partition(b";")[0].partition(b" ")[2] or value.startswith(b"0x"):
        return None
    if means == "key":
        return "private" if eager else None
    return "credential" if b" " not in value or b"=" in value or value.startswith((b"Bearer", b"Basic")) else None


def unescaped(raw: bytes) -> bytes:
    """The text that the inside of a JSON string stands for. Anything else stays as it is."""
    try:
        return str(jsontext.loads(b'"%s"' % raw)).encode(errors="surrogatepass") if b"\\" in raw else raw
    except ValueError:
        return raw


def inside_string(raw: bytes, offset: int, search: Callable[[bytes], Iterable[Span]]) -> Iterator[Span]:
    """Search the text of a JSON string that starts at `offset`, and give the spans in the string's own bytes."""
    text = unescaped(raw)
    spans = list(search(text))
    in_text_at, shifts = [0], [0]  # after each escape: the place in the text, and how far the bytes are ahead
    for escape in _ESCAPE.finditer(raw) if spans and text != raw else ():
        shifts.append(shifts[-1] + len(escape[0]) - (1 if len(escape[0]) == 2 else len(unescaped(escape[0]))))
        in_text_at.append(escape.end() - shifts[-1])

    def place(at: int) -> int:
        return offset + at + shifts[bisect_right(in_text_at, at) - 1]

    return (span._replace(start=place(span.start), end=place(span.end), number=False) for span in spans)
