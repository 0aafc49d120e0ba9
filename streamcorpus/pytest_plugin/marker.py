"""`@pytest.mark.streamcorpus`: a test runs once for each variant."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from streamcorpus.pytest_plugin.replaying import set_variables

if TYPE_CHECKING:
    from streamcorpus.mutate.variant import Variant
    from streamcorpus.pytest_plugin.marked import Bench, Marked, Trial

_MARKED = pytest.StashKey["dict[str, Marked]"]()


def _marked(node: pytest.Item, config: pytest.Config) -> Marked:
    """Tests that have the same marker share their streams and their plan."""
    from streamcorpus.core.errors import StreamcorpusError
    from streamcorpus.pytest_plugin.marked import Marked

    marker, known = node.get_closest_marker("streamcorpus"), config.stash.setdefault(_MARKED, {})
    assert marker
    if (key := repr(marker)) not in known:
        flags = {name: True for name in ("strict", "wide", "exhaustive") if config.getoption(f"streamcorpus_{name}")}
        try:
            known[key] = Marked(config.rootpath, *marker.args, **{**marker.kwargs, **flags})
        except StreamcorpusError as error:
            problem = str(error)
        else:
            return known[key]
        pytest.fail(f"streamcorpus: {problem}", pytrace=False)
    return known[key]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("streamcorpus"):
        variants = _marked(metafunc.definition, metafunc.config).variants
        if "streamcorpus_variant" not in metafunc.fixturenames:
            metafunc.fixturenames.append("streamcorpus_variant")
        metafunc.parametrize("streamcorpus_variant", variants, ids=[variant.id for variant in variants])


@pytest.fixture
def streamcorpus_variant() -> Variant:
    """The variant of this test, with `id`, `expect`, `text`, `dialect`, `mutator` and `ending`."""
    pytest.fail("streamcorpus_variant needs the marker @pytest.mark.streamcorpus", pytrace=False)


@pytest.fixture(scope="session")
def _streamcorpus_bench() -> Iterator[Bench]:
    from streamcorpus.pytest_plugin.marked import Bench

    bench = Bench()
    yield bench
    bench.server.close()


@pytest.fixture
def _streamcorpus_trial(
    request: pytest.FixtureRequest, streamcorpus_variant: Variant, _streamcorpus_bench: Bench
) -> Iterator[Trial]:
    from streamcorpus.config.configuration import put_into_effect
    from streamcorpus.pytest_plugin.marked import Trial

    marked, node = _marked(request.node, request.config), request.node
    others = {name: id(value) for name, value in node.callspec.params.items() if name != "streamcorpus_variant"}
    trial = Trial(
        marked, streamcorpus_variant, _streamcorpus_bench, f"{node.parent.nodeid} {node.originalname} {others}"
    )
    before, undo = put_into_effect(marked.configuration), trial.stage.fence.redirect(trial.stage.origin)
    with pytest.MonkeyPatch.context() as patch:
        set_variables(patch, trial.stage.environment())
        yield trial
    undo()
    put_into_effect(before)
    if refusals := trial.stage.fence.refusals:
        pytest.fail(refusals.pop(), pytrace=False)


@pytest.fixture
def streamcorpus_url(streamcorpus_variant: Variant, _streamcorpus_trial: Trial) -> str:
    """The endpoint that answers with the variant."""
    return _streamcorpus_trial.stage.origin + streamcorpus_variant.stream.dialect.path


@pytest.fixture
def streamcorpus_base_url(streamcorpus_variant: Variant, _streamcorpus_trial: Trial) -> str:
    """What the dialect's SDK takes as its base URL. It is the same in every test of a process."""
    return _streamcorpus_trial.stage.origin + streamcorpus_variant.stream.dialect.base_path


@pytest.fixture
def streamcorpus_verify(_streamcorpus_trial: Trial) -> Callable[..., None]:
    """Call a function with these arguments, and fail unless it does with the variant what a right client does."""

    def verify(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        if complaint := _streamcorpus_trial.complaint(lambda: function(*args, **kwargs)):
            pytest.fail(complaint, pytrace=False)

    return verify
