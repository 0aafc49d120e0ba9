"""The provider behind a gateway. It plays many scenarios at once, told apart by a mark in the prompt.

Gateways drop headers and queries, rebuild paths, and act on a model's name. Only the prompt gets through them all.
"""

import asyncio
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from streamcorpus.core.model import Request
from streamcorpus.replay.play import Play
from streamcorpus.transport import wire
from streamcorpus.transport.connection import Connection
from streamcorpus.transport.server import Server

_MARK = re.compile(rb"streamcorpus-cell-[a-p]{16}")
_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # a gateway may mask what looks like a number or a key
_UNMARKED = wire.refusal(404, "this request holds the prompt of no running cell")
_DELTA_SECONDS = 0.025


class Line:
    """The upstream's side of one cell."""

    def __init__(self, play: Play) -> None:
        self.play, self.prompt = play, f"streamcorpus-cell-{os.urandom(8).hex().translate(_LETTERS)}"
        self.last_asked = time.monotonic()
        self.longest_pause = 0.0  # before a further request
        self.held: list[Connection] = []  # on which a response has not ended


class Upstream:
    def __init__(self, server: Server, port: int = 0) -> None:
        self._server = server
        self._lines: dict[bytes, Line] = {}
        self.unmarked = 0  # requests for an answer that held no mark
        self.origin = server.listen(self._answer, port)

    @contextmanager
    def line(self, play: Play) -> Iterator[Line]:
        line = Line(play)
        self._lines[line.prompt.encode()] = line
        try:
            yield line
        finally:
            del self._lines[line.prompt.encode()]
            if line.held:
                self._server.run(_hang_up(line))

    def _answer(self, connection: Connection, request: Request) -> None:
        marks = _MARK.findall(request.body)
        # A backend that keeps a history sends the earlier prompts too.
        if not marks or (line := self._lines.get(marks[-1])) is None:
            self.unmarked += request.method == "POST" and not marks
            connection.send(_UNMARKED)
            return
        now = time.monotonic()
        if line.play.asked:
            line.longest_pause = max(line.longest_pause, now - line.last_asked)
        line.last_asked, response = now, line.play.answer(request)
        if response.ending == "hold":
            line.held.append(connection)
        connection.send(wire.encode(response))

    def is_still_read(self, line: Line, deltas: list[bytes], seconds: float) -> bool:
        """The answer goes on meanwhile, as many servers notice that a client has left only when they write to it."""
        return self._server.run(_is_still_read(line.held[0], deltas, seconds))


async def _is_still_read(connection: Connection, deltas: list[bytes], seconds: float) -> bool:
    for _, delta in zip(range(int(seconds / _DELTA_SECONDS)), cycle(deltas)):
        connection.write(wire.chunk(delta) if connection.takes_chunks else delta)
        await asyncio.sleep(_DELTA_SECONDS)
        if connection.gone:
            return False
    return True


async def _hang_up(line: Line) -> None:
    for connection in line.held:
        connection.transport.abort()
