"""Call Python code in a cell, and note all that it does: its result, its warnings and its tools."""

import asyncio
import inspect
import os
import sys
import sysconfig
import threading
import traceback
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Outcome
from streamcorpus.validators import stubs
from streamcorpus.validators.results import interpret

BUGS = (TypeError, KeyError, IndexError, AttributeError, AssertionError, NameError, MemoryError, SystemExit)
_ABOUT_THE_CODE = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ImportWarning, ResourceWarning)
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


class _NotText(StreamcorpusError):
    pass


def safe_tools(settings: ValidatorSettings) -> tuple[str, ...]:
    return (*stubs.names(), *settings.tools)


def observed(call: Callable[[], Any], settings: ValidatorSettings, scenario: Scenario) -> Outcome:
    recorded = {each.name for turn in scenario.turns for each in turn.calls} if scenario.turn is None else set()
    with (
        stubs.watching(settings.tools) as (calls, tripped),
        _watching_for(set() if scenario.ours else recorded.difference(safe_tools(settings))) as entered,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        outcome = _outcome_of(call, settings)
    for name in tripped:
        raise StreamcorpusError(
            f"it called the real {name}, not its stub, and we kept that from running; give it the stub,"
            f" or pass --tool {name} if the real one is safe with any arguments"
        )
    outcome.warnings, outcome.entered = places_of(caught), frozenset(entered)
    called = {call.name for call in calls}
    observed_by_stub = (name for name in stubs.names() if name in called or name not in settings.tools)
    outcome.stubbed = {name: [call for call in calls if call.name == name] for name in observed_by_stub}
    return outcome


def places_of(caught: list[warnings.WarningMessage]) -> frozenset[str]:
    """Of the warnings that could be about a stream. pydantic's are about its own models."""
    return frozenset(
        f"{each.category.__name__} at {os.path.basename(each.filename)}:{each.lineno}"
        for each in caught
        if not issubclass(each.category, _ABOUT_THE_CODE)
        and f"{os.sep}pydantic{os.sep}" not in each.filename
        and "never awaited" not in str(each.message)
    )


@contextmanager
def _watching_for(names: set[str]) -> Iterator[set[str]]:
    """A client that runs a tool and asks nothing more shows it in no request."""
    entered: set[str] = set()

    def note(frame: Any, event: str, argument: object) -> None:
        code = frame.f_code
        if event == "call" and code.co_name in names and not code.co_filename.startswith(_LIBRARIES):
            entered.add(code.co_name)

    if not names:
        yield entered
        return
    before = sys.getprofile(), threading.getprofile()
    sys.setprofile(note)
    threading.setprofile(note)
    try:
        yield entered
    finally:
        sys.setprofile(before[0])
        threading.setprofile(before[1])


def _outcome_of(call: Callable[[], Any], settings: ValidatorSettings) -> Outcome:
    """Raising rejects, unless the exception is a programming error that the user has not declared."""
    try:
        result = settled(call(), asyncio.run)
    except _NotText:
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as raised:
        error: BaseException = raised
        while isinstance(error, BaseExceptionGroup):  # as a task group raises it
            error = error.exceptions[0]
        if not isinstance(error, BUGS) or any(kind.__name__ in settings.rejects for kind in type(error).__mro__):
            return Outcome(False, why=f"raised {describe(error, 4000)}")
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        place = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
        return Outcome(False, why=f"raised {describe(error, 4000)} at {place}", crashed=True)
    return interpret(result, settings)


def settled(result: Any, run: Callable[[Any], Any]) -> Any:
    """What a coroutine returns, or a generator's strings joined."""
    if isinstance(result, Iterator):
        return _joined(list(result))
    return run(awaited(result)) if isinstance(result, Awaitable | AsyncIterator) else result


async def awaited(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    return _joined([piece async for piece in result]) if isinstance(result, AsyncIterator) else result


def _joined(pieces: list[Any]) -> str:
    for piece in pieces:
        if not isinstance(piece, str | None):
            raise _NotText(f"it yielded a {type(piece).__name__}; a generator must yield the text as strings")
    return "".join(filter(None, pieces))
