"""Where a recorder forwards to."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from streamcorpus.core.errors import StreamcorpusError, unknown
from streamcorpus.replay.environment import NAMED, SDKS

# Bedrock's signatures cover the host, so its requests cannot go through a proxy.
_PROXIED = tuple(sdk for sdk in SDKS if sdk != "bedrock")


class Upstream(NamedTuple):
    base: str
    sdks: tuple[str, ...]  # whose base URLs point at its proxy
    number: int = 0

    @property
    def shown(self) -> str:
        parts = urlsplit(self.base)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def url(self, target: str) -> str:
        """A base that has its own version, such as `/openai/v1`, stands in for the client's `/v1`."""
        base, _, query = self.base.partition("?")
        base = base.rstrip("/")
        if target.startswith("/v1/") and re.search(r"/v\d", urlsplit(base).path):
            target = target.removeprefix("/v1")
        return base + target + (("&" if "?" in target else "?") + query if query else "")

    def through(self, proxy: str, url: str) -> str:
        """An address that the upstream hands out, such as a redirect's, made to lead through its proxy."""
        parts = urlsplit(self.base)
        return url.replace(self.shown + parts.path.rstrip("/") + "/", proxy + "/")


def parse(values: list[str]) -> list[Upstream]:
    """Each value is a URL, a provider's name, or `SDK=URL`. A bare URL takes every SDK that is left."""
    upstreams = [_parse(value)._replace(number=number) for number, value in enumerate(values)]
    taken = [sdk for upstream in upstreams for sdk in upstream.sdks]
    if twice := {sdk for sdk in taken if taken.count(sdk) > 1}:
        raise StreamcorpusError(f"two upstreams are for the {twice.pop()} SDK; say which is whose with SDK=URL")
    bare = next((upstream for upstream in upstreams if not upstream.sdks), None)
    rest = tuple(sdk for sdk in _PROXIED if sdk not in taken)
    return [upstream._replace(sdks=rest) if upstream is bare else upstream for upstream in upstreams]


def _parse(value: str) -> Upstream:
    if value.lower() in NAMED:
        return Upstream(NAMED[value.lower()], (value.lower(),))
    if re.fullmatch(r"[A-Za-z]+", value):
        raise unknown("upstream", value, NAMED)
    sdk, url = value.split("=", 1) if re.match(r"\w+=", value) else ("", value)
    if sdk and sdk not in _PROXIED:
        raise unknown("SDK", sdk, _PROXIED)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise StreamcorpusError(f"--upstream takes an http:// or https:// URL, or one of {', '.join(NAMED)}")
    # One provider must not be sent another's key. With a path, the URL may be its OpenAI-compatible API.
    owners = [name for name, usual in NAMED.items() if usual == f"https://{parts.hostname}"]
    if owners and parts.path.strip("/"):
        owners.append("openai")
    return Upstream(url, (sdk,) if sdk else tuple(dict.fromkeys(owners)))
