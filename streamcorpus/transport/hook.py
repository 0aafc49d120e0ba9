"""The one hook into httpx and httpx2, sync and async.

A tap is shown each request just before it is sent, a redirect's and an SDK's retry too, and may
give a listener for its response. The hook sits above the transport, so it also works where a client
has a transport of its own, or vcrpy has replaced it.
"""

import sys
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing
from functools import cache, wraps
from types import ModuleType
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

LIBRARIES = ("httpx", "httpx2")
_OWN_TAPS = "_streamcorpus_taps"


class Listener:
    """Follows one exchange. Chunks are as they came over the wire, with any content coding still on them."""

    # True to get the chunks as the caller reads them instead: decoded, and also where a mock or vcrpy
    # has loaded the body beforehand. A response has one such listener, which is not told of `close`.
    decoded: ClassVar[bool] = False

    def begin(self, response: Any) -> bool:
        """The head has come. False leaves the body alone."""
        return False

    def shortcut(self) -> Callable[[bytes], bool] | None:
        """A function that sees each chunk first. If it returns true, the chunk goes on without `pass_on`."""
        return None

    def pass_on(self, chunk: bytes) -> Iterable[bytes]:
        return (chunk,)

    def end(self, error: BaseException | None) -> None:
        """The body has ended, or the exchange has failed: before it began, on the way, or in `pass_on`."""

    def close(self) -> None:
        """The client is done with the response, whether or not it has ended."""


class Tap:
    distance: ClassVar[int] = 0  # from the network; the nearest sees a request last and a response first
    reads_request: ClassVar[bool] = False

    def __call__(self, client: Any, request: Any) -> Listener | None:
        raise NotImplementedError


_everywhere: list[Tap] = []
_unread: WeakKeyDictionary[Any, Listener] = WeakKeyDictionary()  # by response, the listener for its decoded body


def library_of(client: object) -> ModuleType | None:
    for name in LIBRARIES:
        if (library := sys.modules.get(name)) and isinstance(client, library.Client | library.AsyncClient):
            return library
    return None


def attach(client: Any, tap: Tap) -> None:
    _install(library_of(client))
    vars(client).setdefault(_OWN_TAPS, []).append(tap)


def taps_of(client: Any) -> list[Tap]:
    own: list[Tap] = vars(client).get(_OWN_TAPS, [])
    return own


def taps_everywhere() -> list[Tap]:
    return list(_everywhere)


def release(response: Any) -> Listener | None:
    """Take away the listener that waits for this response's decoded body, if there is one."""
    return _unread.pop(response, None)


def attach_everywhere(tap: Tap) -> Callable[[], None]:
    """Tap every client in the process, also those of a library that is imported later. Returns what undoes it."""
    _install_on_import()
    _everywhere.append(tap)

    def detach() -> None:
        if tap in _everywhere:
            _everywhere.remove(tap)

    return detach


@cache
def _install_on_import() -> None:
    from wrapt import register_post_import_hook

    for name in LIBRARIES:
        register_post_import_hook(_install, name)


@cache
def _install(library: Any) -> None:
    send, send_async = library.Client._send_single_request, library.AsyncClient._send_single_request
    # Each of the two libraries insists on its own base classes.
    stream = type("TappedStream", (TappedStream, library.SyncByteStream, library.AsyncByteStream), {})

    @wraps(send)
    def tapped(client: Any, request: Any) -> Any:
        taps = _taps(client)
        if any(tap.reads_request for tap in taps):
            request.read()
        with _Exchange(taps, client, request) as exchange:
            return exchange.begin(send(client, request), stream)

    @wraps(send_async)
    async def tapped_async(client: Any, request: Any) -> Any:
        taps = _taps(client)
        if any(tap.reads_request for tap in taps):
            await request.aread()
        with _Exchange(taps, client, request) as exchange:
            return exchange.begin(await send_async(client, request), stream)

    library.Client._send_single_request, library.AsyncClient._send_single_request = tapped, tapped_async
    response = library.Response
    response.iter_bytes, response.aiter_bytes = _heard(response.iter_bytes), _heard_async(response.aiter_bytes)
    response.iter_raw, response.aiter_raw = _heard(response.iter_raw), _heard_async(response.aiter_raw)


def _reader_of(response: Any, read: Any) -> Listener | None:
    listener = release(response)
    if listener and read.__name__.endswith("raw") and "content-encoding" in response.headers:
        return None
    return listener


def _heard(read: Any) -> Any:
    @wraps(read)
    def heard(response: Any, *arguments: Any, **options: Any) -> Any:
        chunks, listener = read(response, *arguments, **options), _reader_of(response, read)
        return pumped(chunks, listener, lambda: response.is_closed or response.close()) if listener else chunks

    return heard


def _heard_async(read: Any) -> Any:
    async def closing(response: Any, source: AsyncGenerator[bytes, None], listener: Listener) -> AsyncIterator[bytes]:
        try:
            async with aclosing(source), aclosing(pumped_async(source, listener)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except Exception:
            if not response.is_closed:
                await response.aclose()
            raise

    @wraps(read)
    def heard(response: Any, *arguments: Any, **options: Any) -> Any:
        chunks, listener = read(response, *arguments, **options), _reader_of(response, read)
        return closing(response, chunks, listener) if listener else chunks

    return heard


def _taps(client: Any) -> list[Tap]:
    return sorted((*taps_of(client), *_everywhere), key=lambda tap: -tap.distance)


class _Exchange:
    def __init__(self, taps: list[Tap], client: Any, request: Any) -> None:
        self._listeners = [listener for tap in taps if (listener := tap(client, request))][::-1]

    def __enter__(self) -> "_Exchange":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        for listener in self._listeners if error else ():
            listener.end(error)

    def begin(self, response: Any, stream: type["TappedStream"]) -> Any:
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            if not listener.begin(response):
                continue
            if listener.decoded:
                _unread[response] = listener
            else:
                response.stream = stream(response.stream, listener)
        return response


def pumped(
    chunks: Iterable[bytes], listener: Listener, give_up: Callable[[], object] = lambda: None
) -> Iterator[bytes]:
    """`give_up` is called when reading ends in an error, be it the connection's or the listener's."""
    shortcut = listener.shortcut()
    try:
        try:
            for chunk in chunks:
                if shortcut and shortcut(chunk):
                    yield chunk
                else:
                    yield from listener.pass_on(chunk)
        except Exception as error:
            listener.end(error)
            raise
        listener.end(None)
    except Exception:
        give_up()
        raise


async def pumped_async(chunks: AsyncIterable[bytes], listener: Listener) -> AsyncGenerator[bytes, None]:
    shortcut = listener.shortcut()
    try:
        async for chunk in chunks:
            for piece in (chunk,) if shortcut and shortcut(chunk) else listener.pass_on(chunk):
                yield piece
    except Exception as error:
        listener.end(error)
        raise
    listener.end(None)


class TappedStream:
    """Stands in for httpx's byte stream, and for the urllib3 response that botocore reads events from."""

    def __init__(self, inner: Any, listener: Listener) -> None:
        self._inner, self._listener = inner, listener

    def __iter__(self) -> Iterator[bytes]:
        return pumped(self._inner, self._listener)

    def stream(self) -> Iterator[bytes]:
        return pumped(self._inner.stream(), self._listener)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return pumped_async(self._inner, self._listener)

    def close(self) -> None:
        self._listener.close()
        self._inner.close()

    async def aclose(self) -> None:
        self._listener.close()
        await self._inner.aclose()
