"""Chat chunks inside Bedrock's frames, as InvokeModel sends them for some models. No `[DONE]` follows."""

import re
from typing import Any

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json, Request
from streamcorpus.dialects.bedrock import InvokeNova, _Bedrock
from streamcorpus.dialects.openai_chat import OpenAIChat
from streamcorpus.framing.base import Event


class InvokeChat(_Bedrock, OpenAIChat):
    name = "bedrock-invoke-openai"
    path = "/model/openai.gpt-oss/invoke-with-response-stream"
    base_path = ""
    route = r"openai\.[^/]*/invoke-with-response-stream"
    plain_route = InvokeNova.plain_route
    has_sentinel = False
    habits = frozenset()
    profiles = ()

    @classmethod
    def claims(cls, request: Request) -> bool:
        """Nova takes only lists of parts, and Anthropic's models need their version."""
        if not re.search(r"/model/[^/]+/invoke", request.url):
            return False
        body = jsontext.as_object(request.body)
        is_plain = any(isinstance(content, str) for content in jsontext.pluck(body, "messages.*.content"))
        return is_plain and "anthropic_version" not in body

    @classmethod
    def recognises(cls, name: str, payload: Json) -> bool:
        return name == "chunk" and bool(jsontext.pluck(payload, "choices.0.delta"))

    @classmethod
    def request_for(cls, model: str, prompt: str) -> tuple[str, Json]:
        return f"/model/{model}/invoke-with-response-stream", {"messages": [{"role": "user", "content": prompt}]}

    @classmethod
    def as_asked(cls, request: Request, body: bytes) -> bytes:
        return body

    def take(self, name: str, payload: Json) -> None:
        super().take(name, payload)
        self.terminal = self.finished

    def take_marker(self, name: str, data: bytes) -> bool:
        return False

    def chunk(self, choices: list[Json], **members: Any) -> Event:
        return "chunk", super().chunk(choices, **members)[1]

    def closing(self, capped: bool) -> list[Event]:
        return super().closing(capped)[:-1]
