"""The matrix as one assertion, for any test runner."""

import inspect
import os
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import click
import msgspec

from streamcorpus.config.configuration import Configuration, in_effect
from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange
from streamcorpus.corpus import sources as corpus
from streamcorpus.interop.files import Search
from streamcorpus.matrix import baseline as baselines
from streamcorpus.matrix.run import Matrix, Options
from streamcorpus.matrix.tally import Tally
from streamcorpus.mutate import catalogue
from streamcorpus.report import terminal
from streamcorpus.report.summary import Summary
from streamcorpus.validators import spec
from streamcorpus.validators.spec import Spec

PathLike = str | os.PathLike[str]


def sources(paths: Iterable[PathLike], found: Configuration, dialects: Iterable[str]) -> list[Exchange]:
    return corpus.sources(Search([os.fspath(path) for path in paths] or found.cassettes, found), dialects)[0]


def assert_passes(
    validator: Callable[..., Any] | str,
    *paths: PathLike,
    mutators: Iterable[str] = (),
    endings: Iterable[str] = (),
    strict: bool = False,
    exhaustive: bool = False,
    baseline: PathLike | None = None,
    fail_on: Iterable[str] = (),
    jobs: int | None = None,
    **claims: Any,
) -> None:
    """Raise AssertionError, with the findings, unless the validator passes the matrix.

    `validator` is a function, or a name as `-v` takes it. `claims` are the keys of a validator's
    table in the configuration, such as `dialects` and `checks`.
    """
    __tracebackhide__ = True
    found = in_effect(".")
    resolved = _spec(validator, found, claims)
    selection = catalogue.Selection(tuple(mutators), tuple(endings), (), exhaustive, strict)
    known = None if baseline is None else baselines.read(Path(baseline))
    matrix = Matrix(sources(paths, found, ()), [resolved], found, selection, Options(jobs))
    tally = Tally()
    with closing(matrix.run()) as batches:
        for cells in batches:
            tally.add(cells)
    tally.require_scored()
    run = matrix.record(tally.cells, ["matrix", *(os.fspath(path) for path in paths), *["--strict"] * strict])
    summary = Summary(
        tally,
        run,
        catalogue.mutators(found),
        None if known is None else baselines.compare(known, baselines.of(tally)),
        fail_on,
    )
    if summary.failed:
        raise AssertionError(click.unstyle("\n".join(["the validator fails the matrix", *terminal.report(summary)])))


def _spec(validator: Callable[..., Any] | str, found: Configuration, claims: dict[str, Any]) -> Spec:
    resolved = spec.resolve(validator, found) if isinstance(validator, str) else _function_spec(validator)
    try:
        settings = msgspec.convert(msgspec.structs.asdict(resolved.settings) | claims, ValidatorSettings)
    except msgspec.ValidationError as error:
        raise StreamcorpusError(f"assert_passes: {error}") from None
    for name in settings.dialects:
        found.dialects.named(name)
    return msgspec.structs.replace(resolved, settings=settings)


def _function_spec(function: Callable[..., Any]) -> Spec:
    """A worker imports a function by its file if it can, as `-v` would. Any other is sent by value."""
    name, module = getattr(function, "__name__", type(function).__name__), inspect.getmodule(function)
    path = getattr(module, "__file__", None)
    if module and path and module.__name__ != "__main__" and getattr(module, name, None) is function:
        call = f"{os.path.relpath(path)}:{name}"
        return Spec(call, ValidatorSettings(call=call), os.getcwd())
    import cloudpickle

    return Spec(name, ValidatorSettings(call=name), os.getcwd(), cloudpickle.dumps(function))
