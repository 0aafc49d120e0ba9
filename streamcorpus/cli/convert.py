"""`import` and `export`."""

from pathlib import Path
from typing import Any

import click

from streamcorpus.cli import context
from streamcorpus.cli.options import FOLDER, force_option, output_options, redaction_options, with_redaction
from streamcorpus.interop import convert


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="PATH...")
@click.option("-o", "--output", type=FOLDER, metavar="DIR", help="The folder to write into.")
@click.option("--persister", is_flag=True, help="Write each vcrpy file's cassettes beside it, where Persister looks.")
@force_option
@click.option("--plain", is_flag=True, help="Write uncompressed .jsonl, for review in diffs.")
@redaction_options
def import_command(
    paths: tuple[str, ...], output: Path | None, persister: bool, force: bool, plain: bool, **given: Any
) -> None:
    """Turn other tools' recordings into redacted cassettes.

    It reads vcrpy, VCR, go-vcr, HAR, nock, httpmock, WireMock, Azure test-proxy, snapshots,
    .chunks.txt, the output of curl -v, and raw streams.

    \b
    Examples:
      streamcorpus import tests/fixtures/vcr session.har -o cassettes
      streamcorpus import tests --persister
    """
    if bool(output) == persister or (persister and plain):
        raise click.UsageError("give either -o DIR, or --persister without --plain")
    searched = context.search(paths, with_redaction(context.configuration(), given["redact"], given["drop_prompts"]))
    with context.progress("importing") as update:
        searched.on_exchange = lambda done: update(done, None)
        if output:
            written = convert.to_cassettes(searched, output, plain, force, context.say)
            said = [f"wrote {context.plural(written, 'cassette')} to {output}"]
        else:
            from streamcorpus.interop.persister import move_over

            written, said = move_over(searched, force)
            said.append(f"moved {context.plural(written, 'vcrpy file')} over; delete them once the suite passes")
    if written:
        context.say("\n".join(said))
    context.conclude(searched)


@click.command("export")
@context.paths_argument
@output_options
@click.option("--format", "form", required=True, type=click.Choice(["vcrpy", "har", "raw"], case_sensitive=False))
def export_command(paths: tuple[str, ...], output: Path, force: bool, form: str) -> None:
    """Write cassettes in another format. A numbered run becomes one vcrpy or HAR file.

    \b
    Example:
      streamcorpus export cassettes/checkout -o tests/vcr --format vcrpy
    """
    found = context.configuration()
    searched = context.search(paths, found)
    with context.progress("exporting") as update:
        searched.on_exchange = lambda done: update(done, None)
        written = convert.to_format(searched, output, form, force)
    if written:
        context.say(f"wrote {context.plural(written, 'file')} to {output}")
    context.conclude(searched)
