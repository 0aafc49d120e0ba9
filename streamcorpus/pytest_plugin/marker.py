"""`@pytest.mark.streamcorpus`: a test runs once for each variant."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from streamcorpus.pytest_plugin.replaying import set_variables

if TYPE_CHECKING:
    from streamcorpus.mutate.variant import Variant
    from streamcorpus.replay.slot import Slot
    from streamcorpus.testing import PathLike
    from streamcorpus.transport.server import Server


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
def _streamcorpus_slot(
    streamcorpus_variant: Variant, _streamcorpus_idle_slot: Slot, _streamcorpus_server: Server
) -> Iterator[Slot]:
    from streamcorpus.replay.environment import base_urls
    from streamcorpus.replay.offline import Fence

    _streamcorpus_idle_slot.load(streamcorpus_variant.response())
    fence = Fence(_streamcorpus_server, streamcorpus_variant.stream.configuration)
    undo = fence.redirect(_streamcorpus_idle_slot.origin)
    with pytest.MonkeyPatch.context() as patch:
        set_variables(patch, base_urls(_streamcorpus_idle_slot.origin) | fence.environment())
        yield _streamcorpus_idle_slot
    undo()
    if fence.refusals:
        pytest.fail(fence.refusals[0], pytrace=False)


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
