"""Write found exchanges into a folder: as cassettes, or in another tool's format."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from streamcorpus.cassette import file
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange
from streamcorpus.interop import export
from streamcorpus.interop.files import Search, is_stream
from streamcorpus.redaction.redactor import ANSWER, changed_answer, redacted

_NUMBERED = re.compile(r"(.*)#(\d+)(~\d+)?")
_IN_A_RUN = re.compile(r"(?:(.*)/)?\d{4,}")


def _relative(exchange: Exchange) -> str:
    """The exchanges of one file become a numbered folder, like a recorded run."""
    if several := _NUMBERED.fullmatch(exchange.name):
        return f"{several[1]}{several[3] or ''}/{int(several[2]) + 1:04d}"
    return exchange.name


def _redacted(search: Search) -> Iterator[Exchange]:
    for exchange in search:
        try:
            yield redacted(exchange, search.configuration)
        except StreamcorpusError as error:
            search.problems.append(str(error))


def _write(search: Search, path: Path, data: bytes, force: bool) -> int:
    try:
        file.write(path, data, force)
    except StreamcorpusError as error:
        search.problems.append(str(error))
        return 0
    return 1


def to_cassettes(search: Search, folder: Path, plain: bool, force: bool, say: Callable[[str], None]) -> int:
    """Returns the number of files written. What went wrong is added to the search's problems."""
    written = 0
    for exchange in _redacted(search):
        path = export.output_path(folder, _relative(exchange), ".jsonl" if plain else file.SUFFIX)
        written += _write(search, path, file.pack(exchange.cassette, plain), force)
        if ANSWER in exchange.cassette.redacted:
            say(changed_answer(path, exchange.cassette))
    return written


def _run_of(exchange: Exchange) -> str:
    run = _IN_A_RUN.fullmatch(_relative(exchange))
    if run is None:
        return exchange.name
    return run[1] or os.path.basename(os.path.dirname(os.path.abspath(exchange.path)))


def to_format(search: Search, folder: Path, form: str, force: bool) -> int:
    """A raw file holds one body. A vcrpy or HAR file holds a whole run."""
    written, dialects = 0, search.configuration.dialects
    for name, run in groupby(_redacted(search), _relative if form == "raw" else _run_of):
        cassettes = []
        for exchange in run:
            if form == "raw" or not (refusal := export.refusal(exchange.cassette, form)):
                cassettes.append(exchange.cassette)
            else:
                search.problems.append(f"{exchange.path}: {refusal}")
        if not cassettes:
            continue
        if form == "raw":
            suffix, data = (
                export.raw_suffix(cassettes[0], dialects) if is_stream(cassettes[0], dialects) else ".body",
                cassettes[0].body,
            )
        else:
            suffix, data = (
                (".har", export.to_har(cassettes, dialects))
                if form == "har"
                else (".yaml", export.to_vcrpy(cassettes, dialects))
            )
        written += _write(search, export.output_path(folder, name, suffix), data, force)
    return written
