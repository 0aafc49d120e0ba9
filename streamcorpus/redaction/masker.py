"""Hide secrets in one exchange: those that can be found, and those that its request gave away.

In a response, a mask has the length of what it hides, so chunk boundaries and offsets stay where
they were. It never touches JSON's own syntax, so the stream stays valid.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from itertools import groupby
from urllib.parse import quote, unquote

from streamcorpus.core import jsontext
from streamcorpus.redaction import in_json, markers, patterns
from streamcorpus.redaction.spans import Level, Span, merged
from streamcorpus.redaction.values import is_placeholder

_ECHOES = "echoed secrets"
_FINGERPRINT = re.compile(r"([1-9]\d{0,3}):(\w+):(\w+)")
_NUMBER = re.compile(rb"[\d.]+")
_NOT_A_BREAK = re.compile(r"[^\r\n]")
_ASTERISKS = bytes(byte if byte in b"\r\n" else ord("*") for byte in range(256))
_IS_A_KEY = re.compile(rb'"\s*:')
_SPEAKS_OF_ACCOUNT = re.compile(rb"(?i)(?:project|resource|account|tenant|workspace|organi[sz]ation)\w*\W{1,6}\Z")
_SEARCHED_ONE_BY_ONE = 12


def _digest(salt: str, secret: str) -> str:
    return sha256((salt + secret).encode(errors="replace")).hexdigest()


class Masker:
    def __init__(self, user_patterns: Iterable[str] = ()) -> None:
        self._patterns = patterns.compiled(user_patterns)
        self._secrets: set[str] = set()
        self._spellings: dict[bytes, tuple[Level, bytes]] = {}  # of each learned value, with the value
        self._searches: list[re.Pattern[bytes]] | None = []
        self.words_too = False  # a name that is also a word is masked wherever it stands
        self.found: set[str] = set()

    def learn(self, secret: str, level: Level = "credential", any_word: bool = False) -> None:
        """Mask this text wherever it is echoed, also escaped for JSON or a URL."""
        # A dummy key such as `ollama` or `not-needed` is also an ordinary word, and is left alone.
        is_word = not any_word and len(secret) < (16 if secret.replace("-", "").isalpha() else 8)
        if secret in self._secrets or markers.is_hidden(secret) or (len(secret) < 4 if level == "account" else is_word):
            return
        self._secrets.add(secret)
        escaped = json.dumps(secret)[1:-1]
        forms = {escaped, escaped.replace("/", r"\/"), json.dumps(escaped)[1:-1], quote(secret, "", errors="replace")}
        plain = secret.encode(errors="surrogatepass")
        spelled = {form.encode(errors="replace") for form in forms} | {jsontext.dumps(secret)[1:-1]}
        self._spellings |= dict.fromkeys(spelled, (level, plain))
        self._searches = None

    def fingerprints(self) -> tuple[str, ...]:
        """Enough to know each learned secret again, and not enough to read it."""
        salt = os.urandom(8).hex()
        return tuple(f"{len(secret)}:{salt}:{_digest(salt, secret)}" for secret in self._secrets)

    def recall(self, fingerprints: Iterable[str], text: str) -> None:
        """Learn the secrets that have these fingerprints, if the text holds them."""
        for parts in filter(None, map(_FINGERPRINT.fullmatch, fingerprints)):
            length = int(parts[1])
            for word in set(re.findall(rf"\S{{{length},}}", text)):
                for start in range(len(word) - length + 1):
                    if _digest(parts[2], word[start : start + length]) == parts[3]:
                        self.learn(word[start : start + length])

    def wire(self, data: bytes) -> bytes:
        """Mask whole lines of a response."""
        spans = [*in_json.find(data, eager=False), *self._echoes(data)]
        if self._patterns:
            spans += patterns.in_body(self._patterns, data)
        return self._hidden(data, spans, _same_bytes) if spans else data

    def text(self, text: str, eager: bool = False) -> str:
        """Mask plain text, character for character."""
        data = text.encode(errors="surrogatepass")
        spans = [*in_json.find(data, eager, depth=1), *self._echoes(data), *patterns.in_text(self._patterns, data)]
        spans += (Span(*at, _ECHOES) for secret in self._secrets if '"' in secret for at in _places(secret, data))
        return self._hidden(data, spans, _same_characters).decode(errors="surrogatepass") if spans else text

    def request(self, body: bytes) -> bytes:
        """Put markers into a request's body, and learn the secrets that it holds."""
        spans = in_json.find(body, eager=True)
        for span in spans:
            value = in_json.unescaped(in_json.unescaped(body[span.start : span.end]))
            if span.level != "private" and len(value) < 4096 and not is_placeholder(value):
                secret = value.decode(errors="replace").removeprefix("Bearer ").removeprefix("Basic ")
                for form in {secret, unquote(secret)}:
                    self.learn(form, span.level)
        spans += self._echoes(body)
        if self._patterns:
            spans += patterns.in_body(self._patterns, body)
        return self._hidden(body, spans, self._marker) if spans else body

    def in_url(self, url: str) -> str:
        """Put markers where a URL holds a key, an echo or a match of a pattern."""
        data = url.encode(errors="surrogatepass")
        spans = [span for span in in_json.find(data, eager=False, depth=1) if span.kind == "key shapes"]
        spans += [*self._echoes(data), *patterns.in_text(self._patterns, data)]
        marked = self._hidden(data, spans, lambda value, span: markers.in_url(value.decode(), span.level).encode())
        return marked.decode(errors="surrogatepass")

    def _marker(self, value: bytes, span: Span) -> bytes:
        if markers.is_hidden(value.decode("latin-1")) and (span.level != "credential" or value.startswith(b"<")):
            return value
        marker = markers.in_body(self._spellings.get(value, (None, value))[1], span.level)
        return b'"%s"' % marker if span.number else marker

    def _hidden(self, data: bytes, spans: list[Span], cover: Callable[[bytes, Span], bytes]) -> bytes:
        pieces, at = list[bytes](), 0
        if b"redacted" in data.lower():  # what is hidden already stays as it is
            taken = [marker.span() for marker in markers.MARKER.finditer(data.decode("latin-1"))]
            inside = {place for start, end in taken for place in range(start, end)}
            spans = [span for span in spans if not (span.start in inside and span.end - 1 in inside)]
        for span in merged(spans):
            value = data[span.start : span.end]
            covered = cover(value, span)
            pieces += data[at : span.start], covered
            at = span.end
            if covered != value:
                self.found.add(span.kind)
        return b"".join([*pieces, data[at:]])

    def _echoes(self, data: bytes) -> Iterator[Span]:
        if self._searches is None:
            self._searches = _searches(self._spellings)
        for search in self._searches:
            for match in search.finditer(data):
                start, end = match.span()
                level = self._spellings[match[0]][0]
                if level != "account" or self._names_the_account(data, start, end):
                    bare = _NUMBER.fullmatch(match[0]) and re.search(rb'"\s*:\s*\Z', data[max(start - 8, 0) : start])
                    yield Span(start, end, _ECHOES, level, bool(bare) and data[end : end + 1] in b",}] \n")

    def _names_the_account(self, data: bytes, start: int, end: int) -> bool:
        """A project may be called `demo`. Such a name counts only where the words before it say what it is."""
        before, name = data[max(start - 24, 0) : start], data[start:end]
        glued = before[-1:].isalnum() and not re.search(rb"(?:\\[nrt]|%[0-9A-F]{2})\Z", before)
        if glued or data[end : end + 1].isalnum() or _IS_A_KEY.match(data, end):
            return False
        is_word = name.isalpha() or len(name) < 6
        return not is_word or self.words_too or bool(_SPEAKS_OF_ACCOUNT.search(before))


def _searches(spellings: Iterable[bytes]) -> list[re.Pattern[bytes]]:
    """One scan for each of a few secrets. For many, one scan that branches on the first two bytes."""
    ordered = sorted(spellings, reverse=True)
    if len(ordered) <= _SEARCHED_ONE_BY_ONE:
        return [re.compile(re.escape(each)) for each in ordered]

    def branches(values: Iterable[bytes], levels: int) -> bytes:
        if not levels:
            return b"|".join(map(re.escape, values))
        groups = groupby(values, lambda value: value[:1])
        return b"|".join(
            re.escape(first) + b"(?:%s)" % branches((each[1:] for each in rest), levels - 1) for first, rest in groups
        )

    return [re.compile(branches(ordered, 2))]


def _places(secret: str, data: bytes) -> Iterator[tuple[int, int]]:
    return (match.span() for match in re.finditer(re.escape(secret.encode(errors="surrogatepass")), data))


def _same_bytes(value: bytes, span: Span) -> bytes:
    """A secret that may stand in JSON as a number stays one."""
    if span.number or (span.kind != "patterns" and _NUMBER.fullmatch(value)):
        return re.sub(rb"\d", b"9", value)
    return value.translate(_ASTERISKS)


def _same_characters(value: bytes, span: Span) -> bytes:
    if _NUMBER.fullmatch(value):
        return re.sub(rb"\d", b"9", value)
    return _NOT_A_BREAK.sub("*", value.decode(errors="surrogatepass")).encode()
