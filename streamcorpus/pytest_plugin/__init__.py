"""The pytest plugin. It loads in every suite, so it imports the rest only when a test uses it."""

import pytest

pytest_plugins = ["streamcorpus.pytest_plugin.marker", "streamcorpus.pytest_plugin.replaying"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("streamcorpus")
    group.addoption("--streamcorpus-wide", action="store_true", help="run marked tests on more than a sample")
    group.addoption("--streamcorpus-exhaustive", action="store_true", help="run marked tests on every site")
    group.addoption("--streamcorpus-strict", action="store_true", help="label variants as `matrix --strict` does")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "streamcorpus(*paths, dialects=(), mutators=(), endings=(), claims=(), tools=(), fail_on=(), strict=False,"
        " wide=False, exhaustive=False): run the test once per variant",
    )
