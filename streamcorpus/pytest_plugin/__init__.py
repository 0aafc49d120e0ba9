"""The pytest plugin. It loads in every suite, so it imports the rest only when a test uses it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from streamcorpus.mutate.variant import Variant
    from streamcorpus.replay.slot import Slot
    from streamcorpus.testing import PathLike
    from streamcorpus.transport.server import Server


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("streamcorpus")
    group.addoption("--streamcorpus-exhaustive", action="store_true", help="run marked tests on every site")
    group.addoption("--streamcorpus-strict", action="store_true", help="label variants as `matrix --strict` does")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "streamcorpus(*paths, dialects=(), mutators=(), endings=(), claims=(), strict=False, exhaustive=False):"
        " run the test once per variant",
    )


@pytest.hookimpl(optionalhook=True, trylast=True)
def pytest_recording_configure(config: pytest.Config, vcr: Any) -> None:
    if config.getoption("--record-mode") == "rewrite" and vcr.record_mode == "new_episodes":
        from streamcorpus.interop.persister import Persister, Rewriter

        if vcr.persister is Persister or type(vcr.persister) is Persister:
            vcr.register_persister(Rewriter)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("streamcorpus"):
        variants = _variants(metafunc.config, *marker.args, **marker.kwargs)
        if "streamcorpus_variant" not in metafunc.fixturenames:
            metafunc.fixturenames.append("streamcorpus_variant")
        metafunc.parametrize("streamcorpus_variant", variants, ids=[variant.id for variant in variants])


def _variants(
    config: pytest.Config,
    *paths: PathLike,
    dialects: tuple[str, ...] = (),
    mutators: tuple[str, ...] = (),
    endings: tuple[str, ...] = (),
    claims: tuple[str, ...] = (),
    strict: bool = False,
    exhaustive: bool = False,
) -> list[Variant]:
    from streamcorpus import testing
    from streamcorpus.config.configuration import in_effect
    from streamcorpus.core.errors import StreamcorpusError
    from streamcorpus.matrix.grading import not_applicable
    from streamcorpus.mutate import catalogue

    exhaustive = exhaustive or config.getoption("streamcorpus_exhaustive")
    strict = strict or config.getoption("streamcorpus_strict")
    try:
        found = in_effect(config.rootpath)
        exchanges = testing.sources([config.rootpath / path for path in paths], found, dialects)
        names = ("control", *mutators) if mutators else ()
        variants = catalogue.select(
            exchanges, found, catalogue.Selection(names, tuple(endings), (), exhaustive, strict)
        )
        scored = [each for each in variants if not not_applicable(each, frozenset({"http", *claims}))]
    except StreamcorpusError as error:
        problem = str(error)
    else:
        if scored:
            return scored
        problem = "the marker selects no variant that can be scored"
    pytest.fail(f"streamcorpus: {problem}", pytrace=False)


@pytest.fixture
def streamcorpus_variant() -> Variant:
    """The variant of this test, with `id`, `expect`, `text`, `dialect`, `mutator` and `ending`."""
    pytest.fail("streamcorpus_variant needs the marker @pytest.mark.streamcorpus", pytrace=False)


@pytest.fixture(scope="session")
def _streamcorpus_server() -> Iterator[Server]:
    from streamcorpus.transport.server import Server

    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def _streamcorpus_idle_slot(_streamcorpus_server: Server) -> Slot:
    from streamcorpus.replay.slot import Slot

    return Slot(_streamcorpus_server)


@pytest.fixture
def _streamcorpus_slot(streamcorpus_variant: Variant, _streamcorpus_idle_slot: Slot) -> Iterator[Slot]:
    from streamcorpus.replay.environment import offline

    _streamcorpus_idle_slot.load(streamcorpus_variant.response())
    with pytest.MonkeyPatch.context() as patch:
        _set(patch, offline(_streamcorpus_idle_slot.origin))
        yield _streamcorpus_idle_slot


@pytest.fixture
def streamcorpus_url(streamcorpus_variant: Variant, _streamcorpus_slot: Slot) -> str:
    """The endpoint that answers with the variant."""
    return _streamcorpus_slot.url(streamcorpus_variant)


@pytest.fixture
def streamcorpus_base_url(streamcorpus_variant: Variant, _streamcorpus_slot: Slot) -> str:
    """What the dialect's SDK takes as its base URL. It is the same in every test of a process."""
    return _streamcorpus_slot.base_url(streamcorpus_variant)


@pytest.fixture
def streamcorpus_verify(streamcorpus_variant: Variant, _streamcorpus_slot: Slot) -> Callable[..., None]:
    """Call a function with these arguments, and fail unless it does with the variant what a right client does."""
    from streamcorpus.config.settings import ValidatorSettings
    from streamcorpus.matrix import grading
    from streamcorpus.matrix.cell import FINDINGS
    from streamcorpus.validators.function import outcome_of

    def verify(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        variant = streamcorpus_variant
        outcome = outcome_of(lambda: function(*args, **kwargs), ValidatorSettings(call="test"))
        did, grade = grading.describe(variant, outcome), grading.grade(variant, outcome)
        if not _streamcorpus_slot.requests:
            pytest.fail(f"it never fetched the variant, and {did}", pytrace=False)
        if grade in FINDINGS:
            expected = f"expected {variant.expect}, because {variant.expectation.reason}"
            pytest.fail(f"{grade}: {expected}; it {did}", pytrace=False)

    return verify


@pytest.fixture
def streamcorpus_serve(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., str]]:
    """Call it with paths: it serves them, points the SDKs there, and returns the address. A miss fails the test."""

    from streamcorpus.config.configuration import in_effect
    from streamcorpus.interop.files import Search
    from streamcorpus.replay.environment import offline
    from streamcorpus.replay.provider import Provider
    from streamcorpus.transport.server import Server

    misses: list[str] = []
    root = request.config.rootpath

    def serve(*paths: PathLike, ignore: tuple[str, ...] = (), speed: float | None = None) -> str:
        found = in_effect(root)
        settings = found.plus(ignore_fields=ignore)
        search = Search([str(root / path) for path in paths] or found.cassettes, settings)
        origin = server.listen(Provider(search.all(), settings, speed, on_miss=misses.append))
        _set(monkeypatch, offline(origin))
        return origin

    with Server() as server:
        yield serve
    if misses:
        pytest.fail("\n".join(misses), pytrace=False)


@pytest.fixture
def streamcorpus_once(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, streamcorpus_serve: Callable[..., str]
) -> Iterator[Callable[..., str]]:
    """Call it with upstreams: it records this test the first time, and replays it afterwards."""
    from streamcorpus.config.configuration import in_effect
    from streamcorpus.record import once, upstream
    from streamcorpus.record.proxy import Network, Proxy
    from streamcorpus.record.tape import Deck, Options

    decks: list[Deck] = []
    name = re.sub(r"[^\w.\[\]-]+", "_", request.node.nodeid.partition("::")[2].replace("::", "."))

    def start(*upstreams: str, folder: PathLike | None = None, ignore: tuple[str, ...] = ()) -> str:
        root = request.config.rootpath
        place = root / folder if folder else request.path.parent / "cassettes" / request.path.stem / name
        if not once.must_record(place):
            return streamcorpus_serve(place, ignore=ignore)
        decks.append(Deck(place, in_effect(root), Options(), print))
        proxy = stack.enter_context(Proxy(upstream.parse(list(upstreams)), decks[-1], Network()))
        _set(monkeypatch, proxy.environment)
        return proxy.origins[0]

    with ExitStack() as stack:
        yield start
    if failures := [failure for deck in decks for failure in deck.failures]:
        pytest.fail(f"recording failed: {failures[0]}", pytrace=False)


def _set(patch: pytest.MonkeyPatch, variables: dict[str, str]) -> None:
    for name, value in variables.items():
        patch.setenv(name, value)
