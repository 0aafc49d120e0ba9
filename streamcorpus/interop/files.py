"""Find the exchanges under any PATH, whatever tool wrote them."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from streamcorpus import framing
from streamcorpus.cassette import file, lines
from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext, limits
from streamcorpus.core.errors import NotARecording, StreamcorpusError, naming
from streamcorpus.core.model import Cassette, Exchange
from streamcorpus.core.visible import printable
from streamcorpus.dialects.reader import recognise
from streamcorpus.dialects.registry import Dialects
from streamcorpus.dialects.request import asks_for_stream
from streamcorpus.framing.base import BOM
from streamcorpus.framing.coding import GZIP_MAGIC, inflate
from streamcorpus.interop import raw

_SUFFIXES = re.compile(r"(\.(jsonl|zst|part|gz|ya?ml|json|har|txt|bin|sse|ndjson|eventstream|json-array))+$", re.I)
_DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json", ".har")
_STREAM_TYPES = re.compile(r"event-?stream|ndjson|stream\+json|jsonl", re.IGNORECASE)
_FOREIGN = "not a cassette, a recording in a format that streamcorpus reads, or a raw stream in UTF-8"


def parse(data: bytes, dialects: Dialects, name: str = "") -> list[Cassette | None]:
    """The exchanges in a file's bytes. The name decides only where the bytes cannot."""
    name = name.lower().removesuffix(".gz")
    if data.startswith(file.ZSTD_MAGIC) or lines.OPENING.match(data):
        return [file.parse(data)]
    if name.endswith(file.SUFFIX):
        raise StreamcorpusError("not a cassette: it is empty, torn or not zstd; restore the file or record again")
    if data.startswith(GZIP_MAGIC):
        data, whole = inflate(data)
        if not whole and not name.endswith(raw.SUFFIXES):
            raise StreamcorpusError("the gzip data is torn or damaged; restore the file")
    if name.endswith(raw.SUFFIXES) or (not name.endswith((".yaml", ".yml")) and raw.looks_raw(data)):
        return [raw.capture(data)]
    if raw.is_known_stream(data, dialects) and not name.endswith((".yaml", ".yml", ".har")):
        return [raw.capture(data)]
    return _document(data.removeprefix(BOM), name)


def _document(data: bytes, name: str) -> list[Cassette | None]:
    from streamcorpus.interop import documents

    if not name.endswith(".har") and not documents.MARKS.search(data):
        raise NotARecording(_FOREIGN)
    try:
        if data.lstrip()[:1] not in (b"{", b"["):
            from streamcorpus.interop import plain_yaml

            return documents.exchanges(plain_yaml.load(data))
        return documents.exchanges(_json(data))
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


def read(path: str, configuration: Configuration) -> list[Cassette | None]:
    with naming(path):
        if path == "-":
            return [raw.capture(file.read_all(sys.stdin.buffer))]
        if path.endswith(".part"):
            from streamcorpus.cassette import part

            return [part.read(Path(path), configuration)]
        with open(path, "rb", buffering=0) as stream:
            return parse(file.read_all(stream), configuration.dialects, os.path.basename(path))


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
            if cassette is not None:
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


def _walk(folder: str) -> Iterator[str]:
    """Files in request order: 9999 comes before 10000. Hidden files and folders are passed over."""
    with naming(folder):
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    for entry in sorted(entries, key=lambda each: re.sub(r"\d+", lambda run: run[0].zfill(12), each.name)):
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path)
        elif entry.is_file():
            yield entry.path


def is_stream(cassette: Cassette, dialects: Dialects) -> bool:
    """Content-Type is often missing or wrong in a recording, so the body and the request count too."""
    response = cassette.response
    if cassette.meta.label or _STREAM_TYPES.search(response.headers.get("content-type", "")):
        return True
    body = response.body
    if not cassette.request.url and not response.headers:  # a raw capture
        return True
    if raw.looks_raw(body) or (dialects.for_url(cassette.request.url) and asks_for_stream(cassette.request)):
        return True
    # A reply that does not stream can look like a stream of one line.
    if framing.sniff(body[:64]) is framing.Ndjson:
        first, _, rest = body.lstrip().partition(b"\n")
        return bool(rest.strip()) and jsontext.parses(first)
    return recognise(body, dialects) is not None
