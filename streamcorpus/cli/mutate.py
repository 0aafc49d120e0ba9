"""`mutate`."""

import sys
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from streamcorpus.cli import context
from streamcorpus.cli.options import FOLDER, force_option
from streamcorpus.cli.selecting import corpus_of, selection_of, selection_options
from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.corpus import writer as corpus
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Coverage


@click.command("mutate")
@context.paths_argument
@click.option("-o", "--output", type=FOLDER, metavar="DIR", help="The folder to write into.")
@force_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["cassette", "raw", "vcrpy"], case_sensitive=False),
    default="cassette",
    show_default=True,
)
@click.option("--plain", is_flag=True, help="Write cassettes as uncompressed .jsonl, for a reader with no zstd.")
@selection_options
@click.option("--list", "list_only", is_flag=True, help="Show the catalogue; with PATH, each mutator's sites there.")
@click.option("--dry-run", is_flag=True, help="Print each variant's id and expectation, and write nothing.")
def mutate_command(
    paths: tuple[str, ...],
    output: Path | None,
    force: bool,
    form: str,
    plain: bool,
    list_only: bool,
    dry_run: bool,
    **options: Any,
) -> None:
    """Write variants of the streams, each with its expectation, and manifest.jsonl.

    \b
    Examples:
      streamcorpus mutate cassettes -o faults --format raw
      streamcorpus mutate --list
    """
    if plain and form != "cassette":
        raise click.UsageError(f"--plain is for cassettes; leave it off with --format {form}")
    found = context.configuration()
    selection = selection_of(options, found)
    if list_only and not paths:
        _print_catalogue(found, None, Counter())
        return
    if not (output or dry_run or list_only):
        raise click.UsageError("give a folder with -o, or pass --list or --dry-run")
    coverage = Coverage()
    variants = catalogue.select(corpus_of(paths, found, options["wanted_dialects"]).streams, found, selection, coverage)
    if list_only:
        _print_catalogue(found, coverage, Counter(variant.mutator for variant in variants))
        return
    if dry_run or output is None:
        sys.stdout.buffer.writelines(jsontext.line(corpus.entry(variant)) for variant in variants)
        written, refused = None, Counter[str]()
    else:
        written, refused = corpus.write(context.counted(variants, "writing"), output, "plain" if plain else form, force)
    notes = coverage.notes()
    if refused:
        notes.append(
            f"left out {refused.total():,} variants with endings that vcrpy cannot represent: {', '.join(refused)}"
        )
    if written == 0:
        raise StreamcorpusError("; ".join(["the selection has no variant to write", *notes]))
    for note in notes:
        context.say(note)
    if written:
        context.say(f"wrote {context.plural(written, 'variant')} to {output}")


def _print_catalogue(found: Configuration, coverage: Coverage | None, counts: Counter[str]) -> None:
    no_site = coverage.no_site if coverage else defaultdict(list)
    for family, members in groupby(catalogue.mutators(found).values(), catalogue.family):
        click.secho(family, bold=True)
        for mutator in members:
            text = mutator.summary
            if coverage:
                lacking = no_site[mutator.name]
                text = f"{counts[mutator.name]:>7,}" + (f"  no site in {', '.join(lacking)}" if lacking else "")
            click.echo(f"  {mutator.name:<27}{text}")
