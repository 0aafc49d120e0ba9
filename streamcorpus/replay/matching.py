"""Find the recording of a request, after the same redaction. Where it could be either of two, there is none."""

import difflib
from collections import defaultdict
from collections.abc import Iterable

from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Cassette, Exchange, Request
from streamcorpus.interop.exchange import request_of
from streamcorpus.redaction import headers, markers, prompts
from streamcorpus.redaction.redactor import Redactor, markers_of
from streamcorpus.replay import addresses
from streamcorpus.replay.addresses import Address, Door, Upstream

Fields = tuple[tuple[str, str | None], ...]  # of the headers that count; None where the recording does not say


class Miss(StreamcorpusError):
    """No recording answers a request. The message says why."""


class Recording:
    """One request, and every answer that was recorded to it."""

    def __init__(self, cassette: Cassette, body: str, fields: Fields) -> None:
        route = cassette.meta.route
        self.method, self.body, self.fields = cassette.request.method, body, dict(fields)
        self.address, self.upstream = Address.of(cassette.request.url), Upstream.of(cassette)
        self.sent = Address.of(route.target) if route else None
        self.dropped, self.markers = cassette.meta.prompts_dropped, markers_of(cassette)
        self.exchanges: list[Exchange] = []
        self._served = 0

    def take(self) -> Exchange:
        """Repeats get the answers in order, and then stay on the last."""
        self._served += 1
        return self.exchanges[min(self._served, len(self.exchanges)) - 1]


class Matcher:
    """The exchanges must have been through the redactor, and each must have its request."""

    def __init__(self, exchanges: Iterable[Exchange], configuration: Configuration) -> None:
        settings = configuration.settings
        self._configuration = configuration
        self._ignored = prompts.Ignored(settings.ignore_fields, settings.ignore_text)
        self._matched = sorted(headers.MATCHED.union(map(str.lower, settings.match_headers)))
        recordings: dict[object, Recording] = {}
        for exchange in exchanges:
            cassette = exchange.cassette
            body, fields = self._comparable(cassette.request.body), self._recorded_fields(cassette)
            key = cassette.request.method, Address.of(cassette.request.url), Upstream.of(cassette), body, fields
            recordings.setdefault(key, Recording(cassette, body, fields)).exchanges.append(exchange)
        self._recordings = list(recordings.values())
        self._by_body: defaultdict[tuple[str, str], list[Recording]] = defaultdict(list)
        self._masked: list[Recording] = []
        self._accounts: set[str] = set()
        for each in self._recordings:
            self._by_body[each.body, each.address.path.rpartition("/")[2]].append(each)
            if markers.OF_URL.search(each.address.target) or each.markers.search(each.body):
                self._masked.append(each)
                self._accounts |= markers.accounts(each.address.target + each.body)
        self.upstreams = list(dict.fromkeys(each.upstream for each in self._recordings))
        self._forms = {each.dropped for each in self._recordings}

    def _comparable(self, body: bytes) -> str:
        return prompts.canonical(self._ignored.removed_from(prompts.parsed(body)))

    def _recorded_fields(self, cassette: Cassette) -> Fields:
        """Another tool may have dropped every header, and our own list of those to keep has grown."""
        given = cassette.request.headers
        silent = not given and cassette.meta.provenance != "recorded"
        unknown = {name for name in self._matched if silent or f"header {name}" in cassette.redacted}
        versions = ((name, given.get(name)) for name in sorted(headers.VERSIONS))
        return (*((name, None if name in unknown else _plain(given.get(name))) for name in self._matched), *versions)

    def _bodies(self, request: Request, original: bytes) -> dict[bool, list[str]]:
        """The body in each form that a recording may have it in: whole, or with its prompts dropped."""
        forms = {False: [request.body]} if False in self._forms else {}
        if True in self._forms:
            # 0.1.0 wrote no masks after a digest, and found fewer secrets to mask before it.
            sources = ((request.body, True), (request.body, False), (original, False))
            forms[True] = list(dict.fromkeys(prompts.dropped(body, self._ignored, masks) for body, masks in sources))
        return {dropped: list(map(self._comparable, bodies)) for dropped, bodies in forms.items()}

    def find(self, request: Request, door: Door) -> Recording:
        """Raises Miss."""
        original = request_of(request.method, door.origin + request.url, request.headers, request.body)
        request = Redactor(original, self._configuration).request
        address, bodies = Address.of(request.url), self._bodies(request, original.body)
        door, last = door._replace(origin=address.origin), address.path.rpartition("/")[2]
        same = [each for forms in bodies.values() for body in forms for each in self._by_body.get((body, last), ())]
        best = self._best(same, request, address, door) or self._best(
            [each for each in self._masked if self._fits(each, bodies[each.dropped])], request, address, door
        )
        if len(best) == 1:
            return best[0]
        asked = f"{request.method} {address.origin}{address.target}"
        if best:
            names = " and ".join(f"{each.exchanges[0].name} ({each.address.origin})" for each in best[:3])
            raise Miss(f"{asked} could be any of {names}, which are different requests; serve only one of them")
        raise Miss(f"no recording matches {asked}" + self._nearest(request, address, bodies, door))

    def _fits(self, recording: Recording, bodies: list[str]) -> bool:
        return any(markers.fits(recording.body, body, recording.markers, self._accounts) for body in bodies)

    def _best(self, recordings: list[Recording], request: Request, address: Address, door: Door) -> list[Recording]:
        ranked: defaultdict[tuple[int, int], list[Recording]] = defaultdict(list)
        for each in dict.fromkeys(recordings):
            rank = door.rank(each.upstream, self._accounts)
            if rank is not None and each.method == request.method and not _differing(each, request):
                dialects = self._configuration.dialects
                far = addresses.distance(each.address, each.sent, address, dialects, self._accounts)
                if far is not None:
                    ranked[rank, far].append(each)
        return ranked[min(ranked)] if ranked else []

    def _nearest(self, request: Request, address: Address, bodies: dict[bool, list[str]], door: Door) -> str:
        """A diff against the recording that is most like the request."""
        if not self._recordings:
            return ""
        asked = {dropped: _indented(forms[0]) for dropped, forms in bodies.items()}

        def sides(each: Recording) -> tuple[list[str], list[str]]:
            names, elsewhere = _differing(each, request), door.rank(each.upstream, self._accounts) is None
            was = [f"{each.method} {(each.sent or each.address).target}", *[f"to {each.upstream.origin}"] * elsewhere]
            now = [f"{request.method} {address.target}", *["to another upstream"] * elsewhere]
            was += [f"{name}: {each.fields[name]}" for name in names]
            now += [f"{name}: {request.headers.get(name, '')}" for name in names]
            return was + _indented(each.body), now + asked[each.dropped]

        def unlikeness(each: Recording) -> int:
            was, now = sides(each)
            return len(set(was) ^ set(now))

        nearest = min(self._recordings, key=unlikeness)
        was, now = sides(nearest)
        alike = next((at for at, pair in enumerate(zip(was, now, strict=False)) if pair[0] != pair[1]), 0)
        window = slice(max(alike - 2, 0), alike + 2000)
        diff = difflib.unified_diff(
            was[window], now[window], nearest.exchanges[0].name, "this request", lineterm="", n=2
        )
        shown = [line[:200] for line, _ in zip(diff, range(40), strict=False)]
        advice = "; record it again, or pass --ignore FIELD or --ignore-text REGEX. The nearest recording:"
        return "\n".join([advice, *shown])


def _plain(value: str | None) -> str:
    return ",".join(sorted(word.strip() for word in (value or "").split(",")))


def _differing(recording: Recording, request: Request) -> list[str]:
    return [
        name
        for name, value in recording.fields.items()
        if value is not None
        and value
        != (request.headers.get(name, value) if name in headers.VERSIONS else _plain(request.headers.get(name)))
    ]


def _indented(body: str) -> list[str]:
    return prompts.canonical(jsontext.loads(body), indent=2).split("\n")
