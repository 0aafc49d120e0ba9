"""What a request says about itself, and its body in a form that can be compared."""

import json
import re
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json, Request

_MODEL_IN_PATH = re.compile(r"/models?/([^/?]+?)(?::[a-z]\w+Content|/converse|/invoke)")
_MASK = re.compile(r"\*{8,}")
_KEPT_WITHOUT_PROMPTS = ("model", "stream")
_JSON_FORMATS = ("response_format.type", "text.format.type", "output_config.format.type", "output_format.type")


def model_of(request: Request) -> str | None:
    if in_path := _MODEL_IN_PATH.search(request.url):
        return unquote(in_path[1])
    model = jsontext.as_object(request.body).get("model")
    return model if isinstance(model, str) else None


def asks_for_stream(request: Request) -> bool:
    by_path = re.search(r"(:stream\w+|-stream)(\?|$)", request.url)
    return bool(by_path) or jsontext.as_object(request.body).get("stream") is True


def asks_for_json(request: Request) -> bool:
    body = jsontext.as_object(request.body)
    kinds = [kind for path in _JSON_FORMATS for kind in jsontext.pluck(body, path)]
    kinds += jsontext.pluck(body, "generationConfig.responseMimeType")
    return bool(body.get("format")) or any("json" in str(kind) for kind in kinds)


def canonical(value: Any, indent: int | None = None) -> str:
    """The same text for the same JSON, whatever its key order and the length of its masks."""
    return _MASK.sub("********", json.dumps(value, sort_keys=True, indent=indent))


def without_prompts(body: bytes) -> bytes:
    """Each top-level field as a digest, which still lets a replay match on it or ignore it."""
    fields: Json = jsontext.as_object(body) or {"body": body.decode("latin-1")}
    for key, value in fields.items():
        if key not in _KEPT_WITHOUT_PROMPTS:
            fields[key] = "sha256:" + sha256(canonical(value).encode()).hexdigest()[:32]
    return jsontext.dumps(fields) if body else b""
