"""Keep code away from the providers: it gets no real key, and its proxy is a refusal of ours."""

import ipaddress
import os
import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.model import Request, Response
from streamcorpus.core.visible import shortened
from streamcorpus.redaction.markers import DUMMY_KEY
from streamcorpus.transport import hook, wire
from streamcorpus.transport.connection import Connection
from streamcorpus.transport.server import Server

ORIGIN_HEADER = "x-streamcorpus-origin"  # where a request that we redirected was going
_ALWAYS_SET = (
    "OPENAI_API_KEY ANTHROPIC_API_KEY GOOGLE_API_KEY CO_API_KEY GROQ_API_KEY AZURE_OPENAI_API_KEY"
    " AWS_BEARER_TOKEN_BEDROCK AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY"
)
_PROVIDERS = (
    "AI AI21 ANTHROPIC AWS AZURE BASETEN BEDROCK CEREBRAS CLARIFAI CLAUDE CLOUDFLARE CO COHERE DASHSCOPE DATABRICKS"
    " DEEPINFRA DEEPSEEK FAL FIREWORKS FRIENDLI GEMINI GITHUB GOOGLE GROK GROQ HF HUGGING HUGGINGFACE HUGGINGFACEHUB"
    " LITELLM LLM MINIMAX MISTRAL MOONSHOT NVIDIA OLLAMA OPENAI OPENROUTER PERPLEXITY PORTKEY QWEN REPLICATE SAMBANOVA"
    " SNOWFLAKE TOGETHER TOGETHERAI VERCEL VERTEX VERTEXAI VOYAGE WATSONX XAI"
)
# There are more providers than any list has, so every API key counts as one's.
_A_KEY = re.compile(
    r"(?:API_?(?:KEY|TOKEN|SECRET)|AUTH_TOKEN)S?(?:_(?!FILE|PATH|HEADER|NAME|ENV|URL)\w+)?$"
    rf"|(?:^|_)(?:{'|'.join(_PROVIDERS.split())})_(?:\w+_)?(?:KEY|TOKEN|SECRET|PAT|JWT|CREDENTIALS|CUSTOM_HEADERS)$"
)
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "0.0.0.0")
# Google's clients fetch a token before they ask Vertex anything. These credentials have them ask us for it.
_GOOGLE_CREDENTIALS = Path(__file__).with_name("google_credentials.json")
_TOKEN_HOST = "streamcorpus.invalid"
_TOKEN = {"access_token": DUMMY_KEY, "token_type": "Bearer", "expires_in": 3600}
_NOT_ON_THE_NETWORK = re.compile(r"Mock|[AW]SGI|TestClient")


class Fence:
    """Whoever puts one up reports `refusals`, and the run fails."""

    def __init__(
        self, server: Server, configuration: Configuration, on_refusal: Callable[[str], None] = lambda message: None
    ) -> None:
        self.configuration, self._on_refusal = configuration, on_refusal
        self._origin = server.listen(self._refuse)
        self.refusals: list[str] = []

    @property
    def _allowed(self) -> list[str]:
        return [_host_name(each) for each in self.configuration.settings.allow_hosts]

    def environment(self, own_host: str = "") -> dict[str, str]:
        keys = {*_ALWAYS_SET.split(), *(name for name in os.environ if _A_KEY.search(name.upper()))}
        variables = {name: "" if name.endswith("HEADERS") else DUMMY_KEY for name in keys}
        variables |= {"GOOGLE_APPLICATION_CREDENTIALS": str(_GOOGLE_CREDENTIALS), "NODE_USE_ENV_PROXY": "1"}
        exempt = ",".join(dict.fromkeys(filter(None, (*_LOOPBACK, own_host, *self._allowed))))
        for name, value in {"HTTP": self._origin, "HTTPS": self._origin, "NO": exempt}.items():
            variables |= dict.fromkeys((f"{name}_PROXY", f"{name.lower()}_proxy"), value)
        variables |= {name: self._origin for name in ("ALL_PROXY", "all_proxy") if name in os.environ}
        kept = self.configuration.settings.keep_env
        return {name: value for name, value in variables.items() if not any(fnmatchcase(name, each) for each in kept)}

    def redirect(self, origin: str) -> Callable[[], None]:
        """In this process, send to `origin` what httpx or httpx2 would send to a provider. Returns what undoes it."""
        return hook.attach_everywhere(_Redirect(self, origin))

    def stops(self, host: str, target: str) -> bool:
        """Whether this is a request to an LLM API that may not be reached."""
        with suppress(ValueError):
            if ipaddress.ip_address(host).is_loopback:
                return False
        if any(host == each or host.endswith(f".{each}") or each == "*" for each in (*_LOOPBACK, *self._allowed)):
            return False
        return self.configuration.dialects.asked_for(Request(url=target)) is not None

    def _refuse(self, connection: Connection, request: Request) -> None:
        host = _host_name(request.url if not request.url.startswith("/") else request.headers.get("host", ""))
        if host == _TOKEN_HOST:
            token = Response(200, {"content-type": "application/json"}, [jsontext.dumps(_TOKEN)], "clean")
            connection.send(wire.encode(token))
            return
        host = shortened(host, 100)
        message = (
            f"refused a request to {host}, as this run is offline; point the client at its SDK's base URL variable,"
            f" or let it through with --allow-host {host} or `allow_hosts`"
        )
        if message not in self.refusals:
            self.refusals.append(message)
            self._on_refusal(message)
        connection.send(wire.refusal(403, message))


def _host_name(address: str) -> str:
    """Of a URL, `host:port` or a bare name. A name covers its subdomains, as it does in NO_PROXY."""
    with suppress(ValueError):
        address = urlsplit(address if "://" in address else f"//{address}").hostname or address
    return address.removeprefix("*.").lstrip(".")


class _Redirect(hook.Tap):
    def __init__(self, fence: Fence, origin: str) -> None:
        self._fence, self._to = fence, urlsplit(origin)

    def __call__(self, client: Any, request: Any) -> hook.Listener | None:
        url = request.url
        if url.host == self._to.hostname or not self._fence.stops(url.host, url.raw_path.decode("latin-1")):
            return None
        if _NOT_ON_THE_NETWORK.search(type(client._transport_for_url(url)).__name__):
            return None
        request.headers[ORIGIN_HEADER] = f"{url.scheme}://{url.netloc.decode()}"
        request.url = url.copy_with(scheme="http", host=self._to.hostname, port=self._to.port)
        return _Restore(request, url)


class _Restore(hook.Listener):
    """The client goes on to see the address that it asked for."""

    def __init__(self, request: Any, url: Any) -> None:
        self._request, self._url = request, url

    def begin(self, response: Any) -> bool:
        self.end(None)
        return False

    def end(self, error: BaseException | None) -> None:
        self._request.url = self._url
