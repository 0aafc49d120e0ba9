"""An address at which one scenario at a time is played, with the code under test kept offline."""

from collections.abc import Callable, Iterable
from functools import cached_property

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange, Request, Response
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.shape import Shape, shape_of
from streamcorpus.replay import environment
from streamcorpus.replay.addresses import Door
from streamcorpus.replay.matching import Matcher, Miss
from streamcorpus.replay.offline import Fence
from streamcorpus.replay.play import Play
from streamcorpus.transport import wire
from streamcorpus.transport.connection import Connection
from streamcorpus.transport.server import Server

_IDLE = wire.refusal(404, "no variant is being tested right now")
_DEAF_AFTER = 5  # refusals, after which a client that still asks has to be stopped


class Stage:
    """The address stays the same from cell to cell, so a client can be built once and reused."""

    def __init__(self, server: Server, configuration: Configuration, asides: Iterable[Exchange] = ()) -> None:
        self._configuration = configuration
        self.asides = Asides(list(asides), configuration)
        self.origin, self.fence = server.listen(self._answer), Fence(server, configuration)
        self.play: Play | None = None
        self.on_further_request: Callable[[], None] = lambda: None
        self.on_runaway: Callable[[Play], None] = lambda play: None

    def configure(self, configuration: Configuration) -> None:
        self._configuration = self.fence.configuration = configuration

    def environment(self) -> dict[str, str]:
        return environment.base_urls(self.origin) | self.fence.environment()

    def load(self, scenario: Scenario, safe: Callable[[], tuple[str, ...]]) -> Play:
        self.play = Play(scenario, self._configuration.dialects, safe, self.asides.answer)
        return self.play

    def raise_refusals(self) -> None:
        if self.fence.refusals:
            raise StreamcorpusError(self.fence.refusals.pop())

    def _answer(self, connection: Connection, request: Request) -> None:
        if (play := self.play) is None:
            connection.send(_IDLE)
            return
        if play.asked:
            self.on_further_request()
        connection.send(wire.encode(play.answer(request)))
        if play.overrun == _DEAF_AFTER:
            self.on_runaway(play)


class Asides:
    """The recordings that are not streams, such as embeddings, or a model's reply in one piece."""

    def __init__(self, exchanges: list[Exchange], configuration: Configuration) -> None:
        self._exchanges, self._configuration = exchanges, configuration

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self._exchanges, self._configuration)

    @cached_property
    def _shapes(self) -> list[tuple[Shape, Response]]:
        shaped = ((self._shape(each.cassette.request), each.cassette.response) for each in self._exchanges)
        return [(shape, response) for shape, response in shaped if shape]

    def _shape(self, request: Request) -> Shape | None:
        dialect = self._configuration.dialects.asked_for(request)
        return shape_of(dialect.conversation(request), request.body) if dialect else None

    def answer(self, request: Request) -> Response | None:
        if not self._exchanges:
            return None
        try:
            return self._matcher.find(request, Door()).exchanges[-1].cassette.response
        except Miss:
            if (shape := self._shape(request)) is None:
                return None
            alike = [each for each in self._shapes if each[0].matches(shape)]
            return max(alike, key=lambda each: each[0].likeness(shape))[1] if alike else None
