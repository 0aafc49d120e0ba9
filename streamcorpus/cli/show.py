"""`show`."""

import sys
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain

import click

from streamcorpus.cli import context
from streamcorpus.config.configuration import Configuration
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange, Json
from streamcorpus.core.visible import printable, printable_bytes, shortened
from streamcorpus.dialects.reader import recognise
from streamcorpus.framing import in_frames
from streamcorpus.interop.files import Search, is_stream
from streamcorpus.interop.names import by_name
from streamcorpus.redaction.redactor import Redactor

_COLUMNS = ("name", "dialect", "model", "provenance", "status", "ending", "chunks", "bytes")


@click.command("show")
@context.paths_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per exchange.")
@click.option("--body", is_flag=True, help="Write the body of one exchange, byte for byte.")
@click.option("--index", type=click.IntRange(0), metavar="N", help="Take only this exchange of each file, from 0.")
def show_command(paths: tuple[str, ...], as_json: bool, body: bool, index: int | None) -> None:
    """List cassettes. For a single one, show its timeline.

    A PATH may also be a name from the list, after the folder that was listed.

    \b
    Examples:
      streamcorpus show tests/cassettes
      streamcorpus show openai-chat/text
      streamcorpus show run/0001.jsonl.zst --body > body.sse
    """
    found = context.configuration()
    named, rest = by_name(paths, found)
    searched = Search(rest, found) if named else context.search(rest, found)
    rows, last = [], None
    for exchange in chain(named, searched):
        if index in (None, exchange.index):
            rows.append(row := _row(exchange, found))
            last = exchange
            if as_json and not body:
                sys.stdout.buffer.write(jsontext.line(row))
    if body and last and len(rows) == 1:
        sys.stdout.buffer.write(last.cassette.body)
    elif (body or not rows) and not searched.problems:
        raise StreamcorpusError(f"{len(rows)} exchanges match; name one cassette, or one exchange with --index")
    elif last and not as_json and not body:
        for line in _table(rows) if len(rows) > 1 else _timeline(last, rows[0], found):
            click.echo(printable(line.rstrip()))
    sys.stdout.flush()
    context.conclude(searched)


def _row(exchange: Exchange, configuration: Configuration) -> Json:
    cassette, body = exchange.cassette, exchange.cassette.body
    meta, request = Redactor(cassette.request, configuration).start(cassette.meta)
    recognised = None if meta.dialect else recognise(body, configuration.dialects, request.url)
    return {
        "source": exchange.path,
        "index": exchange.index,
        "name": exchange.name,
        "dialect": recognised.name if recognised else meta.dialect,
        **{key: getattr(meta, key) for key in ("model", "provenance", "time", "profile", "tags", "note")},
        "method": request.method,
        "url": request.url,
        "status": cassette.status,
        "ending": cassette.ending,
        "chunks": len(cassette.chunks),
        "bytes": len(body),
        "body_sha256": sha256(body).hexdigest(),
        "redacted": cassette.redacted,
        "expect": meta.label and meta.label.expectation.expect,
    }


def _table(rows: list[Json]) -> Iterator[str]:
    cells = [
        list(_COLUMNS),
        *([printable(str("-" if row[key] is None else row[key])) for key in _COLUMNS] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ["rjust" if key in ("chunks", "bytes") else "ljust" for key in _COLUMNS]
    for line in cells:
        yield "  ".join(getattr(text, align)(width) for text, align, width in zip(line, aligns, widths, strict=True))


def _timeline(exchange: Exchange, row: Json, found: Configuration) -> Iterator[str]:
    cassette, response = exchange.cassette, exchange.cassette.response
    for key, value in row.items():
        if value and key not in ("index", "name"):
            yield f"{key:<12}{', '.join(value) if isinstance(value, tuple) else value}"
    if is_stream(cassette, found.dialects):
        verdict = check_cassette(cassette, found.dialects)
        yield f"{'verdict':<12}{'ok' if verdict.ok else f'{verdict.why}: {verdict.detail}'}"
        yield f"{'text':<12}{shortened(verdict.text, 200)}"
    yield ""
    chunks = in_frames(response)
    yield f"{'seconds':>9}  {'offset':>8}  bytes"
    offset = 0
    for number, chunk in enumerate(chunks):
        time = f"{response.times[number]:.3f}" if response.times else "-"
        yield f"{time:>9}  {offset:>8}  {printable_bytes(chunk[:110])}{'…' * (len(chunk) > 110)}"
        offset += len(chunk)
    yield f"{'':>9}  {offset:>8}  ending: {cassette.ending}"
