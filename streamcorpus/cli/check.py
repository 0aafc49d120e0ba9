"""`check`."""

import sys
from collections import Counter

import click

from streamcorpus.cli import context
from streamcorpus.cli.options import profile_option
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.contract.verdict import Verdict
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange, Profile
from streamcorpus.core.visible import printable
from streamcorpus.interop.files import is_stream


@click.command("check")
@context.paths_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per stream.")
@click.option("--dialect", metavar="NAME", help="Read the streams as this dialect instead of recognising it.")
@profile_option
@click.option(
    "--allow-finish",
    multiple=True,
    metavar="REASON",
    help="A finish reason or class to accept. Repeat it; the list replaces `stop` and `tool_call`.",
)
@click.option("--expect-json", is_flag=True, help="The answer must be JSON.")
@click.option("--require-key", multiple=True, metavar="KEY", help="The JSON answer must have this key. Repeatable.")
@click.option("--min-chars", type=click.IntRange(0), default=0, metavar="N", help="The answer's least length.")
def check_command(
    paths: tuple[str, ...],
    as_json: bool,
    dialect: str | None,
    profile: Profile | None,
    allow_finish: tuple[str, ...],
    expect_json: bool,
    require_key: tuple[str, ...],
    min_chars: int,
) -> None:
    """Give the completeness contract's verdict on each stream. `-` reads one from standard input.

    \b
    Examples:
      streamcorpus check tests/cassettes
      curl -sN "$URL" -d @request.json | streamcorpus check - --json
    """
    found = context.configuration()
    searched, tally = context.search(paths, found), Counter[bool | None]()
    allowed = [reason for each in allow_finish or found.settings.allow_finish for reason in each.split(",")]
    if dialect:
        found.dialects.named(dialect)
    for exchange in searched:
        if not is_stream(exchange.cassette, found.dialects):
            tally[None] += 1
            continue
        verdict = check_cassette(
            exchange.cassette,
            found.dialects,
            expect_json,
            dialect=dialect,
            profile=profile,
            allow_finish=allowed,
            required_keys=require_key,
            min_chars=min_chars,
        )
        tally[verdict.ok] += 1
        if as_json:
            place = {"source": exchange.path, "index": exchange.index, "ending": exchange.cassette.ending}
            sys.stdout.buffer.write(jsontext.line(place | verdict.record()))
        else:
            click.echo(_line(exchange, verdict))
    sys.stdout.flush()
    if tally.total() > 1:
        others = f"; {context.plural(tally[None], 'exchange')} did not stream" if tally[None] else ""
        context.say(f"{tally[True]:,} ok, {tally[False]:,} not ok{others}")
    context.conclude(searched)
    if not tally[True] and not tally[False]:
        raise StreamcorpusError(f"{', '.join(searched.paths)}: none of the exchanges is a stream")
    sys.exit(bool(tally[False]))


def _line(exchange: Exchange, verdict: Verdict) -> str:
    name = exchange.path + (f"#{exchange.index}" if "#" in exchange.name else "")
    facts = f"{verdict.dialect or 'unknown'}, {verdict.chars:,} characters in {verdict.bytes:,} bytes"
    if verdict.ok:
        return click.style("ok    ", fg="green") + printable(f"  {name}  ({facts})")
    first = click.style("NOT OK", fg="red") + printable(f"  {name}  ({facts})")
    return f"{first}\n        " + printable(f"{verdict.why}, action {verdict.action}: {verdict.detail}")
