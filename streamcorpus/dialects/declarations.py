"""The built-in dialects that a declaration covers. Each has the keys of a `[dialects.NAME]` table."""

from streamcorpus.dialects.tables import DialectSettings

_RUN_ENDS = ("completed", "incomplete", "requires_action", "failed", "cancelled", "expired")

DECLARATIONS = {
    "openai-assistants": DialectSettings(
        recognise=("thread.created", "thread.run.*", "thread.message.*"),
        path="/threads/*/runs",
        terminal="done",
        text="delta.content.*.text.value",
        refusal="delta.content.*.refusal",
        tool_calls="required_action.submit_tool_outputs.tool_calls.*.function when thread.run.requires_action",
        finish_reason=(
            # A run may say `completed` although its message was cut short.
            "incomplete_details.reason when incomplete_details.reason=content_filter",
            "status when thread.message.incomplete",
            *(f"status when thread.run.{end}" for end in _RUN_ENDS),
        ),
        error=("error", "last_error", "status when thread.run.cancelled", "status when thread.run.expired"),
        finish={"incomplete": "length", "requires_action": "tool_call", "cancelled": "error", "expired": "error"},
    ),
    "openai-images": DialectSettings(
        recognise=("type=image_generation.*", "type=image_edit.*"),
        terminal=("type=image_generation.completed", "type=image_edit.completed"),
    ),
    "openai-speech": DialectSettings(recognise="type=speech.audio.*", terminal="type=speech.audio.done"),
    "openai-transcription": DialectSettings(
        recognise="type=transcript.text.*",
        terminal="type=transcript.text.done",
        text="delta when type=transcript.text.delta",
        whole_text="text when type=transcript.text.done",
    ),
    "cohere-v1": DialectSettings(
        framing="ndjson",
        recognise=("event_type=stream-start", "event_type=text-generation"),
        path="/v1/chat",
        terminal="event_type=stream-end",
        text="text when event_type=text-generation",
        tool_calls="tool_calls.* when event_type=tool-calls-generation",
        finish_reason="finish_reason",
        error=("error", "err when event_type=stream-error"),
        finish={"ERROR_LIMIT": "length", "ERROR_TOXIC": "filtered", "USER_CANCEL": "error", "TIMEOUT": "error"},
    ),
}
