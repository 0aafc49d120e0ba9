"""Every call that only POSIX has. A port to another system starts and ends here."""

import asyncio
import fcntl
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

_SIOCOUTQNSD = 0x894B
_SO_NWRITE = 0x1024
_TAIL = 8000
_MANY_FILES = 10_240  # the most that macOS grants


def new_event_loop() -> asyncio.AbstractEventLoop:
    import uvloop

    return uvloop.new_event_loop()


def event_loop_that_sees_resets() -> asyncio.AbstractEventLoop:
    """uvloop before 0.23 reports a reset that follows data as an ordinary EOF."""
    import uvloop

    version = tuple(map(int, uvloop.__version__.split(".")[:2]))  # type: ignore[attr-defined]
    return new_event_loop() if version >= (0, 23) else asyncio.SelectorEventLoop()


def allow_many_files() -> None:
    """A recorded stream takes three descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MANY_FILES if hard == resource.RLIM_INFINITY else min(hard, _MANY_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def unsent_bytes(connection: Any) -> int:
    """What the kernel still holds of all that was written to a socket."""
    if sys.platform == "darwin":  # this also counts bytes that the peer has not yet acknowledged
        return int(connection.getsockopt(socket.SOL_SOCKET, _SO_NWRITE))
    if sys.platform == "linux":
        return int.from_bytes(fcntl.ioctl(connection.fileno(), _SIOCOUTQNSD, bytes(4)), sys.byteorder)
    return 0


def reset_on_close(connection: Any) -> None:
    """Without this, even an aborted transport looks like FIN to the peer."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def try_lock(descriptor: int) -> bool:
    """Take a lock that ends with this process, however it dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def spawn_group(
    command: Sequence[str], channel: socket.socket, output: int, shared: int, environment: Mapping[str, str]
) -> "subprocess.Popen[bytes]":
    """Start a process in a group of its own, with `channel` as its standard input and `shared` left open."""
    return subprocess.Popen(
        command,
        stdin=channel.fileno(),
        stdout=output,
        stderr=output,
        env=environment,
        pass_fds=[shared],
        start_new_session=True,
    )


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def on_termination(handler: Callable[[int, Any], Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def scratch_file() -> IO[bytes]:
    """A nameless file that several processes append to, and that one may empty at any time."""
    scratch = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    fcntl.fcntl(scratch, fcntl.F_SETFL, os.O_APPEND)
    return scratch


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Read a file that another process is appending to, without moving its position."""
    return os.pread(descriptor, size, offset)


def size_of(descriptor: int) -> int:
    return os.fstat(descriptor).st_size


def tail_of(descriptor: int, start: int = 0) -> str:
    """The end of what has been written to a file since `start`."""
    return read_at(descriptor, _TAIL, max(start, size_of(descriptor) - _TAIL)).decode(errors="replace")
