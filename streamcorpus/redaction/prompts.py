"""A request's body in a form that can be compared, with its prompts or with only digests of them."""

import json
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json
from streamcorpus.redaction import patterns

_KEPT = ("model", "stream")
_MASK = re.compile(r"<redacted[-\w]*>|\*{8,}")
_DIGEST = re.compile(rf"sha256:[0-9a-f]{{32}}(?: (?:{_MASK.pattern}))*")
_BOUNDARY = re.compile(rb"--[ -~]{1,70}(?=\r\n(?i:content-))")
_DISPOSITION = re.compile(r'; *(name|filename)="([^"]*)"')


def canonical(value: Any, indent: int | None = None) -> str:
    """The same text for the same JSON, whatever its key order."""
    return json.dumps(value, sort_keys=True, indent=indent)


def parsed(body: bytes) -> Any:
    """JSON as its value, a multipart form as its parts by name, and anything else as its text."""
    if boundary := _BOUNDARY.match(body):
        return _parts(body, boundary[0])
    try:
        return jsontext.loads(body)
    except ValueError:
        return body.decode("latin-1")


def _parts(body: bytes, boundary: bytes) -> Json:
    form: dict[str, list[Any]] = {}
    for part in (b"\r\n" + body).split(b"\r\n" + boundary)[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        said = dict(_DISPOSITION.findall(head.decode(errors="replace")))
        try:
            value: Any = content.decode()
        except UnicodeDecodeError:
            value = "sha256:" + sha256(content).hexdigest()
        if "filename" in said:
            value = {"filename": said["filename"], "content": value}
        form.setdefault(said.get("name", ""), []).append(value)
    return {name: values if values[1:] else values[0] for name, values in form.items()}


class Ignored:
    """What the user has said takes no part in matching."""

    def __init__(self, fields: Iterable[str], texts: Iterable[str]) -> None:
        self._fields, self._texts = tuple(fields), patterns.compiled(texts, "ignore-text")

    def removed_from(self, value: Any) -> Any:
        for field in self._fields:
            parent, _, last = field.rpartition(".")
            for holder in jsontext.pluck(value, parent):
                if isinstance(holder, dict):
                    holder.pop(last, None)
        return self.without_text(value)

    def without_text(self, value: Any) -> Any:
        if not self._texts:
            return value
        if isinstance(value, dict):
            return {key: self.without_text(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.without_text(child) for child in value]
        for pattern in self._texts if isinstance(value, str) else ():
            value = pattern.sub("<ignored>", value)
        return value


def is_dropped(body: bytes) -> bool:
    fields = jsontext.as_object(body) if b'"sha256:' in body else {}
    return bool(fields) and all(key in _KEPT or _DIGEST.fullmatch(str(value)) for key, value in fields.items())


def dropped(body: bytes, ignored: Ignored, with_masks: bool = True) -> bytes:
    """Each top-level field as a digest, which still lets a replay match on it or ignore it.

    A field's masks follow its digest, so that they match by the same rules as in a whole body.
    """
    value = ignored.without_text(parsed(body))
    fields: Json = value if isinstance(value, dict) and value else {"body": body.decode("latin-1")}
    for key in fields.keys() - _KEPT:
        text = canonical(fields[key])
        masks = _MASK.findall(text) if with_masks else []
        fields[key] = " ".join(["sha256:" + sha256(_MASK.sub("*" * 8, text).encode()).hexdigest()[:32], *masks])
    return jsontext.dumps(fields) if body else b""
