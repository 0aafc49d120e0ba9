"""Real clients, each used as its own README shows, with its retries off.

Each hands back the finish reason that the SDK exposes, so that an SDK gets credit for reporting a
token cap, and the scores can tell where a fault shows in a field. None of them acts on it.
"""

import os
from functools import cache
from typing import Any

from streamcorpus.core.model import Json
from streamcorpus.redaction.markers import DUMMY_KEY

_PROMPT = "Say hello."
_MESSAGES: Any = [{"role": "user", "content": _PROMPT}]


def _result(parts: list[Any], finish_reason: object) -> Json:
    return {"ok": True, "text": "".join(filter(None, parts)), "finish_reason": finish_reason}


def _chat_loop(stream: Any) -> Json:
    parts, reason = [], None
    for chunk in stream:
        for choice in chunk.choices:
            if not choice.index:
                parts.append(choice.delta.content)
                reason = choice.finish_reason or reason
    return _result(parts, reason)


def _status(response: Any) -> str:
    details = response.incomplete_details
    return f"{response.status}:{details.reason}" if details else str(response.status)


@cache
def _openai(base_url: str) -> Any:
    from openai import OpenAI

    return OpenAI(base_url=base_url, api_key=DUMMY_KEY, max_retries=0)


def openai_loop(base_url: str) -> Json:
    return _chat_loop(_openai(base_url).chat.completions.create(model="model", messages=_MESSAGES, stream=True))


def openai_helper(base_url: str) -> Json:
    with _openai(base_url).chat.completions.stream(model="model", messages=_MESSAGES) as stream:
        choice = stream.get_final_completion().choices[0]
    return _result([choice.message.content], choice.finish_reason)


def openai_responses_loop(base_url: str) -> Json:
    parts, reason = [], None
    for event in _openai(base_url).responses.create(model="model", input=_PROMPT, stream=True):
        if event.type == "response.output_text.delta":
            parts.append(event.delta)
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            reason = _status(event.response)
    return _result(parts, reason)


def openai_responses_helper(base_url: str) -> Json:
    with _openai(base_url).responses.stream(model="model", input=_PROMPT) as stream:
        response = stream.get_final_response()
    return _result([response.output_text], _status(response))


@cache
def _anthropic(base_url: str) -> Any:
    from anthropic import Anthropic

    return Anthropic(base_url=base_url, api_key=DUMMY_KEY, max_retries=0)


def anthropic_loop(base_url: str) -> Json:
    parts, reason = [], None
    for event in _anthropic(base_url).messages.create(model="model", max_tokens=64, messages=_MESSAGES, stream=True):
        if event.type == "content_block_delta" and event.delta.type == "text_delta":
            parts.append(event.delta.text)
        elif event.type == "message_delta":
            reason = event.delta.stop_reason
    return _result(parts, reason)


def anthropic_helper(base_url: str) -> Json:
    with _anthropic(base_url).messages.stream(model="model", max_tokens=64, messages=_MESSAGES) as stream:
        parts = list(stream.text_stream)
        return _result(parts, stream.get_final_message().stop_reason)


@cache
def _gemini(base_url: str) -> Any:
    from google.genai import Client

    return Client(api_key=DUMMY_KEY, vertexai=False, http_options={"base_url": base_url})


def google_genai(base_url: str) -> Json:
    parts, reason = [], None
    for chunk in _gemini(base_url).models.generate_content_stream(model="model", contents=_PROMPT):
        parts.append(chunk.text)
        reason = (chunk.candidates and chunk.candidates[0].finish_reason) or reason
    return _result(parts, reason)


@cache
def _ollama(base_url: str) -> Any:
    from ollama import Client

    return Client(host=base_url)


def ollama(base_url: str) -> Json:
    parts, reason = [], None
    for chunk in _ollama(base_url).chat(model="model", messages=_MESSAGES, stream=True):
        parts.append(chunk.message.content)
        reason = chunk.done_reason or reason
    return _result(parts, reason)


def litellm(base_url: str) -> Json:
    for table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES", "AUTOROUTER_PRESETS"):
        os.environ[f"LITELLM_LOCAL_{table}"] = "True"  # or importing it fetches them
    from litellm import completion

    options = {"api_base": base_url, "api_key": DUMMY_KEY, "max_retries": 0}
    return _chat_loop(completion(model="openai/model", messages=_MESSAGES, stream=True, **options))


@cache
def _langchain(base_url: str) -> Any:
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="model", base_url=base_url, api_key=DUMMY_KEY, max_retries=0)


def langchain_openai(base_url: str) -> Json:
    parts, reason = [], None
    for chunk in _langchain(base_url).stream(_PROMPT):
        parts.append(chunk.text)
        reason = chunk.response_metadata.get("finish_reason") or reason
    return _result(parts, reason)
