"""What stands for a hidden value in a stored request, and whether a live request fits it.

A response keeps its length, so there a mask is asterisks. A request must only match again, so there
it is a marker. That of a credential says nothing. Any other carries a tag, by which two requests
that differ only in what is hidden are still told apart.
"""

import re
from collections.abc import Container
from functools import lru_cache
from hashlib import scrypt

from streamcorpus.redaction.in_json import unescaped
from streamcorpus.redaction.spans import Level
from streamcorpus.redaction.values import is_stand_in

WORD = "REDACTED"
DUMMY_KEY = "streamcorpus-dummy-key"
_IN_BODY = r"<redacted[-\w]*>"
_IN_URL = rf"{WORD}(?:-own)?(?:-[0-9a-f]{{6}})*|(?<=//)redacted(?=\.)"
MARKER = re.compile(f"{_IN_BODY}|{_IN_URL}")
OF_URL = re.compile(_IN_URL)
OF_BODY = re.compile(_IN_BODY)
OF_FIRST_RELEASE = re.compile(rf"{_IN_BODY}|\*+")  # 0.1.0 put asterisks into requests too, and masked other things
_ONE_VALUE = re.compile(r'[^\s"&]+')
_ECHOED_MASK = re.compile(r"\*{3,}|9{4,}")
_LONGEST = 1 << 16


@lru_cache(maxsize=4096)
def tag(value: bytes) -> str:
    """Slow to compute and only 24 bits long, because what it stands for may be easy to guess."""
    return scrypt(unescaped(value), salt=b"streamcorpus", n=1024, r=8, p=1, dklen=3).hex()


def _suffix(value: bytes, level: Level) -> str:
    return "" if level == "credential" else f"{'-own' * (level == 'account')}-{tag(value)}"


def in_body(value: bytes, level: Level) -> bytes:
    return f"<redacted{_suffix(value, level)}>".encode()


def in_url(value: str, level: Level) -> str:
    return value if is_hidden(value) else WORD + _suffix(value.encode(errors="surrogatepass"), level)


def is_hidden(value: str) -> bool:
    """It is a marker, or a mask that a client has read in a response and is handing back."""
    return bool(MARKER.fullmatch(value) or _ECHOED_MASK.fullmatch(value))


def _tags(marker: re.Match[str]) -> list[str]:
    return marker[0].removesuffix(">").split("-")[1:]


def holds_any(text: str) -> bool:
    return "redacted" in text or WORD in text


def accounts(text: str) -> set[str]:
    return {tags[1] for marker in MARKER.finditer(text) if (tags := _tags(marker))[:1] == ["own"] and tags[1:]}


def fits(recorded: str, live: str, kind: re.Pattern[str], known_accounts: Container[str] = ()) -> bool:
    """Whether `live` is the recorded text, with something at each marker that the marker may stand for."""
    markers = list(kind.finditer(recorded))
    if not markers or not live.startswith(recorded[: markers[0].start()]):
        return recorded == live
    at = markers[0].start()
    for marker, following in zip(markers, [*markers[1:], None], strict=True):
        literal = recorded[marker.end() : following.start() if following else None]
        if following is None:
            end = len(live) - len(literal)
        elif (same := MARKER.match(live, at)) and live.startswith(literal, same.end()):
            end = same.end()
        else:
            end = live.find(literal, at + 1, at + _LONGEST + len(literal))
        if end <= at or not live.startswith(literal, end) or not _stands_for(marker, live[at:end], known_accounts):
            return False
        at = end + len(literal)
    return True


def _stands_for(marker: re.Match[str], value: str, known_accounts: Container[str]) -> bool:
    if value in (marker[0], DUMMY_KEY) or _ECHOED_MASK.fullmatch(value):
        return True
    other, tags = MARKER.fullmatch(value), _tags(marker)
    if marker[0].startswith("*"):
        return bool(other or (len(marker[0]) >= 8 and _ONE_VALUE.fullmatch(value)))
    if len(value) > _LONGEST:
        return False
    data = value.encode(errors="surrogatepass")
    if not tags:
        is_url = not marker[0].startswith("<")
        return bool(other or (_ONE_VALUE.fullmatch(value) and ("/" not in value if is_url else is_stand_in(data))))
    given = [each for each in _tags(other) if each != "own"][:1] if other else [tag(data)]
    if not set(given).isdisjoint(tags):
        return True
    # Another account stands in, as another key does, unless it has recordings of its own.
    is_account = bool(other or (_ONE_VALUE.fullmatch(value) and is_stand_in(data)))
    return tags[0] == "own" and is_account and not any(each in known_accounts for each in given)
