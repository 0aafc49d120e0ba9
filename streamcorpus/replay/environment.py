"""The variables that point each vendor's SDK at one of our servers."""

import os
from collections.abc import Iterable

_BASE_URLS = {
    "openai": {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1"},
    "anthropic": {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_BASE": "", "ANTHROPIC_API_URL": ""},
    "gemini": {"GOOGLE_GEMINI_BASE_URL": ""},
    "ollama": {"OLLAMA_HOST": ""},
    "cohere": {"CO_API_URL": ""},
    "groq": {"GROQ_BASE_URL": ""},
    "azure": {"AZURE_OPENAI_ENDPOINT": ""},
    "vertex": {"GOOGLE_VERTEX_BASE_URL": ""},
    "bedrock": {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "", "ANTHROPIC_BEDROCK_BASE_URL": ""},
}
SDKS = tuple(_BASE_URLS)
_KEYS = (
    "OPENAI_API_KEY ANTHROPIC_API_KEY GOOGLE_API_KEY CO_API_KEY GROQ_API_KEY AZURE_OPENAI_API_KEY"
    " AWS_BEARER_TOKEN_BEDROCK"
)
DUMMY_KEY = "streamcorpus-dummy-key"


def base_urls(origin: str, sdks: Iterable[str]) -> dict[str, str]:
    variables = {name: origin + path for sdk in sdks for name, path in _BASE_URLS[sdk].items()}
    for name in ("NO_PROXY", "no_proxy"):
        direct = os.environ.get(name) or os.environ.get(name.swapcase())
        variables[name] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
    return variables


def offline(origin: str) -> dict[str, str]:
    """Every SDK goes to `origin` with a dummy key, so nothing reaches a provider and no real key is sent."""
    return base_urls(origin, SDKS) | dict.fromkeys(_KEYS.split(), DUMMY_KEY)
