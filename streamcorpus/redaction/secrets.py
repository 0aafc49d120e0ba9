"""Find secrets in bytes and mask them.

A mask has the length of what it hides, so chunk boundaries and offsets stay where they were, and
it never touches JSON's own syntax, so the stream stays valid.
"""

import json
import os
import re
from collections.abc import Iterable
from hashlib import sha256
from urllib.parse import quote

from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError

_KEY_PREFIXES = (
    "sk- sk_live_ sk_test_ csk- gsk_ hf_ xai- pplx- nvapi- r8_ fw_ tgp_v1_ ghp_ gho_ ghs_ ghu_ github_pat_"
    " glpat- xoxb- xoxp- AIza ya29. org- proj_ wrkspc_"
)
_TOKEN_PREFIXES = ("ABSK", "bedrock-api-key-", "Bearer ")
# The last group of each shape is what gets masked. A shape also matches its own mask, so that a
# key whose start is already hidden in one delta is still followed into the next.
_SHAPES = re.compile(
    "|".join(
        [re.escape(prefix) + r"(\*{8,}[\w-]*|[\w-]{20,})" for prefix in _KEY_PREFIXES.split()]
        + [re.escape(prefix) + r"(\*{8,}[\w+/=.~-]*|[\w+/=.~-]{24,})(?<!\.)" for prefix in _TOKEN_PREFIXES]
        + [prefix + r"([A-Z0-9]{16})\b" for prefix in ("AKIA", "ASIA")]
        + [r"eyJ([\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,})"]
        + [r"arn(?::|%3A)aws[\w-]{0,9}(?:(?::|%3A)[\w-]{0,40}){2}(?::|%3A)(\d{12})"]
    ).encode()
)
_FIELD_NAMES = (
    "api_key|apiKey|api-key|access_token|refresh_token|id_token|client_secret|authorization_token"
    "|private_key|SecretAccessKey|SessionToken|account_id|organization_id"
)
_FIELDS = re.compile(rb'"(?:%s)"\s*:\s*"((?:[^"\\\r\n]|\\.){8,}+)"' % _FIELD_NAMES.encode())
_FORM_FIELDS = re.compile(rb"(?:^|&)(?:%s|password|assertion)=([^&\s]+)" % _FIELD_NAMES.encode())
_RANDOM = re.compile(rb"[A-Za-z0-9*]{16}|\d\D*\d\D*\d\D*\d|\*{8}")
_FINGERPRINT = re.compile(r"([1-9]\d{0,3}):(\w+):(\w+)")
_GLUED = re.compile(rb"(?<!\\)[A-Za-z0-9]\Z")
_STRING = re.compile(jsontext.STRING.decode() + r"(\s*:)?")
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.|.", re.DOTALL)


def _cover(secret: str) -> str:
    """A secret that may stand in JSON as a number stays one."""
    return re.sub(r"\d", "9", secret) if re.fullmatch(r"[\d.]+", secret) else "*" * len(secret)


def _digest(salt: str, secret: str) -> str:
    return sha256((salt + secret).encode(errors="replace")).hexdigest()


class Masker:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        try:
            self._patterns = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise StreamcorpusError(f"redact pattern {error.pattern!r} is not a regular expression: {error}") from None
        self._literals: list[bytes] = []
        self._secrets: set[str] = set()
        self.found: set[str] = set()

    def learn(self, secret: str) -> None:
        """Mask this text wherever it appears, also escaped for JSON or a URL."""
        self._secrets.add(secret)
        escaped = json.dumps(secret)[1:-1]
        forms = {escaped, escaped.replace("/", r"\/"), quote(secret, safe="", errors="replace")}
        spelled = {form.encode(errors="replace") for form in forms} | {jsontext.dumps(secret)[1:-1]}
        self._literals = sorted({*self._literals, *spelled}, key=len, reverse=True)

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
        """Mask whole lines of a body."""
        data = _FIELDS.sub(self._mask_field, self._known(data))
        if self._patterns:
            lines = (line.decode(errors="surrogateescape") for line in data.splitlines(keepends=True))
            data = "".join(map(self._mask_line, lines)).encode(errors="surrogateescape")
        return data

    def form(self, data: bytes) -> bytes:
        return _FORM_FIELDS.sub(self._mask_field, data)

    def text(self, text: str) -> str:
        """Mask plain text, character for character."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, _cover(secret))
        text = self._known(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")
        for pattern in self._patterns:
            text = pattern.sub(lambda match: self._stars("*" * len(match[0]), "patterns"), text)
        return text

    def _stars(self, text: str, kind: str) -> str:
        self.found.add(kind)
        return "*" * len(text.encode(errors="replace"))

    def _known(self, data: bytes) -> bytes:
        for literal in self._literals:
            if literal in data:
                self.found.add("echoed secrets")
                data = data.replace(literal, _cover(literal.decode("latin-1")).encode())
        return _SHAPES.sub(self._mask_shape, data)

    def _mask_shape(self, match: re.Match[bytes]) -> bytes:
        """`task-management-for-remote-teams` holds `sk-` and a long tail, and is no key."""
        secret = match[match.lastindex or 0]
        glued = _GLUED.search(match.string, max(match.start() - 2, 0), match.start())
        if not match[0].startswith(b"arn") and (glued or not _RANDOM.search(secret[:200])):
            return match[0]
        return self._mask_field(match, "key shapes")

    def _mask_field(self, match: re.Match[bytes], kind: str = "credential fields") -> bytes:
        start, end = (position - match.start() for position in match.span(match.lastindex or 0))
        self.found.add(kind)
        return match[0][:start] + b"*" * (end - start) + match[0][end:]

    def _mask_line(self, line: str) -> str:
        for pattern in self._patterns:
            at = 0
            while (match := pattern.search(line, at)) and match.end() > at:
                done, rest = self._mask_span(line, *match.span())
                line, at = done + rest, max(len(done), at + 1)
        return line

    def _mask_span(self, line: str, start: int, end: int) -> tuple[str, str]:
        """The line up to the end of the mask, and the rest. A greedy pattern stops where its string does."""
        end = min(end, len(line.rstrip("\r\n")))
        if not line.removeprefix("data:").lstrip(" ,").startswith(("{", "[", '"')):
            return line[:start] + self._stars(line[start:end], "patterns"), line[max(start, end) :]
        for string in _STRING.finditer(line):
            if string.start() >= end:
                break
            if string[1] is None and string.end() - 1 > start:
                inside = _CHARACTER.finditer(line, string.start() + 1, string.end() - 1)
                hit = [each.span() for each in inside if each.end() > start and each.start() < end]
                if hit:
                    start, end = hit[0][0], hit[-1][1]
                    return line[:start] + self._stars(line[start:end], "patterns"), line[end:]
        self.found.add("patterns")
        return line[:start] + re.sub(r"\d", "9", line[start:end]), line[end:]  # a number stays a number
