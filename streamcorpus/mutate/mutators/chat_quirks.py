"""What servers that copy OpenAI's chat API do differently."""

import re
from collections.abc import Iterator
from functools import partial

from streamcorpus.core import jsontext
from streamcorpus.core.model import Expectation, Json
from streamcorpus.dialects.conversation import objects
from streamcorpus.framing.base import Event
from streamcorpus.mutate.closings import sentinel_of
from streamcorpus.mutate.conditions import has
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator

_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
_NULL_REASON = re.compile(rb'("finish_reason"\s*:\s*)null')
_HARMLESS = "the extra chunk changes nothing"


def _added(source: Source, kept: int, event: Event, site: str, expectation: Expectation) -> Damage:
    return Damage(site, expectation, source.splice(kept, kept, source.encode(event)), source.offset(kept))


def _before_sentinel(source: Source) -> int:
    return source.expect.terminal if sentinel_of(source) else len(source.frames)


@mutator(
    "empty-choices-chunk",
    only_if=has("chat-chunks"),
    expects="`accept`",
    fix="Loop over `choices` instead of taking `choices[0]`.",
)
def empty_choices_chunk(source: Source) -> Iterator[Damage]:
    """Inserts a chunk with no choices: first, with a blank id and model, or last, with the usage."""
    chat = source.outline.answer
    blank = chat.chunk([], id="", object="", created=0, model="", prompt_filter_results=[])
    yield _added(source, 0, blank, "first", source.expect.accept(_HARMLESS))
    usage = chat.chunk([], usage=chat.usage or _USAGE)
    yield _added(source, _before_sentinel(source), usage, "usage", source.expect.accept(_HARMLESS))


@mutator(
    "deltaless-choice",
    only_if=has("no-delta"),
    expects="`accept`",
    fix="Allow a choice with no `delta`, and never let a null finish reason erase one that came before.",
)
def deltaless_choice(source: Source) -> Iterator[Damage]:
    """Inserts a choice that has filter results and no `delta`, as Azure does."""
    chat = source.outline.answer
    results = {"hate": {"filtered": False, "severity": "safe"}}
    event = chat.chunk(
        [{"index": min(chat.choices, default=0), "finish_reason": None, "content_filter_results": results}]
    )
    for site, kept in source.boundaries(1, _before_sentinel(source), few=True):
        yield _added(source, kept, event, site, source.expect.accept(_HARMLESS))


@mutator(
    "empty-finish-reason",
    only_if=has("chat-chunks"),
    expects="`accept`; `reject` when the stream is also cut",
    fix="Treat an empty finish reason as none.",
)
def empty_finish_reason(source: Source) -> Iterator[Damage]:
    """Writes an empty string for each null finish reason, in the whole stream and in cut ones."""

    def build(kept: int) -> list[bytes]:
        return [source.rewrite(frame, _NULL_REASON.sub(rb'\1""', frame.data)) for frame in source.frames[:kept]]

    if any(_NULL_REASON.search(frame.data) for frame in source.frames):
        legal = source.expect.accept("an empty finish reason means none yet")
        yield Damage("whole", legal, partial(build, len(source.frames)))
        for site, kept in source.boundaries(1, source.expect.finish, few=True):
            yield Damage(f"cut-{site}", source.expect.cut(kept), partial(build, kept), source.offset(kept))


@mutator(
    "repeat-finish",
    only_if=has("chat-chunks"),
    expects="`accept`",
    fix="Act on the finish reason once, when the stream is over.",
)
def repeat_finish(source: Source) -> Iterator[Damage]:
    """Repeats the finish reason in a chunk with no content, with and without the usage."""
    chat = source.outline.answer
    if chat.first.finish:
        choice, legal = (chat.empty_choice(min(chat.choices), chat.first.finish), source.expect.accept(_HARMLESS))
        kept = source.expect.finish + 1
        yield _added(source, kept, chat.chunk([choice]), "plain", legal)
        yield _added(source, kept, chat.chunk([choice], usage=chat.usage or _USAGE), "with-usage", legal)


@mutator(
    "conflicting-finish",
    only_if=has("chat-chunks"),
    expects="`either`",
    fix="Decide whether tools were called from the calls themselves, not from the last finish reason.",
)
def conflicting_finish(source: Source) -> Iterator[Damage]:
    """Follows a `tool_calls` finish with a second one that says `stop`."""
    chat = source.outline.answer
    if chat.first.finish == "tool_calls":
        event = chat.chunk([chat.empty_choice(min(chat.choices), "stop")])
        expectation = source.expect.either("two finish reasons disagree")
        yield _added(source, source.expect.finish + 1, event, "after-finish", expectation)


@mutator(
    "tool-index-quirk",
    only_if=has("chat-chunks"),
    expects="`either`",
    fix="Start a new tool call at each new id, whatever its index.",
)
def tool_index_quirk(source: Source) -> Iterator[Damage]:
    """Removes `index` from tool-call deltas, or sets every one to 0."""
    chat = source.outline.answer

    def reindex(index: Json, payload: Json) -> None:
        for fragment in jsontext.pluck(payload, "choices.*.delta.tool_calls.*"):
            fragment.pop("index", None)
            fragment.update(index)

    order = [s.call for frame in source.frames for s in frame.pieces if s.kind == "arguments"]
    if not order or order != sorted(order, key=order.index):  # interleaved calls need their indices
        return
    expectation = source.expect.either("the tool calls can be told apart only by their ids")
    forms: dict[str, Json] = {"no-index": {}} | ({"all-zero": {"index": 0}} if len(chat.first.calls) > 1 else {})
    for site, index in forms.items():
        yield Damage(site, expectation, source.each(partial(source.outline.edited, change=partial(reindex, index))))


@mutator(
    "content-parts",
    only_if=has("chat-chunks"),
    expects="`either`",
    fix="If `content` is a list, join the text of its parts, or reject the stream.",
)
def content_parts(source: Source) -> Iterator[Damage]:
    """Writes `content` as a list of parts instead of a string, as Mistral does."""

    def as_parts(payload: Json) -> None:
        for delta in objects(jsontext.pluck(payload, "choices.*.delta")):
            if (text := delta.get("content")) and isinstance(text, str):
                delta["content"] = [{"type": "text", "text": text}]

    changed = partial(source.outline.edited, change=as_parts)
    first = next(iter(source.outline.carriers(source.outline.text_strand)), None)
    if first and changed(first) != first.raw:
        expectation = source.expect.either("the text is whole, and comes as lists of parts")
        yield Damage("every-delta", expectation, source.each(changed), first.start)
