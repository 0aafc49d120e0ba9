"""The exchanges in a parsed YAML or JSON recording."""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from streamcorpus.core import jsontext
from streamcorpus.core.errors import NotARecording, StreamcorpusError, describe
from streamcorpus.core.model import Cassette, Json
from streamcorpus.dialects.base import MALFORMED
from streamcorpus.interop import wiremock
from streamcorpus.interop.exchange import Entry, Unreadable, body_bytes, header_fields, imported, request_of, vcr_body

# A file with none of these is not worth parsing.
MARKS = re.compile(
    rb"""interactions["']?\s*:|entries["']?\s*:|responses["']?\s*:|"scope"\s*:|"status(_code)?"\s*:"""
    rb"""|\nthen:|"RequestUri"\s*:|"(bodyFileName|base64Body|jsonBody|urlPath\w*)"\s*:"""
)
_AZURE_TEXT = re.compile(r"^text/|json|xml|urlencoded")
_HEX = re.compile(r"(?:[0-9a-f]{2})++")


def exchanges(documents: list[Any], folder: Path) -> list[Entry]:
    """Those of all the documents of one file, which lies in `folder`."""
    formats = [_format_of(document, folder) for document in documents]
    if not any(formats):
        raise NotARecording("not a recording in any format that streamcorpus reads")
    if not all(formats):
        raise StreamcorpusError(f"its YAML document {formats.index(None) + 1} is not a recording, though others are")
    found = []
    for index, (reader, entry) in enumerate((each[0], entry) for each in formats if each for entry in each[1]):
        try:
            found.append(reader(entry))
        except MALFORMED as error:
            raise StreamcorpusError(f"exchange {index} is malformed ({describe(error)})") from None
    return found


def _format_of(document: Any, folder: Path) -> tuple[Callable[[Json], Entry], list[Any]] | None:
    match document:
        case {"interactions": list(entries)} | {"http_interactions": list(entries)}:
            return interaction, entries
        case {"log": {"entries": list(entries)}}:
            return _har, entries
        case {"requests": list(requests), "responses": list(responses)} if len(requests) == len(responses):
            return interaction, [{"request": a, "response": b} for a, b in zip(requests, responses, strict=True)]
        case [{"scope": _, "path": _}, *_]:
            return _nock, document
        case [{"request": _, "response": _}, *_]:
            return interaction, document
        case {"status": int(), "headers": _, "body": _}:
            return interaction, [{"request": {"method": "POST"}, "response": document}]
        case {"when": dict(), "then": dict()}:
            return _httpmock, [document]
        case {"Entries": [{"RequestUri": _}, *_] as entries}:
            return _test_proxy, entries
        case {"mappings": list(entries)} if any(map(wiremock.is_mapping, entries)):
            return partial(wiremock.exchange, folder=folder), entries
    return (partial(wiremock.exchange, folder=folder), [document]) if wiremock.is_mapping(document) else None


def interaction(entry: Json) -> Cassette | None:
    """vcrpy and its forks, Ruby's and R's VCR, go-vcr and plain snapshots differ only in field names."""
    if any(key.endswith("_stream") for key in entry):
        return None
    asked, answered = entry["request"], entry["response"]
    if "raw" in answered or "method" not in asked:  # gRPC
        return None
    status = answered.get("code") or answered.get("status_code") or answered["status"]
    if isinstance(status, dict):
        status = status.get("code") or status["status_code"]
    request = request_of(asked["method"], asked.get("uri") or asked.get("url"), asked.get("headers"), _body(asked))
    return imported(request, status, answered.get("headers"), _body(answered))


def _body(message: Json) -> bytes:
    if "parsed_body" in message:
        return body_bytes(message["parsed_body"])
    return vcr_body(message.get("body", message.get("content")))


def _har(entry: Json) -> Entry:
    asked, answered = entry["request"], entry["response"]
    if not answered.get("status"):  # blocked or cancelled in the browser
        return None
    posted, content = asked.get("postData") or {}, answered.get("content") or {}
    sent = _har_body(posted) or body_bytes(posted.get("textJSON"))
    headers = header_fields(answered.get("headers"))
    if content.get("mimeType"):
        headers.setdefault("content-type", str(content["mimeType"]))
    request = request_of(asked["method"], asked["url"], asked.get("headers"), sent)
    is_stream = "stream" in headers.get("content-type", "") or "ndjson" in headers.get("content-type", "")
    is_stream = is_stream or jsontext.as_object(request.body).get("stream") is True or ":stream" in request.url
    size, has_none = content.get("size") or 0, answered["status"] in (204, 304) or request.method in ("HEAD", "OPTIONS")
    if not content.get("text") and not has_none and (size > 0 or (is_stream and "text" not in content)):
        return Unreadable("is a stream, and the HAR has no body for it; export it with content") if is_stream else None
    return imported(request, answered["status"], headers, _har_body(content))


def _har_body(content: Json) -> bytes:
    text = content.get("text") or ""
    if content.get("encoding") != "base64" and not content.get("_isBinary"):
        return body_bytes(text)
    decode = b64decode if content.get("encoding") == "base64" else bytes.fromhex  # older Polly wrote hex
    return b"".join(map(decode, jsontext.loads(text) if text.startswith("[") else [text]))


def _nock(entry: Json) -> Cassette:
    headers, body = header_fields(entry.get("rawHeaders") or entry.get("headers")), entry.get("response")
    if isinstance(body, list) and "content-encoding" in headers and all(isinstance(each, str) for each in body):
        body = bytes.fromhex("".join(body))
    elif isinstance(body, str) and entry.get("responseIsBinary", True) and _HEX.fullmatch(body):
        body = bytes.fromhex(body)
    url = entry["scope"].removesuffix(":443") + entry["path"]
    request = request_of(entry.get("method"), url, entry.get("reqheaders"), body_bytes(entry.get("body")))
    return imported(request, entry.get("status", 200), headers, body_bytes(body))


def _httpmock(entry: Json) -> Cassette:
    asked, answered = entry["when"], entry["then"]
    url = asked.get("path") or ""
    if asked.get("host"):
        port = f":{asked['port']}" if asked.get("port") else ""
        url = f"{asked.get('scheme') or 'http'}://{asked['host']}{port}{url}"
    if query := asked.get("query_param"):
        url += "?" + urlencode([(each["name"], each["value"]) for each in query])
    request = request_of(asked.get("method") or "POST", url, asked.get("header"), _httpmock_body(asked))
    return imported(request, answered.get("status") or 200, answered.get("header"), _httpmock_body(answered))


def _httpmock_body(message: Json) -> bytes:
    if message.get("body_base64"):
        return b64decode(message["body_base64"])
    return body_bytes(message.get("body") or message.get("json_body"))


def _test_proxy(entry: Json) -> Cassette:
    """Azure's test proxy, and the test framework of System.ClientModel that is built on it."""
    sent, body = (_test_proxy_body(entry, side) for side in ("Request", "Response"))
    request = request_of(entry["RequestMethod"], entry["RequestUri"], entry.get("RequestHeaders"), sent)
    return imported(request, entry["StatusCode"], entry.get("ResponseHeaders"), body)


def _test_proxy_body(entry: Json, side: str) -> bytes:
    """JSON is stored parsed, other text as a string or a list of lines, and all else in base64."""
    body = entry.get(f"{side}Body")
    kind = header_fields(entry.get(f"{side}Headers")).get("content-type", "").partition(";")[0].lower()
    if isinstance(body, list) and not kind.endswith(("/json", "+json")):
        is_form = kind.startswith("multipart/")
        return b"".join(b64decode(x[4:]) if is_form and x.startswith("b64:") else body_bytes(x) for x in body)
    if isinstance(body, str) and not _AZURE_TEXT.search(kind):
        with suppress(ValueError):  # a sanitiser may have put plain text there
            return b64decode(body, validate=True)
    return body_bytes(body)
