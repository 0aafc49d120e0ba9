"""Find the exchanges under any PATH, whatever tool wrote them."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from streamcorpus import framing
from streamcorpus.cassette import file, lines
from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext, limits
from streamcorpus.core.errors import NotARecording, StreamcorpusError, naming
from streamcorpus.core.model import Cassette, Exchange
from streamcorpus.core.visible import printable
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.reader import recognise
from streamcorpus.dialects.registry import Dialects
from streamcorpus.framing.base import BOM
from streamcorpus.framing.coding import GZIP_MAGIC, inflate
from streamcorpus.interop import curl, payload_lines, raw, wiremock
from streamcorpus.interop.exchange import LFS_POINTER, Entry, Unreadable

_SUFFIXES = re.compile(
    r"(\.(jsonl|zst|part|gz|ya?ml|json|har|(?:chunks\.)?txt|bin|sse|ndjson|eventstream|json-array))+$", re.I
)
_DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json", ".har")
_STREAM_TYPES = re.compile(r"event-?stream|ndjson|stream\+json|jsonl", re.IGNORECASE)
_UTF_16 = re.compile(rb"\xff\xfe|(?:[\t-~]\0){8}|(?P<big>\xfe\xff|(?:\0[\t-~]){8})")
_FOREIGN = "not a cassette, a recording in a format that streamcorpus reads, or a raw stream in UTF-8"


def parse(data: bytes, dialects: Dialects, path: str = "") -> list[Entry]:
    """The exchanges in a file's bytes. Its name decides only where the bytes cannot."""
    name = os.path.basename(path).lower().removesuffix(".gz")
    _refuse_stand_in(data, dialects, name)
    if data.startswith(file.ZSTD_MAGIC) or lines.is_cassette(data):
        return [file.parse(data)]
    if name.endswith(file.SUFFIX):
        raise StreamcorpusError("not a cassette: it is empty, torn or not zstd; restore the file or record again")
    if data.startswith(GZIP_MAGIC):
        data, whole = inflate(data)
        if not whole and not name.endswith(raw.SUFFIXES):
            raise StreamcorpusError("the gzip data is torn or damaged; restore the file")
    if curl.is_transcript(data):
        return [curl.exchange(data)]
    if name.endswith(raw.SUFFIXES) or (not name.endswith((".yaml", ".yml")) and raw.looks_raw(data)):
        return [raw.capture(data)]
    if name.endswith(payload_lines.SUFFIX):
        return payload_lines.exchanges(data, dialects)
    if raw.is_known_stream(data, dialects) and not name.endswith((".yaml", ".yml", ".har")):
        return [raw.capture(data)]
    return _document(data.removeprefix(BOM), name, Path(path).parent)


def _refuse_stand_in(data: bytes, dialects: Dialects, name: str) -> None:
    """A file that should be a recording, and cannot be read as one, must not be skipped or blamed on a provider."""
    if data.removeprefix(BOM).startswith(LFS_POINTER) and (_SUFFIXES.search(name) or "." not in name):
        raise StreamcorpusError("it is a git-LFS pointer, not the recording itself; run `git lfs pull`")
    if wide := _UTF_16.match(data):
        text = data.decode("utf-16-be" if wide["big"] else "utf-16-le", errors="replace")
        with suppress(NotARecording):
            if parse(text.replace("\0", "").encode(errors="replace"), dialects, name):
                raise StreamcorpusError("it is in UTF-16, as PowerShell's `>` writes; save it as UTF-8")


def _document(data: bytes, name: str, folder: Path) -> list[Entry]:
    from streamcorpus.interop import documents

    if not name.endswith(".har") and not documents.MARKS.search(data):
        raise NotARecording(_FOREIGN)
    try:
        if data.lstrip()[:1] not in (b"{", b"["):
            from streamcorpus.interop import plain_yaml

            return documents.exchanges(plain_yaml.load_all(data), folder)
        return documents.exchanges([_json(data)], folder)
    except StreamcorpusError:
        if name.endswith(_DOCUMENT_SUFFIXES) or "." not in name:
            raise
        raise NotARecording(_FOREIGN) from None  # prose or code that happens to hold a mark


def _json(data: bytes) -> object:
    if len(data) > limits.DOCUMENT_NODES:
        syntax = re.sub(jsontext.STRING + b"?", b"", data)  # an unclosed string matches too, or is scanned again
        if syntax.count(b",") > limits.DOCUMENT_NODES:
            raise StreamcorpusError(f"more than the limit of {limits.DOCUMENT_NODES:,} JSON values")
    try:
        return jsontext.loads(data)
    except ValueError as error:
        raise StreamcorpusError(f"not valid JSON in UTF-8: {error}") from None


def read(path: str, configuration: Configuration) -> list[Entry]:
    with naming(path):
        if path == "-":
            data = file.read_all(sys.stdin.buffer)
            _refuse_stand_in(data, configuration.dialects, "-.sse")
            return [curl.exchange(data) if curl.is_transcript(data) else raw.capture(data)]
        if path.endswith(".part"):
            from streamcorpus.cassette import part

            return [part.read(Path(path), configuration)]
        with open(path, "rb", buffering=0) as stream:
            return parse(file.read_all(stream), configuration.dialects, path)


class Search:
    """Iterate for the exchanges under some paths. Afterwards it knows what was skipped or bad.

    A bad file does not stop the others. Whoever searches reports `problems`, and the run is invalid.
    """

    def __init__(self, paths: Iterable[str], configuration: Configuration) -> None:
        self.paths = list(paths)
        self.skipped = 0
        self.problems: list[str] = []
        self.on_exchange: Callable[[int], None] = lambda found: None
        self.configuration = configuration
        self._names: set[str] = set()

    def __iter__(self) -> Iterator[Exchange]:
        for path in self.paths:
            folder, before = os.path.isdir(path), (len(self._names), len(self.problems))
            for found in _walk(path) if folder else [path]:
                relative = found[len(os.path.join(path, "")) :] if folder else os.path.basename(found)
                try:
                    yield from self._exchanges(found, relative)
                except StreamcorpusError as error:
                    if folder and isinstance(error, NotARecording):
                        self.skipped += 1
                    else:
                        self.problems.append(str(error))
            if before == (len(self._names), len(self.problems)) and (folder or len(self.paths) == 1):
                self.problems.append(f"{path}: holds no recorded HTTP exchange")

    def _exchanges(self, path: str, relative: str) -> Iterator[Exchange]:
        cassettes = read(path, self.configuration)
        stem = printable(_SUFFIXES.sub("", relative) or relative)
        for index, cassette in enumerate(cassettes):
            if isinstance(cassette, Unreadable):
                self.problems.append(f"{path}: exchange {index} {cassette.cause}")
            elif cassette is not None:
                name = wanted = f"{stem}#{index}" if len(cassettes) > 1 else stem
                copies = 1
                while name in self._names:
                    copies += 1
                    name = f"{wanted}~{copies}"
                self._names.add(name)
                self.on_exchange(len(self._names))
                yield Exchange(path, index, name, cassette)

    def all(self) -> list[Exchange]:
        """For a job that would be wrong with a file missing."""
        exchanges = list(self)
        if self.problems:
            raise StreamcorpusError("\n".join(self.problems))
        return exchanges


def _walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Files in request order: 9999 comes before 10000. Hidden files and folders are passed over."""
    if (real := os.path.realpath(folder)) in above:  # a link back up
        return
    with naming(folder):
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    if any(entry.name == wiremock.MAPPINGS for entry in entries):  # its bodies are read through their mappings
        entries = [entry for entry in entries if entry.name != wiremock.BODIES]
    for entry in sorted(entries, key=lambda each: re.sub(r"\d+", lambda run: run[0].zfill(12), each.name)):
        if os.path.isdir(entry):
            yield from _walk(entry.path, (*above, real))
        elif os.path.isfile(entry) or (not os.path.exists(entry) and _SUFFIXES.search(entry.name)):
            yield entry.path


def _asks_for_stream(dialect: type[Dialect], cassette: Cassette) -> bool:
    """Ollama streams unless it is told not to, which a recording with no request body cannot show."""
    request = cassette.request
    return dialect.streams(request) and (bool(request.body) or dialect.plain_route is not None)


def is_stream(cassette: Cassette, dialects: Dialects) -> bool:
    """Content-Type is often missing or wrong in a recording, so the body and the request count too."""
    response = cassette.response
    if cassette.meta.label or _STREAM_TYPES.search(response.headers.get("content-type", "")):
        return True
    body = response.body
    if not cassette.request.url and not response.headers:  # a raw capture
        return True
    if raw.looks_raw(body) or ((asked := dialects.for_url(cassette.request.url)) and _asks_for_stream(asked, cassette)):
        return True
    # A reply that does not stream can look like a stream of one line.
    if framing.sniff(body[:64]) is framing.Ndjson:
        first, _, rest = body.lstrip().partition(b"\n")
        return bool(rest.strip()) and jsontext.parses(first)
    return recognise(body, dialects) is not None
