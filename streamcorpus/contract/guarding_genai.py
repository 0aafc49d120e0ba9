"""google-genai's async client leaves httpx for aiohttp wherever that is installed. This guards it there too."""

from collections.abc import AsyncIterator, Callable
from functools import cache, wraps
from typing import Any

from streamcorpus.contract.guarding_stream import Terms, Watch
from streamcorpus.core.model import Request
from streamcorpus.transport import hook


@cache
def install(terms_for: Callable[[Any], Terms | None]) -> None:
    """`terms_for` gives the terms of the guard on an httpx client, if it has one."""
    from wrapt import register_post_import_hook

    def patch(module: Any) -> None:
        send = module.BaseApiClient._async_request

        @wraps(send)
        async def guarded(client: Any, http_request: Any, *arguments: Any, **options: Any) -> Any:
            result = await send(client, http_request, *arguments, **options)
            response = result.response_stream
            if hasattr(response, "release"):  # only aiohttp's has it
                terms = terms_for(client._httpx_client or client)
                watch = terms and Watch(terms, Request(http_request.method.upper(), http_request.url, {}, b""))
                if watch and watch.take_head(response.status, response.headers):
                    response.content = _Content(response.content, watch)
            return result

        module.BaseApiClient._async_request = guarded

    register_post_import_hook(patch, "google.genai._api_client")


class _Content:
    """Stands in for the body of an aiohttp response."""

    def __init__(self, inner: Any, watch: Watch) -> None:
        self._inner, self._watch = inner, watch

    def iter_any(self) -> AsyncIterator[bytes]:
        return hook.pumped_async(self._inner.iter_any(), self._watch)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)
