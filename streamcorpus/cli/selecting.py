"""The options that choose variants, for `mutate` and `matrix`."""

from typing import Any

import click

from streamcorpus.cli import context
from streamcorpus.config.configuration import DEFAULT, Configuration
from streamcorpus.core.model import WIRE_ENDINGS
from streamcorpus.corpus.sources import Corpus, gather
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
    click.option("--skip-mutator", "skipped", multiple=True, metavar="NAME", help="Leave this one out. Repeatable."),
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
    click.option("--exhaustive", is_flag=True, help="Take every site."),
    click.option("--strict", is_flag=True, help="Expect the sentinel, and every loss that redundancy reveals."),
)


def selection_of(options: dict[str, Any], found: Configuration) -> Selection:
    lowered: dict[str, Any] = {
        key: tuple(name.lower() for name in options[key]) for key in ("mutators", "skipped", "endings")
    }
    selection = Selection(
        **lowered, **{key: options.get(key, False) for key in ("only", "exhaustive", "strict", "wide")}
    )
    catalogue.selected(selection, found)
    return selection


def corpus_of(paths: tuple[str, ...], found: Configuration, wanted_dialects: tuple[str, ...]) -> Corpus:
    searched = context.search(paths, found)
    corpus = gather(searched, wanted_dialects)
    context.conclude(searched)
    for note in corpus.notes:
        context.say(note)
    return corpus
