"""JSON as providers really write it, and edits to it that leave every other byte alone."""

import json
import re
from collections.abc import Callable, Collection
from typing import Any

import msgspec

STRING = rb'"(?:[^"\\]++|\\.)*+"'
_MEMBER_OR_STRING = re.compile(rb"(%s)(?:\s*+:\s*+(%s))?" % (STRING, STRING), re.DOTALL)
_decode = msgspec.json.Decoder().decode


def loads(data: bytes | str) -> Any:
    """Parse JSON, or raise ValueError."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            # Providers send half a surrogate pair, and -Infinity in logprobs. msgspec takes neither.
            return json.loads(data if isinstance(data, str) else data.decode())
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def parses(data: bytes | str) -> bool:
    try:
        loads(data)
    except ValueError:
        return False
    return True


def as_object(data: bytes | str) -> dict[str, Any]:
    """The JSON object in `data`, or an empty one if it holds anything else."""
    try:
        value = loads(data)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def dumps(value: Any) -> bytes:
    """Compact JSON. Characters stay raw, except a lone surrogate, which only an escape can carry."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def line(value: Any) -> bytes:
    """One line of JSON Lines, in ASCII, so that no reader can split it in the wrong place."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n"


def edit_strings(data: bytes, keys: Collection[str], edit: Callable[[str], str]) -> bytes:
    """Pass the string value of each member named in `keys` through `edit`."""
    quoted = {dumps(key) for key in keys}

    def member(match: re.Match[bytes]) -> bytes:
        if match[2] is None or match[1] not in quoted:
            return match[0]
        old = loads(match[2])
        new = edit(old)
        return match[0] if new == old else match[0][: -len(match[2])] + dumps(new)

    return _MEMBER_OR_STRING.sub(member, data)


def pluck(value: Any, path: str) -> list[Any]:
    """The values at a dotted path of keys, attributes and indices. `*` takes every item of a list."""
    found = [value]
    for step in path.split(".") if path else ():
        found = [child for parent in found for child in _children(parent, step)]
    return found


def _children(parent: Any, step: str) -> list[Any]:
    if isinstance(parent, dict):
        return [parent[step]] if step in parent else []
    if isinstance(parent, list | tuple):
        if step == "*":
            return list(parent)
        if step.isdecimal():
            return list(parent[int(step) : int(step) + 1])
    plain = isinstance(parent, str | int | float | list)
    return [getattr(parent, step)] if not plain and hasattr(parent, step) else []
