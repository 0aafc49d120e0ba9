"""Whether a request goes where a recorded one went: the same upstream, path and query."""

import re
from collections.abc import Container
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from streamcorpus.core.model import Cassette
from streamcorpus.dialects.registry import Dialects
from streamcorpus.redaction import markers
from streamcorpus.redaction.urls import parameter_level
from streamcorpus.replay.environment import NAMED

_URL = re.compile(r"(\w+://[^/?]*)?([^?#]*)\??([^#]*)")
_ENDS_A_BASE_URL = re.compile(r"/v\d\w*(/openai)?$")
_HAS_VERSION = re.compile(r"/v\d")


class Address(NamedTuple):
    origin: str
    path: str
    query: tuple[tuple[str, str], ...]  # sorted, and without credentials

    @classmethod
    def of(cls, url: str) -> "Address":
        origin, path, query = _URL.findall(url)[0]
        pairs = parse_qsl(query, keep_blank_values=True)
        kept = [pair for pair in pairs if pair[1] != markers.WORD or parameter_level(pair[0], "") != "credential"]
        return cls(origin.removesuffix(":443"), unquote(path) or "/", tuple(sorted(kept, key=lambda pair: pair[0])))

    @property
    def target(self) -> str:
        return self.path + "".join(f"{'&' if at else '?'}{name}={value}" for at, (name, value) in enumerate(self.query))


class Upstream(NamedTuple):
    """Where a recording came from."""

    origin: str
    sdks: tuple[str, ...] | None  # None unless it was recorded through the proxy
    number: int

    @classmethod
    def of(cls, cassette: Cassette) -> "Upstream":
        route, origin = cassette.meta.route, Address.of(cassette.request.url).origin
        return cls(origin, route.sdks, route.number) if route else cls(origin, None, 0)


class Door(NamedTuple):
    """How a request came in, which tells whom it was meant for."""

    sdk: str = ""  # through this SDK's base URL
    number: int = 0  # through the port of this upstream of the run
    origin: str = ""  # by redirection, on its way to this provider

    def rank(self, upstream: Upstream, known_accounts: Container[str] = ()) -> int | None:
        """None if the upstream's recordings are not for this door. Of the others, the lowest answers."""
        if self.origin:
            return 0 if markers.fits(upstream.origin, self.origin, markers.OF_URL, known_accounts) else None
        if self.number:
            return 0 if upstream.number == self.number else None
        if not self.sdk:
            return min(upstream.number, 1)
        if upstream.sdks is not None:
            return 0 if self.sdk in upstream.sdks else None
        owner = next((sdk for sdk, usual in NAMED.items() if usual == upstream.origin), None)
        if owner in (self.sdk, None):
            return int(owner is None)
        return 2 if self.sdk == "openai" else None  # most providers also speak its API


def distance(
    recorded: Address, sent: Address | None, asked: Address, dialects: Dialects, known_accounts: Container[str]
) -> int | None:
    """None if `asked` is another address. `sent` is what the client sent to the proxy, if it went through one."""
    forms = [recorded, *([sent] if sent else _without_base(recorded, asked, dialects))]
    if any(form.target == asked.target for form in forms):
        return 0 if sent or recorded.target == asked.target else 1
    fits = (markers.fits(form.target, asked.target, markers.OF_URL, known_accounts) for form in forms)
    return 2 if any(fits) else None


def _without_base(recorded: Address, asked: Address, dialects: Dialects) -> list[Address]:
    """What a client would send if the start of the recorded path were its base URL, such as Groq's /openai/v1."""
    version = "/v1" * asked.path.startswith("/v1/")
    steps = asked.path.removeprefix(version).count("/")
    base = recorded.path.rsplit("/", steps)[0]
    rest = version + recorded.path.removeprefix(base)
    dialect = dialects.for_url(asked.target)
    if dialect is None and not _ENDS_A_BASE_URL.search(base) and _HAS_VERSION.search(base):
        return []  # /v1/vector_stores/ID/files is not /v1/files
    if dialect not in (None, dialects.for_url(recorded.target)):
        return []
    of_client = tuple(pair for pair in recorded.query if pair[0] != "api-version")  # Azure's, in a base URL
    return [recorded._replace(path=rest), Address(recorded.origin, rest, of_client)]
