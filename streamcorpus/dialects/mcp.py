"""The reply to an MCP request: any number of notifications, then one JSON-RPC response.

Other protocols share the envelope, so only MCP's own methods and results give it away.
"""

from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import string
from streamcorpus.dialects.base import Dialect, finishes

_METHODS = ("notifications/", "sampling/", "elicitation/", "roots/")
_LISTS = ("content", "contents", "tools", "prompts", "messages", "resources", "resourceTemplates", "supportedVersions")


class Mcp(Dialect):
    name = "mcp"
    path = "/mcp"
    route = r"/mcp/?(\?|$)"
    finish_classes = finishes(paused="input_required task")
    has_finish = False
    has_sentinel = False
    mutable = False

    _foreign_method = False

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        if payload.get("jsonrpc") != "2.0":
            return False
        return payload["method"].startswith(_METHODS) if "method" in payload else _is_own(payload["result"])

    def take(self, name: str, payload: Json) -> None:
        if "method" in payload:
            self._foreign_method |= not payload["method"].startswith(_METHODS)
        elif "id" in payload and "result" in payload:
            result = payload["result"]
            if result.keys() <= {"_meta"} and self._foreign_method:
                raise ValueError("an empty result ends a call in other protocols too")
            kind = string(result.get("resultType") or ("task" if _is_task(result.get("task")) else "complete"))
            if kind != "complete":
                self.choices[0].finish = kind
            self.terminal = True
        elif "id" in payload and "error" in payload:
            self.terminal = True


def _is_own(result: Json) -> bool:
    return (
        result.keys() <= {"_meta"}
        or "resultType" in result
        or {"protocolVersion", "serverInfo"} <= result.keys()
        or any(isinstance(result.get(key), list) for key in _LISTS)
        or (isinstance(result.get("completion"), dict) and "values" in result["completion"])
        or any(map(_is_task, (result, result.get("task"), *(result.get("tasks") or ()))))
    )


def _is_task(value: object) -> bool:
    """A2A has tasks too, whose status is an object."""
    return isinstance(value, dict) and "taskId" in value and isinstance(value.get("status"), str)
