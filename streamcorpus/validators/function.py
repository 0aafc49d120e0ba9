"""A Python function as a validator. It asks for its input by the names of its parameters."""

import asyncio
import inspect
import os
import pickle
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import reduce
from typing import Any

from streamcorpus.config.modules import load_module
from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.core.model import PROFILES, Response
from streamcorpus.mutate.variant import Variant
from streamcorpus.replay.slot import Slot
from streamcorpus.validators.inputs import LIBRARIES, Chunks, Fetcher
from streamcorpus.validators.outcome import Outcome, declared_claims, interpret
from streamcorpus.validators.spec import Spec

INPUTS = ("url", "base_url", "response", "chunks")
FACTS = ("dialect", "expect_json", "profile")
_BUGS = (TypeError, KeyError, IndexError, AttributeError, AssertionError, NameError, MemoryError, SystemExit)


class _NotText(StreamcorpusError):
    pass


class Function:
    def __init__(self, spec: Spec, slot: Slot) -> None:
        self._settings = settings = spec.settings
        self._function = _load(spec)
        parameters = _parameters(self._function)
        self._wants = {name: name for name in parameters if name in INPUTS + FACTS and name not in settings.kwargs}
        if settings.input:
            if not parameters:
                raise StreamcorpusError("`input` is set, and the function has no parameter to take it")
            first = next(iter(parameters))
            self._wants[first] = "response" if settings.input in LIBRARIES else settings.input
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in {*self._wants, *settings.kwargs}:
                raise StreamcorpusError(
                    f"nothing can be passed for its parameter `{name}`; call it one of {', '.join(INPUTS)},"
                    " or set `input` or `kwargs` in the configuration"
                )
        self._positional = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_ONLY]
        kinds = {kind: name for name, kind in self._wants.items()}
        self._is_async = any(
            test(each)
            for test in (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
            for each in (self._function, type(self._function).__call__)
        )
        self._fetcher = None
        if "response" in kinds:
            library = settings.input if settings.input in LIBRARIES else _library(parameters[kinds["response"]])
            if library == "aiohttp" and not self._is_async:
                raise StreamcorpusError("an aiohttp response needs an async function")
            self._opens_async = self._is_async and library != "requests"
            self._fetcher = Fetcher(str(library), settings.timeout)
        self._slot = None if "chunks" in kinds else slot
        self._runner = asyncio.Runner()
        self.claims = declared_claims(settings).union(
            ["json"] if "expect_json" in kinds else [],
            PROFILES if "profile" in kinds else [],
            ["http"] if self._slot else [],
        )

    def __call__(self, variant: Variant, response: Response) -> Outcome:
        source = variant.stream
        offer = {"dialect": variant.dialect, "expect_json": source.expect_json, "profile": source.profile}
        chunks, slot = Chunks(response), self._slot
        if slot:
            slot.load(response)
            offer |= {"url": slot.url(variant), "base_url": slot.base_url(variant)}
        outcome = outcome_of(
            lambda: self._run({**offer, "chunks": chunks}, source.cassette.request.body), self._settings
        )
        outcome.fetched = bool(slot.requests) if slot else chunks.touched
        return outcome

    def _run(self, offer: dict[str, Any], body: bytes) -> Any:
        if self._fetcher and self._opens_async:
            return self._runner.run(self._run_async(self._fetcher, offer, body))
        with ExitStack() as stack:
            if self._fetcher:
                offer["response"] = stack.enter_context(self._fetcher.open(offer["url"], body))
            return _settled(self._invoke(offer), self._runner.run)

    async def _run_async(self, fetcher: Fetcher, offer: dict[str, Any], body: bytes) -> Any:
        async with AsyncExitStack() as stack:
            offer["response"] = await stack.enter_async_context(fetcher.open_async(offer["url"], body))
            return await _awaited(self._invoke(offer))

    def _invoke(self, offer: dict[str, Any]) -> Any:
        arguments = {name: offer.get(kind) for name, kind in self._wants.items()} | self._settings.kwargs
        return self._function(*[arguments.pop(name) for name in self._positional if name in arguments], **arguments)


def outcome_of(call: Callable[[], Any], settings: ValidatorSettings) -> Outcome:
    """Raising rejects, unless the exception is a programming error that the user has not declared."""
    try:
        result = _settled(call(), asyncio.run)
    except _NotText:
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if not isinstance(error, _BUGS) or any(kind.__name__ in settings.rejects for kind in type(error).__mro__):
            return Outcome(False, why=f"raised {describe(error, 4000)}")
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        place = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
        return Outcome(False, why=f"raised {describe(error, 4000)} at {place}", crashed=True)
    return interpret(result, settings)


def _settled(result: Any, run: Callable[[Any], Any]) -> Any:
    """What a coroutine returns, or a generator's strings joined."""
    if isinstance(result, Iterator):
        return _joined(list(result))
    return run(_awaited(result)) if isinstance(result, Awaitable | AsyncIterator) else result


async def _awaited(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    return _joined([piece async for piece in result]) if isinstance(result, AsyncIterator) else result


def _joined(pieces: list[Any]) -> str:
    for piece in pieces:
        if not isinstance(piece, str | None):
            raise _NotText(f"it yielded a {type(piece).__name__}; a generator must yield the text as strings")
    return "".join(filter(None, pieces))


def _load(spec: Spec) -> Callable[..., Any]:
    module, _, name = (spec.settings.call or "").rpartition(":")
    if not module and not spec.pickled:
        raise StreamcorpusError("`call` must be module:function or file.py:function")
    try:
        function = pickle.loads(spec.pickled) if spec.pickled else load_module(module, spec.root)
        function = function if spec.pickled else reduce(getattr, name.split("."), function)
    except (Exception, SystemExit) as error:
        raise StreamcorpusError(f"it cannot be imported: {describe(error)}") from None
    if not callable(function):
        raise StreamcorpusError(f"{name} is not a function")
    return function  # type: ignore[no-any-return]


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    signature = inspect.signature(function)
    with suppress(Exception):  # an annotation may name something that is imported only for type checkers
        signature = inspect.signature(function, eval_str=True)
    named = signature.parameters.items()
    return {name: each for name, each in named if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def _library(parameter: inspect.Parameter) -> str:
    annotation = parameter.annotation
    home = annotation if isinstance(annotation, str) else getattr(annotation, "__module__", "")
    if (library := home.partition(".")[0]) not in LIBRARIES:
        raise StreamcorpusError(
            f"say whose response it takes: annotate `{parameter.name}`, as in `requests.Response`, or set `input`"
        )
    return library
