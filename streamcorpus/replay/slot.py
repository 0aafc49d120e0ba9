"""An address that answers every request, an SDK's retries too, with one variant at a time."""

from streamcorpus.core.model import Request, Response
from streamcorpus.mutate.variant import Variant
from streamcorpus.transport import wire
from streamcorpus.transport.connection import Connection
from streamcorpus.transport.server import Server

_IDLE = wire.refusal(404, "no variant is being tested right now")


class Slot:
    """The address stays the same from variant to variant, so a client can be built once and reused."""

    def __init__(self, server: Server) -> None:
        self.requests: list[Request] = []
        self._wire = _IDLE
        self.origin = server.listen(self._answer)

    def load(self, response: Response) -> None:
        self._wire = _IDLE  # frees the last variant before the next is encoded
        self._wire, self.requests = wire.encode(response), []

    def _answer(self, connection: Connection, request: Request) -> None:
        self.requests.append(request)
        connection.send(self._wire)

    def url(self, variant: Variant) -> str:
        return self.origin + variant.stream.dialect.path

    def base_url(self, variant: Variant) -> str:
        return self.origin + variant.stream.dialect.base_path
