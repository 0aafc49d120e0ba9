"""The cohere SDK as its README uses it, with retries off."""

from functools import cache

import cohere


@cache
def _client(base_url):
    return cohere.ClientV2(api_key="none", base_url=base_url)


def read(base_url):
    parts, reason, messages = [], None, [{"role": "user", "content": "Say hello."}]
    for event in _client(base_url).chat_stream(model="model", messages=messages, request_options={"max_retries": 0}):
        if event and event.type == "content-delta":
            parts.append(event.delta.message.content.text or "")
        elif event and event.type == "message-end":
            reason = event.delta.finish_reason
    return {"text": "".join(parts), "finish_reason": reason}
