"""WireMock's stub mappings. A body may lie in the folder `__files`, beside the folder `mappings`."""

from base64 import b64decode
from pathlib import Path
from urllib.parse import urlencode

from msgspec.structs import replace

from streamcorpus.cassette import file
from streamcorpus.core.model import Json
from streamcorpus.interop.exchange import LFS_POINTER, Entry, Unreadable, body_bytes, imported, request_of

BODIES, MAPPINGS = "__files", "mappings"
_URLS = ("url", "urlPath", "urlPattern", "urlPathPattern", "urlPathTemplate")


def is_mapping(document: object) -> bool:
    match document:
        case {"request": dict(asked), "response": dict(answered)}:
            return not asked.keys().isdisjoint(_URLS) and isinstance(answered.get("status", 200), int)
    return False


def exchange(mapping: Json, folder: Path) -> Entry:
    asked, answered = mapping["request"], mapping["response"]
    if "fault" in answered or "proxyBaseUrl" in answered:  # it holds no response
        return None
    if "bodyFileName" not in answered:
        body = b64decode(answered.get("base64Body", "")) or body_bytes(answered.get("body", answered.get("jsonBody")))
    elif isinstance(found := _body_file(answered["bodyFileName"], folder), Unreadable):
        return found
    else:
        body = found
    url, query = asked.get("url") or asked.get("urlPath") or "", _exact(asked.get("queryParameters"))
    url += f"?{urlencode(query)}" if url and query else ""
    sent = _request_body(asked.get("bodyPatterns") or [])
    method = "POST" if asked.get("method", "ANY") == "ANY" else asked["method"]
    request = request_of(method, url, _exact(asked.get("headers")), sent or b"")
    cassette = imported(request, answered.get("status", 200), answered.get("headers"), body)
    return replace(cassette, meta=replace(cassette.meta, body_unknown=sent is None and method != "GET"))


def _exact(matchers: Json | None) -> Json:
    """The values of those that ask for one value."""
    found = {name: each.get("equalTo") if isinstance(each, dict) else each for name, each in (matchers or {}).items()}
    return {name: value for name, value in found.items() if value is not None}


def _request_body(patterns: list[Json]) -> bytes | None:
    for pattern in patterns:
        if "binaryEqualTo" in pattern:
            return b64decode(pattern["binaryEqualTo"])
        if (exact := pattern.get("equalToJson", pattern.get("equalTo"))) is not None:
            return body_bytes(exact)
    return None


def _body_file(name: str, folder: Path) -> bytes | Unreadable:
    folder = folder.absolute()
    root = next((each.parent for each in (folder, *folder.parents) if each.name == MAPPINGS), folder)
    bodies = (root / BODIES).resolve()
    try:
        path = (bodies / name.lstrip("/")).resolve()
        if not path.is_relative_to(bodies):  # a mapping must not bring other files into a cassette
            return Unreadable(f"names the body {name!r}, which is outside {bodies}; move it there")
        if not path.is_file():
            return Unreadable(f"names the body {name!r}, which is not in {bodies}; restore the file")
        with open(path, "rb") as stream:
            body = file.read_all(stream)
    except (OSError, RuntimeError) as error:
        return Unreadable(f"names the body {name!r}, which cannot be read: {error}")
    if body.startswith(LFS_POINTER):
        return Unreadable(f"names the body {name!r}, which is a git-LFS pointer; run `git lfs pull`")
    return body
