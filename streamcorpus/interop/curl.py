"""What `curl -v` prints when its two outputs go to one file: notes, the request's head, and the response."""

import re

from msgspec.structs import replace

from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Cassette, Ending
from streamcorpus.interop.exchange import imported, request_of

_TIME = rb"(?:\d\d:\d\d:\d\d\.\d+ )?"  # with --trace-time
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+%s(?:[*><] |%% Total|Note: |Warning: |(?:\$ )?curl )" % _TIME)
_REQUEST = re.compile(rb"^%s> ([A-Z]+) (\S+) HTTP/[\d.]+\r*$" % _TIME, re.MULTILINE)
_STATUS = re.compile(rb"^%s< HTTP/[\d.]+ ([2-9]\d\d)" % _TIME, re.MULTILINE)
_END_OF_HEAD = re.compile(rb"^%s< ?\r*\n" % _TIME, re.MULTILINE)
_METER = re.compile(rb"\r[ \d]{3} [ \d.kMGTP]{30,60}(?:[ \d:dh-]{8} ){3}[ \d.kMGTP]{5}")
# The body is not written line by line, so one of curl's own notes can begin in the middle of a line.
_NOTE = re.compile(
    rb"%s(?:[{}] \[\d+ bytes data\]|curl: \((\d+)\) [^\n]*|(?:^\* |\* (?=Connection #\d|Closing connection|TLSv1\."
    rb"|transfer closed with|Recv failure|Leftovers after|HTTP/2 stream \d|OpenSSL SSL_|Operation timed out"
    rb"|shutting down connection|closing connection|end of response with|old SSL session))[^\n]*)\n" % _TIME,
    re.MULTILINE,
)
_FAILURES: dict[bytes, Ending] = {
    b"* transfer closed with": "fin",
    b"* end of response with": "short",
    b"* Recv failure": "rst",
    b"was not closed cleanly": "rst",
    b"* Operation timed out": "client_left",
}


def is_transcript(data: bytes) -> bool:
    start = data[: 1 << 16]
    return bool(_START.match(start) and _REQUEST.search(start) and re.search(rb"(?i)> host: ", start))


def exchange(data: bytes) -> Cassette:
    """The last exchange, after any redirect or tunnel. curl does not show the body that it sent."""
    data = _METER.sub(b"", data)
    *_, asked = _REQUEST.finditer(data)
    status = _STATUS.search(data, asked.end())
    end = status and _END_OF_HEAD.search(data, status.end())
    if not status or not end:
        raise StreamcorpusError("this output of `curl -v` shows no response; capture it again")
    sent, got = _fields(b">", data[asked.end() : status.start()]), _fields(b"<", data[status.end() : end.start()])
    url, scheme = asked[2].decode("latin-1"), "https" if re.search(rb"SSL connection|TLSv1", data) else "http"
    if url.startswith("/"):
        url = f"{scheme}://{sent.get('host', [''])[0]}{url}"
    rest = data[end.end() :]
    notes, body = b"".join(note[0] for note in _NOTE.finditer(rest)), _NOTE.sub(b"", rest)
    if not body.strip() and re.search(rb"\{ \[[1-9]", notes):
        raise StreamcorpusError("this output of `curl -v` has no body; capture both outputs, with `> FILE 2>&1`")
    cassette = imported(request_of(asked[1], url, sent, b""), int(status[1]), got, body)
    ending: Ending = next((ending for words, ending in _FAILURES.items() if words in notes), "unknown")
    meta = replace(cassette.meta, body_unknown=asked[1] not in (b"GET", b"HEAD"))
    return replace(cassette, meta=meta, response=replace(cassette.response, ending=ending))


def _fields(side: bytes, head: bytes) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {}
    for name, value in re.findall(rb"(?m)^%s%s ([^:\s]+): ?([^\r\n]*)" % (_TIME, side), head):
        fields.setdefault(name.decode("latin-1").lower(), []).append(value.decode("latin-1"))
    return fields
