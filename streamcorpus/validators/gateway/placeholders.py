"""The `{{name}}` places in a gateway's settings."""

import re
from collections.abc import Mapping
from typing import Any

_PLACE = re.compile(r"\{\{ *(\w+) *\}\}")


def filled(value: Any, known: Mapping[str, str]) -> Any:
    """In every string of a value. Other names stay, as a gateway's own templates may use the same braces."""
    if isinstance(value, str):
        return _PLACE.sub(lambda place: known.get(place[1].lower(), place[0]), value)
    if isinstance(value, dict):
        return {filled(key, known): filled(each, known) for key, each in value.items()}
    return [filled(each, known) for each in value] if isinstance(value, list | tuple) else value


def names_in(value: object) -> set[str]:
    return {name.lower() for name in _PLACE.findall(str(value))}
