"""A gateway's routes: the request that each takes, and the name that it is graded under."""

from collections.abc import Mapping

from streamcorpus.config.settings import GatewaySettings, RouteSettings
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Request
from streamcorpus.dialects.registry import Dialects
from streamcorpus.redaction.markers import DUMMY_KEY
from streamcorpus.validators.gateway.placeholders import filled, names_in

_PROMPT = "{{prompt}}"
_HEADERS = {"content-type": "application/json", "accept-encoding": "gzip", "authorization": f"Bearer {DUMMY_KEY}"}


def by_name(name: str, gateway: GatewaySettings) -> dict[str, tuple[RouteSettings, ...]]:
    """A cell's id names only the upstream's dialect, so each further route from one dialect needs a name of its own."""
    named: dict[str, tuple[RouteSettings, ...]] = {name: ()}
    for number, route in enumerate(gateway.routes, 1):
        own = f"{name}/{route.serves or route.upstream}"
        for candidate in (name, own, f"{own}-{number}"):
            if all(each.upstream != route.upstream for each in named.get(candidate, ())):
                named[candidate] = (*named.get(candidate, ()), route)
                break
    return named


class Route:
    def __init__(self, settings: RouteSettings, dialects: Dialects) -> None:
        self.upstream = dialects.named(settings.upstream)
        self.serves = dialects.named(settings.serves or settings.upstream)
        path, body = self.serves.request_for(settings.model, _PROMPT) or (None, None)
        self.takes_tools = self.serves.route is not None and settings.body is None
        self._path, self._body = settings.path or path, body if settings.body is None else settings.body
        self._headers = _HEADERS | {name.lower(): value for name, value in settings.headers.items()}
        if self._path is None or self._body is None:
            raise StreamcorpusError(f"a route that serves {self.serves.name} needs a `path` and a `body`")
        if not self._path.startswith("/"):
            raise StreamcorpusError(f"the `path` {self._path} must start with /")
        if "prompt" not in names_in(self._body):
            raise StreamcorpusError(f"the `body` for {self._path} needs {_PROMPT}, by which cells are told apart")

    def request(self, known: Mapping[str, str], prompt: str) -> Request:
        path, headers, body = filled((self._path, self._headers, self._body), {**known, "prompt": prompt})
        return Request("POST", path, headers, body.encode() if isinstance(body, str) else jsontext.dumps(body))
