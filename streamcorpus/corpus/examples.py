"""A value that satisfies a JSON schema. Strings and numbers are long, so that a cut leaves another valid value."""

import math
import re
from importlib import import_module
from typing import Any

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json

_DEEPEST = 8  # past this, a schema that refers to itself gets only what it requires
_FORMATS = {
    "date": "2031-12-24",
    "date-time": "2031-12-24T18:45:30Z",
    "time": "18:45:30Z",
    "duration": "P365D",
    "email": "made-up-address@streamcorpus.invalid",
    "hostname": "made-up.streamcorpus.invalid",
    "ipv4": "192.0.2.123",
    "ipv6": "2001:db8::123",
    "uri": "https://streamcorpus.invalid/made-up/address",
    "url": "https://streamcorpus.invalid/made-up/address",
    "uuid": "5c0f3a9e-7d21-4b68-9a41-2f6e8c1d7b35",
    "uuid4": "5c0f3a9e-7d21-4b68-9a41-2f6e8c1d7b35",
}
_CLASSES = {"DIGIT": "7", "NOT_DIGIT": "a", "WORD": "a", "NOT_WORD": "-", "SPACE": " ", "NOT_SPACE": "a"}


def example(schema: Json) -> Any:
    return _value(schema, schema, "value", 0)


def _value(schema: Any, root: Json, name: str, depth: int) -> Any:
    if depth > 4 * _DEEPEST:
        return None
    schema = _resolved(schema, root)
    if "const" in schema:
        return schema["const"]
    if choices := schema.get("enum"):
        return max(choices, key=lambda each: (each is not None, each != schema.get("default"), len(str(each))))
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("any_of"):
        nulls = [each for each in options if _kind(_resolved(each, root)) == "null"]
        chosen = nulls[0] if nulls and depth > _DEEPEST else next((o for o in options if o not in nulls), options[0])
        beside = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf", "any_of")}
        return _value(beside | _resolved(chosen, root), root, name, depth + 1)
    match _kind(schema):
        case "object":
            members = schema.get("properties") or {}
            if not members and depth and isinstance(schema.get("additionalProperties", {}), dict | bool):
                return {} if schema.get("additionalProperties") is False else _some_member(schema, root, depth)
            wanted = members if depth <= _DEEPEST else schema.get("required", ())
            return {key: _value(members.get(key), root, key, depth + 1) for key in wanted}
        case "array":
            return _items(schema, root, name, depth)
        case "integer" | "number" as kind:
            return _number(schema, whole=kind == "integer")
        case "boolean":
            return not schema.get("default")
        case "null":
            return None
    return _string(schema, name)


def _resolved(schema: Any, root: Json) -> Json:
    for _ in range(_DEEPEST):
        if not isinstance(schema, dict):
            return {}
        parts = [*jsontext.pluck(root, str(schema["$ref"])[2:].replace("/", "."))] if "$ref" in schema else []
        parts += [_resolved(each, root) for each in schema.get("allOf", ()) if each != {"$ref": "#"}]
        if not parts:
            break
        parts.append({key: value for key, value in schema.items() if key not in ("$ref", "allOf")})
        members = {key: value for part in parts for key, value in part.get("properties", {}).items()}
        schema = {key: value for part in parts for key, value in part.items()}
        schema |= {"properties": members} if members else {}
    return dict(schema)


def _kind(schema: Json) -> str:
    kinds = schema.get("type") or ("object" if "properties" in schema else "array" if "items" in schema else "string")
    kinds = [kinds] if isinstance(kinds, str) else kinds
    return str(next((each for each in kinds if each != "null"), "null")).lower()  # Gemini writes them in capitals


def _some_member(schema: Json, root: Json, depth: int) -> Json:
    return {"made_up_key": _value(schema.get("additionalProperties"), root, "value", depth + 1)}


def _items(schema: Json, root: Json, name: str, depth: int) -> list[Any]:
    if fixed := schema.get("prefixItems"):
        return [_value(each, root, name, depth + 1) for each in fixed]
    usual = 0 if depth > _DEEPEST else 1 if schema.get("uniqueItems") or depth > 2 else 2
    count = max(min(usual, int(schema.get("maxItems", usual))), min(int(schema.get("minItems", 0)), 100))
    return [_value(schema.get("items"), root, f"{name}-{number + 1}", depth + 1) for number in range(count)]


def _number(schema: Json, whole: bool) -> float:
    def bound(key: str, otherwise: float) -> float:
        return otherwise if isinstance(schema.get(key), bool | None) else float(schema[key])

    low, high = bound("minimum", -math.inf), bound("maximum", math.inf)
    above, below = bound("exclusiveMinimum", -math.inf), bound("exclusiveMaximum", math.inf)
    start, end, step = max(low, above), min(high, below), schema.get("multipleOf") or int(whole)
    inside = (start + end) / 2 if math.isfinite(start + end) else start + 365 if start > -math.inf else end - 365
    candidates = [365 if whole else 365.25, 240, inside, end, start]
    for value in filter(math.isfinite, candidates):
        value = round(value / step) * step if step else value
        if low <= value <= high and above < value < below and value != schema.get("default"):
            return int(value) if whole else value
    return schema.get("default") or 1


def _string(schema: Json, name: str) -> str:
    least, most = int(schema.get("minLength", 0)), int(schema.get("maxLength", 1 << 16))
    text = _FORMATS.get(schema.get("format", "")) or f"made-up/{name}/for/streamcorpus".ljust(least, "x")[:most]
    try:
        if not (pattern := schema.get("pattern")) or re.search(pattern, text):
            return text
        spelled = (_matching(import_module("re._parser").parse(pattern), times) for times in (12, least, 4, 1, 0))
        candidates = [*map(str, schema.get("examples", ())), *spelled]
        return next((each for each in candidates if least <= len(each) <= most and re.search(pattern, each)), text)
    except re.error:  # a schema's patterns are JavaScript's
        return text


def _matching(parsed: Any, times: int) -> str:
    """Text for a parsed regular expression, with each repetition taken about this many times."""
    text = ""
    for operator, argument in parsed:
        match str(operator):
            case "LITERAL":
                text += chr(argument)
            case "RANGE":
                text += chr(argument[1])
            case "CATEGORY":
                text += _CLASSES.get(str(argument).removeprefix("CATEGORY_"), "a")
            case "ANY" | "NOT_LITERAL" | "NEGATE":
                text += "q"
            case "IN":
                text += _matching(argument[:1], times)
            case "BRANCH":
                text += _matching(argument[1][0], times)
            case "SUBPATTERN":
                text += _matching(argument[3], times)
            case "MAX_REPEAT" | "MIN_REPEAT":
                text += _matching(argument[2], min(times, 4)) * max(argument[0], min(times, argument[1]))
    return text
