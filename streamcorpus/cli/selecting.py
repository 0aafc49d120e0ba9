"""The options that choose variants, for `mutate` and `matrix`."""

from typing import Any

import click

from streamcorpus.cli import context
from streamcorpus.config.configuration import DEFAULT, Configuration
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import WIRE_ENDINGS, Exchange
from streamcorpus.corpus import sources as corpus
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection

selection_options = context.together(
    click.option(
        "--mutator",
        "mutators",
        multiple=True,
        metavar="NAME",
        shell_complete=lambda ctx, param, start: [
            name for name in catalogue.mutators(DEFAULT) if name.startswith(start)
        ],
        help="Take only this mutator. Repeatable.",
    ),
    click.option(
        "--ending",
        "endings",
        multiple=True,
        metavar="NAME",
        shell_complete=lambda ctx, param, start: [name for name in WIRE_ENDINGS if name.startswith(start)],
        help=f"Take every site with only this ending: {', '.join(WIRE_ENDINGS)}. Repeatable.",
    ),
    click.option(
        "--dialect", "wanted_dialects", multiple=True, metavar="NAME", help="Take only its streams. Repeatable."
    ),
    click.option("--only", multiple=True, metavar="ID", help="Take just this variant. Repeatable."),
    click.option("--exhaustive", is_flag=True, help="Take every site, not one of each class."),
    click.option("--strict", is_flag=True, help="Expect the sentinel, and every loss that redundancy reveals."),
)


def selection_of(options: dict[str, Any], found: Configuration) -> Selection:
    lowered = {key: tuple(name.lower() for name in options[key]) for key in ("mutators", "endings")}
    selection = Selection(**lowered, only=options["only"], exhaustive=options["exhaustive"], strict=options["strict"])
    catalogue.selected(selection, found)
    return selection


def sources(paths: tuple[str, ...], found: Configuration, wanted_dialects: tuple[str, ...]) -> list[Exchange]:
    searched = context.search(paths, found)
    exchanges, notes = corpus.sources(searched, wanted_dialects)
    context.conclude(searched)
    if not exchanges:
        kind = " or ".join(sorted({found.dialects.named(name).name for name in wanted_dialects})) or "a known dialect"
        raise StreamcorpusError("; ".join([f"{', '.join(searched.paths)}: holds no stream in {kind}", *notes]))
    for note in () if context.is_shipped(searched) else notes:
        context.say(note)
    return exchanges
