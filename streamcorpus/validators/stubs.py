"""Tools that are safe to hand damaged arguments, because their bodies never run."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import WRAPPER_ASSIGNMENTS
from types import FunctionType
from typing import Any, TypeVar, cast

from streamcorpus.core import jsontext
from streamcorpus.core.model import ToolCall
from streamcorpus.validators.plain import plain

Function = TypeVar("Function", bound=Callable[..., Any])


class _Stubs:
    """A stub is made while the user's module is imported, long before any cell, so they are the process's."""

    def __init__(self) -> None:
        self.real: dict[str, list[Any]] = {}  # the functions that they stand for, by name
        self.calls: list[ToolCall] | None = None  # in the cell that is running
        self.tripped: set[str] = set()


_stubs = _Stubs()


def stub(function: Function, returns: Any = "done") -> Function:
    """A tool with the name, signature and docstring of `function`. It reports each call, and returns `returns`."""
    if not inspect.isroutine(function):
        raise TypeError(f"stub() takes the function itself, before it is made a tool, not a {type(function).__name__}")
    signature, name = inspect.signature(function), function.__name__

    def report(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        bound = signature.bind(*args, **kwargs)  # raises as the function would
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for key, value in bound.arguments.items():
            arguments |= value if signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD else {key: value}
        if _stubs.calls is not None:
            _stubs.calls.append(ToolCall(name, jsontext.dumps(plain(arguments)).decode()))
        return returns

    def called(*args: Any, **kwargs: Any) -> Any:
        return report(args, kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return report(args, kwargs)

    # It has no `__wrapped__`, through which a framework could reach the real function. It has that
    # function's globals instead, in which its annotations are looked up.
    body: Any = awaited if inspect.iscoroutinefunction(function) else called
    real = inspect.unwrap(getattr(function, "__func__", function))
    stand_in: Any = FunctionType(body.__code__, getattr(real, "__globals__", {}), name, closure=body.__closure__)
    for attribute in (*WRAPPER_ASSIGNMENTS, "__annotations__"):
        with suppress(AttributeError, NameError):
            setattr(stand_in, attribute, getattr(function, attribute))
    stand_in.__signature__ = signature
    _stubs.real[name] = [*_stubs.real.get(name, [])[-7:], real]
    return cast(Function, stand_in)


def names() -> tuple[str, ...]:
    return tuple(_stubs.real)


@contextmanager
def watching(also_safe: tuple[str, ...]) -> Iterator[tuple[list[ToolCall], set[str]]]:
    """Gives the stubs' calls, and the real functions that were called in their place and kept from running.

    A request shows only a tool's name. So a stub of one agent must not make another's real tool look safe.
    """
    real = {each: name for name, some in _stubs.real.items() if name not in also_safe for each in some}
    codes = {each: each.__code__ for each in real if isinstance(each, FunctionType)}
    for function, code in codes.items():
        function.__dict__.setdefault("__signature__", inspect.signature(function))
        wire = _trip_async if inspect.iscoroutinefunction(function) else _trip
        constants = tuple(real[function] if each == "NAME" else each for each in wire.__code__.co_consts)
        function.__code__ = wire.__code__.replace(co_freevars=code.co_freevars, co_consts=constants)
    _stubs.calls, _stubs.tripped = [], set()
    try:
        yield _stubs.calls, _stubs.tripped
    finally:
        _stubs.calls = None
        for function, code in codes.items():
            function.__code__ = code


def tripped(name: str) -> None:
    _stubs.tripped.add(name)
    raise RuntimeError(f"streamcorpus kept the real {name} from running")


# These two run with the real function's globals, so they can use no name of this module.
def _trip(*args: Any, **kwargs: Any) -> None:
    __import__("streamcorpus.validators.stubs", fromlist=["tripped"]).tripped("NAME")


async def _trip_async(*args: Any, **kwargs: Any) -> None:
    __import__("streamcorpus.validators.stubs", fromlist=["tripped"]).tripped("NAME")
