"""Sites in groups: those that a sample takes one of, and the wider classes that a baseline keeps."""

import re
from functools import lru_cache

_NUMBERED = re.compile(r"\b(byte|event|character|text|call|trailer-minus)-\d+")
# Which of these a stream has depends on its words, so recording it again could add or remove one.
_CLASSES = {
    re.compile(r"(?:first|mid|text|thinking|arguments|non-ascii|escaped)-delta|\bevent-\d+"): "delta",
    re.compile(r"in-(?:string|escape|field-name)(?!:)|mid-utf8|mid-payload|\bbyte-\d+|middle"): "inside",
    re.compile(r"\d-byte-character:after-\d|\bcharacter-\d+"): "character",
    re.compile(r"(?:\btext|\bcall|\bminus)-\d+"): "other",
    re.compile(r"\s+"): "-",
}


@lru_cache(maxsize=4096)
def group_of(site: str) -> str:
    """A named site is a group of its own. Those with a number are one group."""
    return _NUMBERED.sub(r"\1", site)


@lru_cache(maxsize=4096)
def class_of(site: str) -> str:
    for pattern, name in _CLASSES.items():
        site = pattern.sub(name, site)
    return site.lower() or "whole"
