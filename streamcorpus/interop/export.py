"""Cassettes in other tools' formats. Whatever is written here has been through the redactor."""

import json
import re
from base64 import b64encode
from pathlib import Path
from urllib.parse import parse_qsl

from streamcorpus import framing
from streamcorpus.core.model import QUIET_ENDINGS, Cassette, Json
from streamcorpus.core.statuses import PHRASES
from streamcorpus.dialects.registry import Dialects
from streamcorpus.version import __version__

_UNSAFE = re.compile(r"^\.|[^\w.,+=@#~ ()\[\]-]")
_PLACEHOLDER_ORIGIN = "http://localhost"


def output_path(folder: Path, name: str, suffix: str) -> Path:
    """Where a name from a recording goes. It stays inside the folder, whatever it holds."""
    parts = [_UNSAFE.sub(lambda c: f"%{ord(c[0]):02X}", part) for part in name.split("/") if part] or ["_"]
    *folders, last = (part if len(part.encode()) < 200 else shortened(part) for part in parts)
    return folder.joinpath(*folders, last + suffix)


def shortened(part: str) -> str:
    from hashlib import sha256

    return part.encode()[:160].decode(errors="ignore") + "-" + sha256(part.encode()).hexdigest()[:12]


def raw_suffix(cassette: Cassette, dialects: Dialects) -> str:
    if cassette.meta.dialect:
        suffix = dialects.named(cassette.meta.dialect).framing.suffix
    else:
        suffix = (framing.sniff(cassette.body[:64]) or framing.Sse).suffix
    return suffix + (".gz" if "content-encoding" in cassette.response.headers else "")


def refusal(cassette: Cassette, form: str) -> str | None:
    if cassette.ending in QUIET_ENDINGS:
        return None
    return f"{form} cannot represent the ending {cassette.ending!r}, and would replay it as a clean one; use `serve`"


def url_of(cassette: Cassette, dialects: Dialects) -> str:
    """A raw capture has no request, and both formats need a URL."""
    url = cassette.request.url or (dialects.named(cassette.meta.dialect).path if cassette.meta.dialect else "/")
    return _PLACEHOLDER_ORIGIN + url if url.startswith("/") else url


def vcr_interaction(cassette: Cassette, dialects: Dialects) -> tuple[Json, Json]:
    """The arguments of a vcrpy request, and a vcrpy response."""
    request, response = cassette.request, cassette.response
    asked = {"method": request.method, "uri": url_of(cassette, dialects), "body": request.body or None}
    answered = {
        "status": {"code": response.status, "message": PHRASES.get(response.status, "")},
        "headers": {name: [value] for name, value in response.headers.items()},
        "body": {"string": response.body},
    }
    return asked | {"headers": request.headers}, answered


def to_vcrpy(cassettes: list[Cassette], dialects: Dialects) -> bytes:
    from vcr.request import Request
    from vcr.serialize import serialize
    from vcr.serializers import yamlserializer

    pairs = [vcr_interaction(cassette, dialects) for cassette in cassettes]
    document = {"requests": [Request(**asked) for asked, _ in pairs], "responses": [pair[1] for pair in pairs]}
    return str(serialize(document, yamlserializer)).encode()


def to_har(cassettes: list[Cassette], dialects: Dialects) -> bytes:
    creator = {"name": "streamcorpus", "version": __version__}
    log = {"version": "1.2", "creator": creator, "entries": [_har_entry(each, dialects) for each in cassettes]}
    return json.dumps({"log": log}, indent=2).encode() + b"\n"


def _har_entry(cassette: Cassette, dialects: Dialects) -> Json:
    request, response, url = cassette.request, cassette.response, url_of(cassette, dialects)
    first, last = (round(1000 * response.times[at], 3) if response.times else 0 for at in (0, -1))
    asked = {"method": request.method, "url": url, **_har_message(request.headers, request.body)}
    asked["queryString"] = [{"name": k, "value": v} for k, v in parse_qsl(url.partition("?")[2])]
    if request.body:
        asked["postData"] = _har_content(request.headers, request.body)
    answered = {
        "status": response.status,
        "statusText": PHRASES.get(response.status, ""),
        **_har_message(response.headers, response.body),
        "content": {"size": len(response.body), **_har_content(response.headers, response.body)},
        "redirectURL": response.headers.get("location", ""),
    }
    return {
        "startedDateTime": cassette.meta.time or "1970-01-01T00:00:00Z",
        "time": last,
        "request": asked,
        "response": answered,
        "cache": {},
        "timings": {"send": 0, "wait": first, "receive": round(last - first, 3)},
    }


def _har_message(headers: dict[str, str], body: bytes) -> Json:
    pairs = [{"name": name, "value": value} for name, value in headers.items()]
    return {"httpVersion": "HTTP/1.1", "cookies": [], "headers": pairs, "headersSize": -1, "bodySize": len(body)}


def _har_content(headers: dict[str, str], body: bytes) -> Json:
    kind = {"mimeType": headers.get("content-type", "")}
    try:
        return kind | {"text": body.decode()}
    except UnicodeDecodeError:
        return kind | {"text": b64encode(body).decode(), "encoding": "base64"}
