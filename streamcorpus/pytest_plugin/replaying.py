"""Fixtures that stand in for the provider, and what our persister needs from pytest-recording."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

PathLike = str | os.PathLike[str]
_PASSED = pytest.StashKey[bool]()
_VCR_REQUEST = pytest.StashKey[pytest.FixtureRequest]()


class Served(str):
    """The address, with the requests that have come to it."""

    requests: list[Any]


def set_variables(patch: pytest.MonkeyPatch, variables: dict[str, str]) -> None:
    for name, value in variables.items():
        patch.setenv(name, value)


@pytest.fixture
def streamcorpus_serve(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., str]]:
    """Call it with paths: it serves them, points the SDKs there, and returns the address. A miss fails the test."""
    from streamcorpus.config.configuration import in_effect
    from streamcorpus.interop.files import Search
    from streamcorpus.replay.offline import Fence
    from streamcorpus.replay.provider import Provider
    from streamcorpus.transport.server import Server

    complaints: list[str] = []
    providers: list[Provider] = []
    requests: list[Any] = []
    root = request.config.rootpath
    redirection = ExitStack()

    def serve(
        *paths: PathLike,
        ignore: tuple[str, ...] = (),
        ignore_text: tuple[str, ...] = (),
        allow_hosts: tuple[str, ...] = (),
        speed: float | None = None,
        damage: str | None = None,
    ) -> Served:
        found = in_effect(root).plus(ignore_fields=ignore, ignore_text=ignore_text, allow_hosts=allow_hosts)
        search = Search([str(root / path) for path in paths] or found.cassettes, found)
        providers.append(provider := Provider(search, speed, on_miss=complaints.append, damage=damage))
        origins, base_urls = provider.listen(server)
        served, provider.on_request = Served(origins[0]), requests.append
        served.requests = requests
        fence = Fence(server, found, complaints.append)
        set_variables(monkeypatch, base_urls | fence.environment())
        redirection.close()
        redirection.callback(fence.redirect(origins[0]))
        return served

    serve.requests = requests  # type: ignore[attr-defined]
    with Server() as server, redirection:
        yield serve
    complaints += [f"no request came for {each.undelivered.id}" for each in providers if each.undelivered]
    if complaints:
        pytest.fail("\n".join(complaints), pytrace=False)


@pytest.fixture
def streamcorpus_once(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, streamcorpus_serve: Callable[..., str]
) -> Iterator[Callable[..., str]]:
    """Call it with upstreams: it records this test the first time that it passes, and replays it afterwards."""
    from streamcorpus.config.configuration import in_effect
    from streamcorpus.record import once, upstream
    from streamcorpus.record.proxy import Network, Proxy
    from streamcorpus.record.tape import Deck, Options

    decks: list[Deck] = []
    root, test = request.config.rootpath, request.node.nodeid.partition("::")[2]
    function, bracket, parameters = test.partition("[")
    own = request.path.parent / "cassettes" / request.path.stem, function.replace("::", ".") + bracket + parameters

    def start(*upstreams: str, folder: PathLike | None = None, **matching: tuple[str, ...]) -> str:
        place = root / folder if folder else once.folder_of_test(*own)
        if not once.must_record(place):
            print(f"streamcorpus: replaying {place}; delete it to record again")
            return streamcorpus_serve(place, **matching)
        targets, first_run = upstream.parse(list(upstreams)), once.FirstRun(place, print)
        deck = Deck(place, in_effect(root).plus(ignore_text=matching.get("ignore_text", ())), Options(), print)
        proxy = Proxy(targets, deck, Network())
        decks.append(deck)
        stack.callback(lambda: first_run.finish(deck, proxy, failure(), errors_expected=True))
        set_variables(monkeypatch, stack.enter_context(proxy).environment)
        return proxy.origins[0]

    def failure() -> str | None:
        return None if request.node.stash.get(_PASSED, False) else "the test did not pass"

    with ExitStack() as stack:
        yield start
    if failures := [failure for deck in decks for failure in deck.failures]:
        pytest.fail(f"recording failed: {failures[0]}", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call":
        item.stash[_PASSED] = report.passed or hasattr(report, "wasxfail")
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> None:
    if fixturedef.argname == "vcr":
        request.config.stash[_VCR_REQUEST] = request


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_recording_configure(config: pytest.Config, vcr: Any) -> Generator[None, Any, Any]:
    further = getattr(vcr.persister, "extra_paths", ())
    result = yield
    if vcr.persister.__module__ == "streamcorpus.interop.persister":
        from pytest_recording.utils import merge_kwargs

        from streamcorpus.interop.persister import ForPytestRecording

        fixture = config.stash[_VCR_REQUEST].getfixturevalue
        mode = merge_kwargs(fixture("vcr_config"), fixture("vcr_markers")).get("record_mode", fixture("record_mode"))
        vcr.register_persister(ForPytestRecording(further, rewrite=mode == "rewrite"))
    return result
