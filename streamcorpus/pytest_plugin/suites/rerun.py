"""Run one test again, unseen by pytest's reports, and so by the plugins that retry a failure."""

import inspect
import logging
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any

import pytest

from streamcorpus.core.errors import StreamcorpusError, describe

_CATCHES = re.compile(r"\bexcept\b|[rR]aises|suppress")


class _Overdue(KeyboardInterrupt):
    """Of this class, because event loops and `except Exception` let it through."""


class Rerun(logging.Handler):
    """What happened in one run."""

    def __init__(self, item: pytest.Item, test: CodeType | None, patience: float) -> None:
        super().__init__(logging.WARNING)
        self._item, self._test, self._patience = item, test, patience
        self._frame: FrameType | None = None
        self._has_alarm = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
        self.errors: list[BaseException] = []  # that failed the test
        self.caught: list[BaseException] = []  # that reached the test function, which may have expected them
        self.logged: set[str] = set()
        self.noticed = self.hung = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "asyncio":  # it logs slow callbacks and forgotten tasks
            self.logged.add(f"logged {record.levelname.lower()} at {record.filename}:{record.lineno}")

    def run(self, keep: pytest.Collector | None) -> None:
        """`keep` is the widest node whose fixtures stay up afterwards."""
        item: Any = self._item
        if hasattr(item, "_request"):
            item._initrequest()
        logging.getLogger().addHandler(self)
        try:
            with self._deadline():
                if self._phase(lambda: item.ihook.pytest_runtest_setup(item=item)):
                    with self._traced():
                        self._phase(lambda: item.ihook.pytest_runtest_call(item=item))
                    self.errors += [each.value for each in vars(item).pop("_excinfo", None) or ()]  # of unittest
            self.noticed = self._ask_hook()
        finally:
            logging.getLogger().removeHandler(self)
            with suppress(Exception, pytest.fail.Exception):  # a fixture's complaint is not the library's
                item.ihook.pytest_runtest_teardown(item=item, nextitem=keep)
            item._report_sections.clear()
            if hasattr(item, "_request"):
                item._request, item.funcargs = False, None

    def _phase(self, call: Callable[[], object]) -> bool:
        try:
            call()
        except _Overdue:
            self.hung = True
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException as error:
            self.errors.append(error)
        else:
            return True
        return False

    def wait_afresh(self) -> None:
        """A client that still sends requests is backing off, and has not hung."""
        if self._has_alarm and signal.getsignal(signal.SIGALRM) is _give_up:
            signal.setitimer(signal.ITIMER_REAL, self._patience, 1)

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        before = signal.signal(signal.SIGALRM, _give_up) if self._has_alarm else None
        self.wait_afresh()
        try:
            yield
        except _Overdue:
            self.hung = True
        finally:
            if self._has_alarm:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, before)

    @contextmanager
    def _traced(self) -> Iterator[None]:
        """Tracing is slow, so it is on only for a test that may catch an error, or whose variables a hook needs."""
        before = sys.gettrace()
        if self._item.ihook.pytest_streamcorpus_noticed.get_hookimpls() or _may_catch(self._test):
            sys.settrace(self._trace)
        try:
            yield
        finally:
            sys.settrace(before)

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code is not self._test:
            return None
        self._frame, frame.f_trace_lines = frame, False
        if event == "exception":
            self.caught.append(argument[1])
        return self._trace

    def _ask_hook(self) -> bool:
        if self._frame is None:
            return False
        try:
            return bool(
                self._item.ihook.pytest_streamcorpus_noticed(item=self._item, variables=dict(self._frame.f_locals))
            )
        except Exception as error:
            raise StreamcorpusError(
                f"pytest_streamcorpus_noticed raised {describe(error)} for {self._item.nodeid};"
                " a test that stops early has not set all its variables"
            ) from error


def _give_up(number: int, frame: FrameType | None) -> None:
    raise _Overdue


def _may_catch(test: CodeType | None) -> bool:
    try:
        return test is not None and bool(_CATCHES.search(inspect.getsource(test)))
    except OSError:
        return True
