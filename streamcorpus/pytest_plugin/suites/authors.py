"""Whose code a frame runs: the test's own, or the code under test."""

import inspect
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType

import pytest

_TEST_FILE = re.compile(r"conftest\.py|test_.*\.py|.*_test\.py")
_TEST_FOLDERS = {"test", "tests"}
# What these raise when a test calls them, such as on parsing half an answer, is the test's own failure.
_TEST_TOOLS = sys.stdlib_module_names | {"_pytest", "pluggy", "pytest_asyncio", "anyio", "pydantic", "syrupy"}
_PLUMBING = _TEST_TOOLS | {"streamcorpus", "vcr", "wrapt", "httpx", "httpx2", "httpcore", "httpcore2", "httpx_sse"}
_PLUMBING |= {"requests", "urllib3", "aiohttp", "tenacity"}
_SDKS = {"openai", "anthropic", "google", "ollama", "cohere", "botocore", "groq", "mistralai"}
_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def name_of(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__', '')}.{frame.f_code.co_qualname.partition('.<locals>')[0]}"


class Authors:
    def __init__(self, item: pytest.Item) -> None:
        self._root = item.config.rootpath
        function = getattr(item, "function", None)
        self.test = getattr(inspect.unwrap(function), "__code__", None) if function else None
        # A test may be inherited from a package of standard tests.
        self._own = {str(item.path): True} | ({self.test.co_filename: True} if self.test else {})

    def _is_own(self, frame: FrameType) -> bool:
        if (name := frame.f_code.co_filename) not in self._own:
            path = Path(name)
            is_inside = path.is_relative_to(self._root) and "site-packages" not in path.parts
            folders = path.relative_to(self._root).parts if is_inside else ()
            self._own[name] = bool(_TEST_FILE.fullmatch(path.name) or _TEST_FOLDERS.intersection(folders))
        return self._own[name]

    def _below_the_test(self, innermost_first: Iterable[FrameType]) -> Iterator[FrameType]:
        for frame in innermost_first:
            if self._is_own(frame) or _package(frame) == "pluggy":  # another task's stack leads past the test
                return
            yield frame

    def reader(self, innermost: FrameType | None, known: str) -> str:
        """The function nearest to the stream that is neither an HTTP library's nor, if there is another, an SDK's.

        A stream may be read in a task of its own, whose stack shows less than is `known` from its request.
        """
        stack = (frame for frame, _ in traceback.walk_stack(innermost)) if innermost else ()
        frames = [frame for frame in self._below_the_test(stack) if _package(frame) not in _PLUMBING]
        above = next((frame for frame in frames if _package(frame) not in _SDKS), None)
        if above:
            return name_of(above)
        return known or (f"the {_package(frames[0])} SDK" if frames else "")

    def raised_by_library(self, errors: Iterable[BaseException]) -> Iterator[tuple[BaseException, FrameType, int]]:
        """With the frame and line. An assertion in `finally` hides such an error, so each chain is followed."""
        pending, seen = list(errors), set()
        while pending:
            if id(error := pending.pop(0)) in seen:
                continue
            seen.add(id(error))
            pending += filter(None, (error.__cause__, error.__context__))
            if isinstance(error, BaseExceptionGroup):
                pending += error.exceptions
            elif not isinstance(error, _CONTROL_FLOW):
                lines = dict(reversed(list(traceback.walk_tb(error.__traceback__))))
                if frames := [each for each in self._below_the_test(lines) if _package(each) not in _TEST_TOOLS]:
                    yield error, frames[0], lines[frames[0]]
