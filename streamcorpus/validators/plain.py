"""Any Python value as plain data, so that two of them can be compared and shown."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

_DEEPEST = 12
# A legal variant may change these, and they are no part of the answer.
_BOOKKEEPING = re.compile(r"usage|metadata|timestamp|provider_details|raw_response|additional_kwargs")


def plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, Enum):
        return plain(value.value, depth)
    if value is None or isinstance(value, str | int | float):
        return value
    if depth >= _DEEPEST or callable(value):
        return type(value).__name__
    if isinstance(value, Mapping):
        return {str(key): plain(child, depth + 1) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [plain(child, depth + 1) for child in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(child, depth + 1) for child in value), key=repr)
    if names := field_names(value):
        return {name: plain(getattr(value, name, None), depth + 1) for name in names}
    return type(value).__name__ if " at 0x" in (text := str(value)) else text


def field_names(value: Any) -> list[str]:
    """Of a pydantic model, a dataclass, an attrs class, a msgspec struct or a namespace."""
    kind = type(value)
    for attribute in ("__pydantic_fields__", "model_fields", "__dataclass_fields__", "__struct_fields__"):
        if names := getattr(kind, attribute, None):
            return [name for name in names if not name.startswith("_")]
    if attributes := getattr(kind, "__attrs_attrs__", None):
        return [each.name for each in attributes]
    return list(vars(value)) if kind.__name__ == "SimpleNamespace" else []


def flattened(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Plain data as the value at each dotted path."""
    if isinstance(value, dict | list) and value:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if not _BOOKKEEPING.search(str(key)):
                yield from flattened(child, f"{path}.{key}" if path else str(key))
    else:
        yield path or ".", value
