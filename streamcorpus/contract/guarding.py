"""Put the contract under an SDK, so that its own loop cannot end quietly on an incomplete answer."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar, Unpack, overload

from streamcorpus.contract import guarding_genai
from streamcorpus.contract.checker import Checker, Rules
from streamcorpus.contract.guarding_stream import OnIncomplete, Terms, Watch
from streamcorpus.core.model import Request
from streamcorpus.transport import hook

Client = TypeVar("Client")
_DEPTH = 3  # cohere keeps its httpx client three attributes down


class Guard:
    """A guard on every client in the process. `undo()` removes it, and so does leaving its `with` block."""

    def __init__(self, undo: Callable[[], None]) -> None:
        self.undo = undo

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


@overload
def guard(*, expect_json: bool = ..., on_incomplete: OnIncomplete | None = ..., **rules: Unpack[Rules]) -> Guard: ...
@overload
def guard(
    client: Client, *, expect_json: bool = ..., on_incomplete: OnIncomplete | None = ..., **rules: Unpack[Rules]
) -> Client: ...
def guard(
    client: Any = None, *, expect_json: bool = False, on_incomplete: OnIncomplete | None = None, **rules: Unpack[Rules]
) -> Any:
    """Make reading an incomplete LLM stream raise IncompleteStream, or call `on_incomplete` with its verdict.

    Given an httpx or httpx2 client, or an SDK client built on one, it guards and returns that client.
    Given none, it guards every such client in the process, and returns a Guard.
    """
    if on_incomplete is not None and (not callable(on_incomplete) or inspect.iscoroutinefunction(on_incomplete)):
        raise TypeError("on_incomplete must be a plain function, which is given the verdict")
    tap = _GuardingTap(Terms.of(expect_json, rules, on_incomplete))
    Checker(expect_json, **tap.terms.rules)  # a wrong option is refused now, not in the first stream
    guarding_genai.install(_terms_for)
    if client is None:
        return Guard(hook.attach_everywhere(tap))
    if not (found := list(_http_clients(client))):
        raise TypeError(
            f"guard() found no httpx or httpx2 client in this {type(client).__name__}; call guard() with no"
            " argument if it builds one later, or read its HTTP response through iter_text()"
        )
    for each in found:
        own = hook.taps_of(each)
        own[:] = [other for other in own if not isinstance(other, _GuardingTap)]
        hook.attach(each, tap)
    return client


class _GuardingTap(hook.Tap):
    distance = 2

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def __call__(self, client: Any, request: Any) -> Watch | None:
        if _terms_for(client) is not self.terms:
            return None
        body = getattr(request, "_content", b"")  # an upload that streams has none, and stays unread
        return Watch(self.terms, Request(request.method, str(request.url), dict(request.headers), body))


def _terms_for(client: Any) -> Terms | None:
    """One guard applies to a client: its own, else the latest on the whole process."""
    taps = (*hook.taps_everywhere(), *hook.taps_of(client))
    return next((tap.terms for tap in reversed(taps) if isinstance(tap, _GuardingTap)), None)


def _http_clients(client: object) -> Iterator[Any]:
    level, seen = [client], set()
    for _ in range(_DEPTH + 1):
        below: list[object] = []
        for each in level:
            if id(each) in seen or inspect.ismodule(each) or inspect.isclass(each):
                continue
            seen.add(id(each))
            if hook.library_of(each):
                yield each
            else:
                below += getattr(each, "__dict__", {}).values()
        level = below
