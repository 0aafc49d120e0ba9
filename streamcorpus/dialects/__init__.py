"""The registry of dialects. A new one is a file in this package and an entry in BUILT_IN."""

import re
from functools import cache

from streamcorpus.dialects.anthropic import Anthropic
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.bedrock import Converse, InvokeAnthropic, InvokeNova
from streamcorpus.dialects.cohere import CohereV2
from streamcorpus.dialects.gemini import GeminiArray, GeminiSse
from streamcorpus.dialects.mcp import Mcp
from streamcorpus.dialects.ollama import Ollama
from streamcorpus.dialects.openai_chat import OpenAIChat, OpenAICompletions
from streamcorpus.dialects.openai_responses import OpenAIResponses
from streamcorpus.errors import StreamcorpusError, describe, unknown

BUILT_IN: tuple[type[Dialect], ...] = (
    OpenAIChat,
    OpenAICompletions,
    OpenAIResponses,
    Anthropic,
    GeminiSse,
    GeminiArray,
    Ollama,
    CohereV2,
    Converse,
    InvokeAnthropic,
    InvokeNova,
    Mcp,
)

# The user's own come first, so that one can claim streams that a built-in dialect would.
registered: dict[str, type[Dialect]] = {dialect.name: dialect for dialect in BUILT_IN}


def register(dialect: type[Dialect]) -> None:
    others = {name: each for name, each in registered.items() if name != dialect.name}
    registered.clear()
    registered.update({dialect.name: dialect} | others)


@cache
def installed() -> tuple[type[Dialect], ...]:
    """Dialects from entry points. Finding them is slow, so they are asked last."""
    from importlib.metadata import entry_points

    try:
        return tuple(point.load() for point in entry_points(group="streamcorpus.dialects"))
    except Exception as error:
        raise StreamcorpusError(f"an installed dialect cannot be loaded: {describe(error)}") from error


def named(name: str) -> type[Dialect]:
    if name in registered:
        return registered[name]
    every = {dialect.name: dialect for dialect in installed()} | registered
    if name.lower() not in every:
        raise unknown("dialect", name, every)
    return every[name.lower()]


def for_url(url: str) -> type[Dialect] | None:
    """The dialect that a request to this URL or path asks for."""

    def first(dialects: tuple[type[Dialect], ...]) -> type[Dialect] | None:
        return next((each for each in dialects if each.route and re.search(each.route, url)), None)

    return first(tuple(registered.values())) or first(installed()) if url else None
