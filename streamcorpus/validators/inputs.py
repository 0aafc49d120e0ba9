"""What a Python validator can be handed: chunks with no socket, or a live response."""

from collections.abc import AsyncIterator, Iterator
from importlib import import_module
from itertools import chain
from typing import Any

from streamcorpus.core.model import QUIET_ENDINGS, Response

LIBRARIES = ("requests", "httpx2", "httpx", "aiohttp")
_JSON = {"content-type": "application/json"}


class Chunks:
    """An iterable of bytes, for `for` and `async for`. A broken ending raises, as a socket would."""

    def __init__(self, response: Response) -> None:
        self.touched = False
        self._chunks = chain(response.chunks, _ending(response))

    def __iter__(self) -> Iterator[bytes]:
        self.touched = True
        return self._chunks

    def __next__(self) -> bytes:
        return next(iter(self))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


def _ending(response: Response) -> Iterator[bytes]:
    while response.pulse:
        yield response.pulse
    if response.ending == "hold":
        raise TimeoutError("the stream went silent")
    if response.ending not in QUIET_ENDINGS:
        raise ConnectionError(f"the connection broke ({response.ending})")


class Fetcher:
    """Opens streaming responses with one HTTP library, reusing its client."""

    def __init__(self, library: str, timeout: float | None) -> None:
        self._library, self._timeout = library, timeout
        self._module = import_module(library)
        self._client: Any = None

    def open(self, url: str, body: bytes) -> Any:
        """A context manager that gives the response."""
        if self._library == "requests":
            self._client = self._client or self._module.Session()
            self._client.trust_env = False
            return self._client.post(url, data=body, headers=_JSON, stream=True, timeout=self._timeout)
        self._client = self._client or self._module.Client(trust_env=False, timeout=self._timeout)
        return self._client.stream("POST", url, content=body, headers=_JSON)

    def open_async(self, url: str, body: bytes) -> Any:
        if self._library == "aiohttp":
            timeout = self._module.ClientTimeout(sock_read=self._timeout)
            self._client = self._client or self._module.ClientSession(timeout=timeout)
            return self._client.post(url, data=body, headers=_JSON)
        self._client = self._client or self._module.AsyncClient(trust_env=False, timeout=self._timeout)
        return self._client.stream("POST", url, content=body, headers=_JSON)
