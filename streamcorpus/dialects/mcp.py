"""The reply to an MCP request: any number of notifications, then one JSON-RPC response."""

from streamcorpus.core.model import Json
from streamcorpus.dialects.base import Dialect


class Mcp(Dialect):
    name = "mcp"
    path = "/mcp"
    route = r"/mcp/?(\?|$)"
    has_finish = False
    has_sentinel = False
    mutable = False

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return payload.get("jsonrpc") == "2.0"

    def take(self, name: str, payload: Json) -> None:
        if "id" in payload and ("result" in payload or "error" in payload):
            # A2A, which shares the envelope, sends several results and marks all but the last.
            result = payload.get("result")
            self.terminal = not (isinstance(result, dict) and result.get("final") is False)
