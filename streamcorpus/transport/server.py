"""Listening sockets, served by an event loop in a thread of its own."""

import asyncio
import os
import socket
import threading
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

from streamcorpus import system
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.transport.connection import Connection, Handler

LOOPBACK = "127.0.0.1"
T = TypeVar("T")


class Server:
    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        system.allow_many_files()
        self._loop = loop or system.new_event_loop()
        self._listeners: list[asyncio.Server] = []
        self._connections: set[Connection] = set()
        self._thread = threading.Thread(target=self._loop.run_forever, name="streamcorpus", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def listen(self, handler: Handler, port: int = 0, host: str = LOOPBACK) -> str:
        """Start answering, and return the address as a URL."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            bound = socket.create_server((host, port), family=family, backlog=1024)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise StreamcorpusError(f"cannot listen on {host}:{port}: {cause}; try --port 0") from None
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener = self._loop.create_server(lambda: Connection(handler, self._connections), sock=bound, backlog=1024)
        self._listeners.append(self.run(listener))
        return f"http://{f'[{host}]' if ':' in host else host}:{bound.getsockname()[1]}"

    async def _stop(self) -> None:
        for listener in self._listeners:
            listener.close()
        for connection in list(self._connections):
            connection.transport.abort()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, asyncio.sleep(0), return_exceptions=True)

    def close(self) -> None:
        if not self._loop.is_closed():
            self.run(self._stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
