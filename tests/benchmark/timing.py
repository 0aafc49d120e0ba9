"""Clocks and child processes."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.streams import ROOT

STREAMCORPUS = str(Path(sys.executable).with_name("streamcorpus"))
PYTEST = "env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-p", "streamcorpus.pytest_plugin"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def best(*works, rounds=5):
    """The least seconds of each piece of work. They take turns, so that a busy machine slows all alike."""
    least = [float("inf")] * len(works)
    for _ in range(rounds):
        for position, work in enumerate(works):
            started = time.perf_counter()
            work()
            least[position] = min(least[position], time.perf_counter() - started)
    return least


def command(*arguments, status=(0,), cwd=ROOT):
    def work():
        done = subprocess.run(list(map(str, arguments)), cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert done.returncode in status, (arguments, done.returncode, done.stderr[-2000:])

    return work


def watched(*arguments, cwd=ROOT):
    """The seconds that a command takes, and the most MB that any one of its processes holds."""
    started, peak = time.perf_counter(), 0
    child = psutil.Popen(list(map(str, arguments)), cwd=cwd, **QUIET)
    while child.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, *(each.memory_info().rss for each in (child, *child.children(recursive=True))))
        with suppress(psutil.TimeoutExpired):
            child.wait(0.1 if time.perf_counter() - started > 1 else 0.02)
    assert child.returncode in (0, 1), arguments
    return time.perf_counter() - started, peak / 1e6


@contextmanager
def listening(*arguments, cwd=ROOT):
    """Start a server on loopback, with `{port}` in its arguments, and give the port once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    child = subprocess.Popen([str(each).replace("{port}", str(port)) for each in arguments], cwd=cwd, **QUIET)
    try:
        for _ in range(600):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            assert child.poll() is None, f"{arguments[0]} did not start"
            time.sleep(0.05)
        yield port
    finally:
        child.terminate()
        child.wait()


def compared(work, arguments, cwd):
    """A row for a command at the scales 1 and 10."""
    (short, small), (long, large) = (watched(*arguments(scale), cwd=cwd) for scale in (1, 10))
    return work, f"{short:.2f} s, {small:.0f} MB", f"{long:.2f} s, {large:.0f} MB", f"{long / short:.1f}×"
