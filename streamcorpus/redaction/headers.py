"""Which headers are stored, and in what form."""

import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import translate

from streamcorpus.redaction import markers, names, urls
from streamcorpus.redaction.masker import Masker

# Request headers that change the answer, and so take part in matching.
MATCHED = frozenset(
    "anthropic-beta azureml-model-deployment last-event-id mcp-session-id openai-beta range x-goog-upload-command"
    " x-goog-upload-offset x-goog-upload-protocol x-portkey-provider x-amzn-bedrock-guardrailidentifier"
    " x-amzn-bedrock-guardrailversion x-amzn-bedrock-trace".split()
)
VERSIONS = frozenset({"anthropic-version", "mcp-protocol-version"})  # compared where both sides send one
URLS = frozenset({"link", "location", "operation-location", "x-goog-upload-url", "x-goog-upload-control-url"})
# These describe one connection, not the exchange, so leaving them out is no redaction.
TRANSPORT = frozenset(
    "accept-encoding connection content-encoding content-length date expect host http2-settings keep-alive"
    " proxy-authorization proxy-connection te trailer transfer-encoding upgrade".split()
)
_KEPT = (
    "accept cache-control content-disposition content-range content-type etag openai-model openai-poll-after-ms"
    " openai-processing-ms openai-version request-id retry-after retry-after-ms user-agent x-amz-retry-after"
    " x-amzn-errortype x-amzn-requestid x-request-id x-should-retry x-goog-upload-status x-goog-upload-size-received"
    " x-goog-upload-chunk-granularity x-amzn-bedrock-content-type x-vercel-ai-*"
    " x-amzn-bedrock-*-count x-amzn-bedrock-*-latency x-ratelimit-* anthropic-ratelimit-*"
)
_KEPT_BY_DEFAULT = re.compile("|".join(map(translate, [*_KEPT.split(), *MATCHED, *VERSIONS, *URLS])))
_CREDENTIAL = re.compile(r"auth(?!ority)|key|token|secret|passw|credential|cookie|signature")
_COOKIE = re.compile(r"(?i)(?:^|[;,] ?)(?!expires|domain|path|max-age)[^=;,]+=([^;,]+)")


def holds_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name)) and "limit" not in name and "idempotency" not in name


class Headers:
    def __init__(self, masker: Masker, kept: Iterable[str], matched: Iterable[str]) -> None:
        self._masker = masker
        self._kept, self._matched = {name.lower() for name in kept}, {name.lower() for name in matched}

    def _is_kept(self, name: str) -> bool:
        return name in self._kept or bool(_KEPT_BY_DEFAULT.match(name))

    def learn(self, headers: dict[str, str]) -> None:
        for name, value in headers.items():
            if names.names_session(name):
                self._masker.learn(value, "private")
            elif self._is_kept(name):
                continue
            elif holds_credential(name):
                for secret in _secrets(name, value):
                    self._masker.learn(secret)
            elif names.names_account(name):
                self._masker.learn(value, "account")

    def stored(self, headers: dict[str, str], all_names: bool = False) -> dict[str, str]:
        """With `all_names`, a header that is not kept leaves its name and a marker, so that it can be matched on."""
        kept = {}
        for name, value in headers.items():
            if name in URLS:
                kept[name] = urls.redacted(value, self._masker)
            elif name == "mcp-session-id" or (name in self._matched and not self._is_kept(name)):
                kept[name] = markers.in_url(value, "private")
            elif self._is_kept(name):
                kept[name] = self._masker.text(value)
            elif name not in TRANSPORT and all_names:
                kept[name] = markers.WORD if holds_credential(name) else markers.in_url(value, "private")
            elif name not in TRANSPORT:
                self._masker.found.add(f"header {name}")
        return kept


def _secrets(name: str, value: str) -> list[str]:
    if "cookie" in name:
        return _COOKIE.findall(value)
    secrets = [value.split(" ")[-1], *re.findall(r"Credential=(\w+)", value)]
    if value.startswith("Basic "):
        with suppress(ValueError):
            secrets += b64decode(secrets[0]).decode().split(":", 1)
    return secrets
