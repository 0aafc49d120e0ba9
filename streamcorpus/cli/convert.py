"""`import` and `export`."""

from pathlib import Path

import click

from streamcorpus.cli import context
from streamcorpus.cli.options import output_options, redaction_options, with_redaction
from streamcorpus.interop import convert


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="PATH...")
@output_options
@click.option("--plain", is_flag=True, help="Write uncompressed .jsonl, for review in diffs.")
@redaction_options
def import_command(
    paths: tuple[str, ...], output: Path, force: bool, plain: bool, redact: tuple[str, ...], drop_prompts: bool
) -> None:
    """Turn vcrpy, VCR, go-vcr, HAR, nock, snapshot and raw recordings into redacted cassettes.

    \b
    Example:
      streamcorpus import tests/fixtures/vcr session.har -o cassettes
    """
    found = context.configuration()
    searched, settings = context.search(paths, found), with_redaction(found, redact, drop_prompts)
    with context.progress("importing") as update:
        searched.on_exchange = lambda done: update(done, None)
        written = convert.to_cassettes(searched, settings, output, plain, force)
    if written:
        context.say(f"wrote {context.plural(written, 'cassette')} to {output}")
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
        written = convert.to_format(searched, found, output, form, force)
    if written:
        context.say(f"wrote {context.plural(written, 'file')} to {output}")
    context.conclude(searched)
