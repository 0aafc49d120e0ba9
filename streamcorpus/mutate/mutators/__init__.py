"""The built-in mutators, by family. Importing a module registers its mutators."""

FAMILIES = {
    "cuts": "Cuts and stalls",
    "provider_errors": "Errors from the provider",
    "finishes": "Finish reasons and sentinels",
    "corruption": "Corrupted events",
    "losses": "Lost, doubled and moved events",
    "binary": "Binary framing",
    "http": "HTTP",
    "chunking": "Chunk boundaries",
    "sse_forms": "Legal forms of SSE",
    "content": "Awkward content",
    "extra_events": "Extra events",
    "chat_quirks": "Habits of chat-compatible servers",
    "tool_calls": "Shapes of tool calls",
    "snapshots": "Content outside the deltas",
}
