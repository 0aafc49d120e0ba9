"""An address that answers every request with one response."""

from streamcorpus.transport import wire


class Slot:
    def __init__(self, server):
        self.requests, self._wire = [], wire.refusal(404, "nothing is loaded")
        self.origin = server.listen(self._answer)

    def load(self, response):
        self._wire, self.requests = wire.encode(response), []

    def _answer(self, connection, request):
        self.requests.append(request)
        connection.send(self._wire)

    def base_url(self, variant):
        return self.origin + variant.stream.dialect.base_path
