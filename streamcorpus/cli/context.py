"""What every command starts from: the configuration, the paths, and where messages go."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from streamcorpus.cassette import file
from streamcorpus.config.configuration import Configuration, configure, shipped
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.visible import printable
from streamcorpus.interop.files import Search

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
T = TypeVar("T")

paths_argument = click.argument(
    "paths", nargs=-1, type=click.Path(allow_dash=True, readable=False), metavar="[PATH]..."
)


def together(*options: Callable[[Any], Any]) -> Callable[[Decorated], Decorated]:
    def decorate(command: Decorated) -> Decorated:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def configuration() -> Configuration:
    return configure(click.get_current_context().obj or ".")


def say(message: str) -> None:
    click.echo("\n".join(map(printable, message.split("\n"))), err=True)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def search(paths: Iterable[str], found: Configuration) -> Search:
    if not (paths := list(paths)):
        paths = found.cassettes
        say(
            f"using the configured cassettes: {', '.join(paths)}"
            if found.settings.cassettes
            else "using the shipped cassettes"
        )
    for name in (each for each in paths if not os.path.lexists(each) and not os.path.isabs(each)):
        for ours in (each for each in (shipped() / name, shipped() / f"{name}{file.SUFFIX}") if each.exists()):
            raise StreamcorpusError(printable(f"{name}: no such file; the shipped one of that name is {ours}"))
    return Search(paths, found)


def is_shipped(searched: Search) -> bool:
    return searched.paths == [str(shipped())]


def conclude(searched: Search) -> None:
    """After the good files have been dealt with, the bad ones make the run invalid."""
    if searched.skipped and not is_shipped(searched) and not any("holds no" in each for each in searched.problems):
        say(f"skipped {plural(searched.skipped, 'file')} with no recording")
    if searched.problems:
        raise StreamcorpusError("\n".join(map(printable, searched.problems)))


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """A function that takes the work done and the total, and draws a bar if a person is watching."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def counted(items: Iterable[T], label: str) -> Iterator[T]:
    with progress(label) as update:
        for done, item in enumerate(items):
            update(done, None)
            yield item
