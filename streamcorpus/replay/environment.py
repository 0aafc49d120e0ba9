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
NAMED = {
    "openai": "https://api.openai.com",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
    "ollama": "http://127.0.0.1:11434",
    "cohere": "https://api.cohere.com",
    "groq": "https://api.groq.com",
}


def base_urls(origin: str, sdks: Iterable[str] = SDKS) -> dict[str, str]:
    return {name: origin + path for sdk in sdks for name, path in _BASE_URLS[sdk].items()}


def direct() -> dict[str, str]:
    """The user's own proxy settings, with loopback exempt from them."""
    exempt = os.environ.get("NO_PROXY") or os.environ.get("no_proxy")
    return dict.fromkeys(("NO_PROXY", "no_proxy"), f"{exempt},127.0.0.1" if exempt else "127.0.0.1")
