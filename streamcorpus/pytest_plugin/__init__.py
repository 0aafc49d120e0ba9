"""The pytest plugin. It loads in every suite, so it imports the rest only when a test uses it."""

from typing import Any

import pytest

pytest_plugins = ["streamcorpus.pytest_plugin.marker", "streamcorpus.pytest_plugin.replaying"]

_FILES = {
    "json": "write one JSON object per cell",
    "baseline": "fail only on what is worse than in this file",
    "html": "write one self-contained page",
    "junit": "write JUnit XML",
    "markdown": "write Markdown for a pull request",
}
_LISTS = {
    "only": ("ID", "run just this cell, and show it in full"),
    "mutator": ("NAME", "use this fault, and not the cut and the in-band error"),
    "tool": ("NAME", "this tool is safe with any arguments"),
    "fail-on": ("GRADE", "also fail on tolerated findings of this grade"),
}


class Hooks:
    @pytest.hookspec(firstresult=True)
    def pytest_streamcorpus_noticed(self, item: pytest.Item, variables: dict[str, Any]) -> bool | None:
        """Under --streamcorpus-mutate, return True if the code under test has reported a fault in a field.

        `variables` are the test function's own as it ended, with its fixtures, which are still up.
        """


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("streamcorpus")
    group.addoption("--streamcorpus-wide", action="store_true", help="run marked tests on more than a sample")
    group.addoption("--streamcorpus-exhaustive", action="store_true", help="run marked tests on every site")
    group.addoption("--streamcorpus-strict", action="store_true", help="label variants as `matrix --strict` does")
    group.addoption("--streamcorpus-mutate", action="store_true", help="run passing tests again on damaged streams")
    group.addoption("--streamcorpus-update-baseline", action="store_true", help="write the results to the baseline")
    for name, does in _FILES.items():
        group.addoption(f"--streamcorpus-{name}", metavar="FILE", help=f"with --streamcorpus-mutate: {does}")
    for name, (value, does) in _LISTS.items():
        text = f"with --streamcorpus-mutate: {does}; repeatable"
        group.addoption(f"--streamcorpus-{name}", action="append", default=[], metavar=value, help=text)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "streamcorpus(*paths, dialects=(), mutators=(), endings=(), claims=(), tools=(), fail_on=(), strict=False,"
        " wide=False, exhaustive=False): run the test once per variant",
    )
    if config.getoption("streamcorpus_mutate"):
        _start_mutating(config)
        return
    for name in (*_FILES, *_LISTS, "update-baseline"):
        if config.getoption(f"--streamcorpus-{name}"):
            pytest.exit(f"--streamcorpus-{name} needs --streamcorpus-mutate", returncode=2)


def _start_mutating(config: pytest.Config) -> None:
    from streamcorpus.core.errors import StreamcorpusError
    from streamcorpus.pytest_plugin.suites.session import INVALID, MutatedSession

    try:
        config.pluginmanager.register(MutatedSession(config), "streamcorpus-mutate")
    except StreamcorpusError as error:
        pytest.exit(f"streamcorpus: {error}", returncode=INVALID)
