"""What a value looks like: made by a machine, or put there to stand for a secret."""

import re

_RUN = re.compile(rb"[A-Za-z0-9]+")
_WORD = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_HEX = re.compile(rb"(?=.*\d)[0-9a-fA-F-]{20,}")
_UNPRONOUNCEABLE = re.compile(rb"\w{16,}|[^aeiouyAEIOUY\d]{4,}")
_TEMPLATE = re.compile(
    rb"^(?:\$[A-Z_a-z]+\d?|%\w+%?|<.*>|\[.*\]|\{.*\}|\*+|[A-Z]+(?:_[A-Z]+)*_(?:KEY|TOKEN|SECRET|PASSWORD|ID))$|\$[{(]|\{\{|%\(|\.\.\.|xxxx|XXXX|REDACTED"
)
_GIVEAWAYS = frozenset(b"your example placeholder changeme here".split())
_FILLERS = frozenset(
    b"a abc access an api auth bar bearer change client db dummy empty enter env fake false foo id insert key me my"
    b" name needed new nil none not null old optional pass passwd password project put pwd replace required resource"
    b" sample secret set some str streamcorpus string test the this token true undefined user value".split()
)


def looks_generated(value: bytes) -> bool:
    """A key changes between letter cases and digits every few characters. A name is made of words."""
    value = value[:256]
    if b"*" * 8 in value:  # masked in one delta, and going on in the next
        return bool(value.strip(b"*"))
    runs, words = _RUN.findall(value), _WORD.findall(value)
    characters = sum(map(len, runs))
    if characters < 12:
        return False
    if len(words) - len(runs) >= 4 and characters < 3.3 * len(words):
        return True
    long_runs = (run for run in runs if len(run) >= 16)
    return bool(_HEX.fullmatch(value)) or any(
        _UNPRONOUNCEABLE.fullmatch(word) for run in long_runs for word in _WORD.findall(run)
    )


def is_placeholder(value: bytes) -> bool:
    """`$API_KEY`, `<token>`, `your-key-here`, `password`."""
    if _TEMPLATE.search(value[:256]):
        return True
    if looks_generated(value):
        return False
    words = {word.lower() for word in _WORD.findall(value[:256])}
    if not words:
        return value.isascii()
    return bool(words & _GIVEAWAYS) or all(word in _FILLERS or (word.isdigit() and len(word) < 4) for word in words)


def is_stand_in(value: bytes) -> bool:
    """What a test puts where a credential was when it was recorded."""
    return is_placeholder(value) or bool(re.search(rb"(?i)dummy|fake|test|mock|\*{8}", value))
