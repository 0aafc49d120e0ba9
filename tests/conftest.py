import compileall
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from streamcorpus import dialects
from streamcorpus.config.configuration import put_into_effect
from streamcorpus.transport.server import Server
from tests.commands import Cli
from tests.slot import Slot
from tests.streams import SHARED

os.environ.update(AWS_EC2_METADATA_DISABLED="true", LITELLM_LOCAL_MODEL_COST_MAP="True")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for name in list(os.environ):
    if name.lower().endswith("_proxy") or name in ("CI", "NO_COLOR"):
        del os.environ[name]

# Hundreds of commands run below. Where Python is told not to cache bytecode, each would compile the package.
compileall.compile_dir(Path(dialects.__file__).parents[1], quiet=1)

# A longer search: HYPOTHESIS_PROFILE=fuzz pytest tests/test_fuzz.py
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.register_profile("fuzz", max_examples=5000, deadline=None, database=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With EXPECTED_SKIPS set, as in CI, a skip whose reason does not match it is a failure."""
    report = yield
    expected = os.environ.get("EXPECTED_SKIPS")
    if expected and report.skipped and not re.search(expected, reason := str(report.longrepr)):
        report.outcome, report.longrepr = "failed", f"an unexpected skip: {reason}"
    return report


@pytest.fixture
def cli(tmp_path):
    commands = Cli(tmp_path)
    yield commands
    for child in commands.children:
        child.kill()
        try:
            child.communicate(timeout=5)
        except (subprocess.TimeoutExpired, ValueError):
            child.wait()


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def slot(server):
    return Slot(server)


@pytest.fixture
def closed_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "corpus").is_dir():
        pytest.skip("the real streams in ../shared are not here")
    return SHARED


@pytest.fixture(autouse=True)
def _no_configuration_is_left_in_effect():
    yield
    put_into_effect(None)
