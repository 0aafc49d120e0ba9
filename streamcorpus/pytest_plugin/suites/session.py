"""The two passes: the suite as it is, and then each passing test on damaged streams."""

from collections.abc import Generator
from typing import Any

import click
import msgspec
import pytest

from streamcorpus.config.configuration import in_effect
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Request, Response
from streamcorpus.core.visible import printable
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.pytest_plugin.suites import damages
from streamcorpus.pytest_plugin.suites.network import Loopback
from streamcorpus.pytest_plugin.suites.playback import Replayed
from streamcorpus.pytest_plugin.suites.replays import Replays
from streamcorpus.pytest_plugin.suites.reports import Reports
from streamcorpus.pytest_plugin.suites.trial import FirstRun, Results, Trial
from streamcorpus.redaction.printed import scrubber

INVALID = 2
_SHARE = "streamcorpus"  # the key under which an xdist worker hands its results in


class MutatedSession:
    """A pytest plugin. Under xdist, each worker examines the tests that it ran, and the controller reports."""

    def __init__(self, config: pytest.Config) -> None:
        option = config.getoption
        self._config = config
        self._configuration = found = in_effect(config.rootpath).plus(tools=tuple(option("streamcorpus_tool")))
        self._selection = Selection(
            tuple(dict.fromkeys(option("streamcorpus_mutator") or damages.USUAL)),
            only=tuple(dict.fromkeys(option("streamcorpus_only"))),
            exhaustive=option("streamcorpus_exhaustive"),
            strict=option("streamcorpus_strict"),
            wide=option("streamcorpus_wide") or option("streamcorpus_exhaustive"),
        )
        catalogue.selected(self._selection, found)
        self._reports = Reports(config, found)
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        self._replays, self._loopback = Replays(patch), Loopback(found.settings.allow_hosts, patch)
        self._first_runs: dict[pytest.Item, FirstRun] = {}
        self._trial: Trial | None = None
        self._results = Results()
        self._shares = [self._results]
        self._is_whole = False
        self._lines: list[str] = []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """A cell's id begins with that of its test."""
        if only := self._selection.only:
            wanted = {item for item in items if any(each.startswith(printable(f"{item.nodeid}#")) for each in only)}
            self._config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
            items[:] = [item for item in items if item in wanted]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._trial:
            return (yield)
        first = self._first_runs[item] = FirstRun()  # a plugin that retries a test starts it afresh

        def watch(request: Request, recorded: Response | None) -> None:
            if recorded:
                first.replayed.append(Replayed(request, recorded))

        self._replays.answer = watch
        try:
            return (yield)
        finally:
            first.in_fixture = bool(first.replayed)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._trial and self._trial.rerun:  # only a subtest makes a report in a rerun
            self._trial.rerun.errors += [call.excinfo.value] if call.excinfo else []
            report.outcome, report.longrepr = "passed", None
        elif first := self._first_runs.get(item):
            first.passed &= report.passed
            first.seconds += report.duration
            if report.when == "teardown":
                self._replays.answer = None
                if not (first.passed and first.replayed):
                    del self._first_runs[item]
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        if self._config.getoption("collectonly") or self._config.getoption("setuponly", False):
            return result
        for host in self._loopback.refused:
            self._results.note("refused to connect to a host that `allow_hosts` does not name", printable(host))
        try:
            self._second_pass(session)
        except StreamcorpusError as error:
            self._results.error = str(error)
        self._is_whole = True
        return result

    def _second_pass(self, session: pytest.Session) -> None:
        self._replays.answers_misses, scrub = True, scrubber(self._configuration)
        rules = self._configuration, self._selection
        if self._first_runs and (terminal := self._config.pluginmanager.get_plugin("terminalreporter")):
            terminal.write_line(f"\nstreamcorpus: damaging what was replayed to {len(self._first_runs):,} test(s)")
        for item, first in self._first_runs.items():
            self._trial = Trial(item, first, self._replays, *rules, scrub, self._results)
            session._setupstate.teardown_exact(item)
            self._trial.examine()
        session._setupstate.teardown_exact(None)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        share = getattr(node, "workeroutput", {}).get(_SHARE)
        lost = Results(error="an xdist worker stopped before it had graded its tests; run without -n to see why")
        self._shares.append(msgspec.msgpack.decode(share, type=Results) if share else lost)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._is_whole:
            self._lines = ["nothing was graded, as the suite did not run to its end"]
        elif hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_SHARE] = msgspec.msgpack.encode(self._results)
        else:
            try:
                self._lines, has_failed = self._reports.conclude(self._shares)
            except StreamcorpusError as error:
                self._lines, session.exitstatus = [printable(f"error: {error}")], INVALID
            else:
                session.exitstatus = session.exitstatus or int(has_failed)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("streamcorpus")
        for line in self._lines:
            terminalreporter.line(line if terminalreporter.hasmarkup else click.unstyle(line))
