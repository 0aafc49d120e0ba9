"""The text of a stream as each vendor's own SDK reads it from a base URL."""

import json
from functools import cache

from streamcorpus.validators import sdks


def bedrock_client(endpoint):
    import botocore.session
    from botocore.config import Config

    return botocore.session.get_session().create_client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id="AKIA" + "TESTONLY" * 2,
        aws_secret_access_key="not-a-real-secret",
        config=Config(retries={"total_max_attempts": 1}),
    )


_bedrock = cache(bedrock_client)


def converse(base_url):
    events = _bedrock(base_url).converse_stream(modelId="model", messages=[])["stream"]
    return "".join(
        event["contentBlockDelta"]["delta"].get("text", "") for event in events if "contentBlockDelta" in event
    )


def _invoked(base_url):
    events = _bedrock(base_url).invoke_model_with_response_stream(modelId="model", body=b"{}")["body"]
    return (json.loads(event["chunk"]["bytes"]) for event in events)


def invoke_nova(base_url):
    return "".join(each.get("contentBlockDelta", {}).get("delta", {}).get("text", "") for each in _invoked(base_url))


def invoke_anthropic(base_url):
    return "".join(each.get("delta", {}).get("text", "") for each in _invoked(base_url))


@cache
def _cohere(base_url):
    import cohere

    return cohere.ClientV2(api_key="none", base_url=base_url)


def cohere_v2(base_url):
    events = _cohere(base_url).chat_stream(model="model", messages=[{"role": "user", "content": "Hello?"}])
    return "".join(
        event.delta.message.content.text or "" for event in events if event and event.type == "content-delta"
    )


def chat(base_url):
    chunks = sdks._openai(base_url).chat.completions.create(model="model", messages=[], stream=True)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices if choice.delta)


def completions(base_url):
    chunks = sdks._openai(base_url).completions.create(model="model", prompt="Hello?", stream=True)
    return "".join(choice.text for chunk in chunks for choice in chunk.choices if not choice.index)


READERS = {
    "openai-chat": chat,
    "openai-completions": completions,
    "openai-responses": lambda base_url: sdks.openai_responses_loop(base_url)["text"],
    "anthropic": lambda base_url: sdks.anthropic_loop(base_url)["text"],
    "gemini-sse": lambda base_url: sdks.google_genai(base_url)["text"],
    "ollama": lambda base_url: sdks.ollama(base_url)["text"],
    "cohere-v2": cohere_v2,
    "bedrock-converse": converse,
    "bedrock-invoke-anthropic": invoke_anthropic,
    "bedrock-invoke-nova": invoke_nova,
}
