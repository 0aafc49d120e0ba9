"""The matrix as one assertion, for any test runner."""

import inspect
import os
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import msgspec

from streamcorpus.config.configuration import Configuration, in_effect
from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.corpus.sources import gather
from streamcorpus.interop.files import Search
from streamcorpus.judge.cell import ID_HERE
from streamcorpus.judge.gate import Gate
from streamcorpus.matrix.run import Matrix, Options
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.report import terminal
from streamcorpus.report.files import Conclusion
from streamcorpus.validators import spec
from streamcorpus.validators.spec import Spec

PathLike = str | os.PathLike[str]


def assert_passes(
    validator: Callable[..., Any] | str,
    *paths: PathLike,
    mutators: Iterable[str] = (),
    skip_mutators: Iterable[str] = (),
    endings: Iterable[str] = (),
    strict: bool = False,
    wide: bool = False,
    exhaustive: bool = False,
    only: str | None = None,
    baseline: PathLike | None = None,
    fail_on: Iterable[str] = (),
    jobs: int | None = None,
    **claims: Any,
) -> None:
    """Raise AssertionError, with the findings, unless the validator passes the matrix.

    `validator` is a function, or a name as `-v` takes it. `claims` are the keys of a validator's
    table in the configuration, such as `dialects`, `checks` and `tools`.
    """
    __tracebackhide__ = True
    found, places, gate = in_effect("."), [os.fspath(path) for path in paths], Gate(fail_on)
    resolved = _spec(validator, found, claims)
    selection = Selection(
        tuple(mutators), tuple(endings), (only,) if only else (), exhaustive, strict, tuple(skip_mutators), wide
    )
    conclusion = Conclusion(gate, None if baseline is None or only else Path(baseline))

    def rerun(_: Spec) -> str:
        if resolved.pickled or claims.keys() - {"dialects"}:  # no command line can say these
            return f'add only="{ID_HERE}" to this call'
        words = ["streamcorpus", "matrix", *places, *["--strict"] * strict, *gate.options, "-v", resolved.name]
        return f"{shlex.join(words)} --only {ID_HERE}"

    matrix = Matrix(gather(Search(places or found.cassettes, found)), [resolved], found, selection, Options(jobs))
    summary = conclusion.draw(*matrix.run(rerun), found)
    if summary.failed:
        lines = ["the validator fails the matrix", *terminal.report(summary, everything=len(summary.findings) <= 10)]
        raise AssertionError(click.unstyle("\n".join(lines)))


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
