"""A Python function as a validator. It asks for its input by the names of its parameters."""

import asyncio
import inspect
import pickle
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import reduce
from typing import Any

from streamcorpus.config.modules import load_module
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.core.model import PROFILES, Request
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Asked, Transcript
from streamcorpus.replay.stage import Stage
from streamcorpus.validators.calling import awaited, observed, safe_tools, settled
from streamcorpus.validators.inputs import LIBRARIES, Chunks, Fetcher
from streamcorpus.validators.results import declared_claims
from streamcorpus.validators.spec import Spec

INPUTS = ("url", "base_url", "response", "chunks")
FACTS = ("dialect", "expect_json", "profile")


class Function:
    def __init__(self, spec: Spec, stage: Stage) -> None:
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
        self._stage = None if "chunks" in kinds else stage
        self._runner = asyncio.Runner()
        self.claims = declared_claims(settings).union(
            ["json"] if "expect_json" in kinds else [],
            PROFILES if "profile" in kinds else [],
            ["http"] if self._stage else [],
        )

    def __call__(self, scenario: Scenario) -> Transcript:
        dialect, settings = scenario.subject.dialect, self._settings
        offer: dict[str, Any] = {
            "dialect": dialect.name,
            "expect_json": scenario.expect_json,
            "profile": scenario.profile,
        }
        if self._stage is None:
            offer["chunks"] = chunks = Chunks(scenario.response)
            outcome = observed(lambda: self._run(offer, b""), settings, scenario)
            return Transcript([Asked(Request(), "turn", 0, scenario.turn is not None)] * chunks.touched, outcome)
        play = self._stage.load(scenario, lambda: safe_tools(settings))
        offer |= {"url": self._stage.origin + dialect.path, "base_url": self._stage.origin + dialect.base_path}
        return play.transcript(observed(lambda: self._run(offer, scenario.request_body), settings, scenario))

    def _run(self, offer: dict[str, Any], body: bytes) -> Any:
        if self._fetcher and self._opens_async:
            return self._runner.run(self._run_async(self._fetcher, offer, body))
        with ExitStack() as stack:
            if self._fetcher:
                offer["response"] = stack.enter_context(self._fetcher.open(offer["url"], body))
            return settled(self._invoke(offer), self._runner.run)

    async def _run_async(self, fetcher: Fetcher, offer: dict[str, Any], body: bytes) -> Any:
        async with AsyncExitStack() as stack:
            offer["response"] = await stack.enter_async_context(fetcher.open_async(offer["url"], body))
            return await awaited(self._invoke(offer))

    def _invoke(self, offer: dict[str, Any]) -> Any:
        arguments = {name: offer.get(kind) for name, kind in self._wants.items()} | self._settings.kwargs
        return self._function(*[arguments.pop(name) for name in self._positional if name in arguments], **arguments)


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
