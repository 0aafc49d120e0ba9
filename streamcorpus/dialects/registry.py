"""The dialects that a run knows. A new built-in one is a file in this package and an entry below."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache

from streamcorpus.core.errors import StreamcorpusError, describe, unknown
from streamcorpus.core.model import Profile, Request
from streamcorpus.dialects.a2a import A2a
from streamcorpus.dialects.ag_ui import AgUi
from streamcorpus.dialects.anthropic import Anthropic
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.bedrock import Converse, InvokeAnthropic, InvokeNova
from streamcorpus.dialects.bedrock_chat import InvokeChat
from streamcorpus.dialects.cohere import CohereV2
from streamcorpus.dialects.declarations import DECLARATIONS
from streamcorpus.dialects.declared import declare
from streamcorpus.dialects.gemini import GeminiArray, GeminiSse
from streamcorpus.dialects.gemini_interactions import GeminiInteractions
from streamcorpus.dialects.mcp import Mcp
from streamcorpus.dialects.ollama import Ollama
from streamcorpus.dialects.openai_chat import OpenAIChat, OpenAICompletions
from streamcorpus.dialects.openai_responses import OpenAIResponses
from streamcorpus.dialects.tables import ProfileSettings
from streamcorpus.dialects.vercel_ui import VercelUi

# Each of these has shipped cassettes.
BUILT_IN: tuple[type[Dialect], ...] = (
    OpenAIChat,
    OpenAICompletions,
    OpenAIResponses,
    Anthropic,
    GeminiSse,
    GeminiArray,
    GeminiInteractions,
    Ollama,
    CohereV2,
    Converse,
    InvokeAnthropic,
    InvokeChat,
    InvokeNova,
    Mcp,
)
_DECLARED = [declare(name, rules) for name, rules in DECLARATIONS.items()]
WITHOUT_CASSETTES: tuple[type[Dialect], ...] = (A2a, VercelUi, AgUi, *_DECLARED)
_URL = re.compile(r"(?:\w+://(?:[^/@]*@)?([^/:?]*)[^/?]*)?([^?]*)")


class Dialects:
    """The user's own come first, so that one can claim streams that a built-in dialect would."""

    def __init__(self, own: Iterable[type[Dialect]] = (), profiles: tuple[ProfileSettings, ...] = ()) -> None:
        self._profiles = profiles
        self._by_name: dict[str, type[Dialect]] = {}
        for dialect in (*own, *BUILT_IN, *WITHOUT_CASSETTES):
            self._by_name.setdefault(dialect.name, dialect)

    def __iter__(self) -> Iterator[type[Dialect]]:
        yield from self._by_name.values()
        yield from _installed()

    def named(self, name: str) -> type[Dialect]:
        for dialect in self:
            if dialect.name in (name, name.lower()):
                return dialect
        raise unknown("dialect", name, (dialect.name for dialect in self))

    def for_url(self, url: str) -> type[Dialect] | None:
        """The dialect that a request to this URL or path asks for."""
        return next((each for each in self if each.route and re.search(each.route, url)), None) if url else None

    def asked_for(self, request: Request) -> type[Dialect] | None:
        """The dialect of the API that a request is for, whether or not it asks for a stream."""
        return self.for_url(request.url) or next((each for each in self if each.claims(request)), None)

    def model_of(self, request: Request) -> str | None:
        return (self.asked_for(request) or Dialect).model_of(request)

    def profile_for(self, url: str, model: object, dialect: type[Dialect]) -> Profile | None:
        """A profile is always declared. It is never inferred, because a missing signal is the very fault under test."""
        host, path = _URL.findall(url)[0]
        for rule in (*self._profiles, *dialect.profiles):
            wanted = ((host.lower(), rule.host.lower()), (path, rule.path), (str(model or ""), rule.model))
            if all(fnmatchcase(value, pattern) for value, pattern in wanted):
                return rule.profile
        return None


@cache
def _installed() -> tuple[type[Dialect], ...]:
    """Dialects from entry points. Finding them is slow, so they are asked last."""
    from importlib.metadata import entry_points

    try:
        return tuple(point.load() for point in entry_points(group="streamcorpus.dialects"))
    except Exception as error:
        raise StreamcorpusError(f"an installed dialect cannot be loaded: {describe(error)}") from error
