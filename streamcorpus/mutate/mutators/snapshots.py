"""Streams in which the deltas, or the events that repeat them, are not where a client looks for the answer."""

from collections.abc import Callable, Iterator

from streamcorpus.core import jsontext
from streamcorpus.core.model import Expectation, Json
from streamcorpus.dialects.conversation import objects
from streamcorpus.dialects.outline import Frame
from streamcorpus.mutate.conditions import opens_with
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator


def _either(source: Source, reason: str) -> Expectation:
    """An answer with no text shows nothing to a client that ignores tool calls."""
    return source.expect.either(reason, needs=None if source.outline.answer.text else "tool_calls")


def _type(frame: Frame) -> str:
    return str(jsontext.as_object(frame.data).get("type"))


def _without(source: Source, site: str, reason: str, is_lost: Callable[[Frame], bool]) -> Iterator[Damage]:
    def build() -> list[bytes]:
        return source.outline.assemble([frame.raw for frame in source.frames if not is_lost(frame)], 0)

    if first := next(filter(is_lost, source.frames), None):
        yield Damage(site, _either(source, reason), build, first.start)


def _repeats_the_answer(source: Source) -> bool:
    """Some servers' last Responses event does not list all that streamed."""
    if not opens_with("response.created")(source):
        return False
    answer, last = source.outline.answer, jsontext.as_object(source.frames[source.expect.terminal].data)
    parts = objects(jsontext.pluck(last, "response.output.*.content.*"))
    text = "".join(str(part.get("text")) for part in parts if part.get("type") == "output_text")
    items = objects(jsontext.pluck(last, "response.output.*"))
    calls = [(item.get("name"), item.get("arguments")) for item in items if item.get("type") == "function_call"]
    return (text, calls) == (answer.text, [(call.name, call.arguments) for call in answer.first.tool_calls])


@mutator(
    "snapshot-only",
    only_if=_repeats_the_answer,
    expects="`either`",
    fix="Where no delta came, take the content from the event that repeats it, or reject.",
)
def snapshot_only(source: Source) -> Iterator[Damage]:
    """Removes the deltas of a Responses stream, or every event between its first and its last."""
    reason, terminal = "the content comes only in a snapshot", source.expect.terminal
    yield from _without(source, "no-deltas", reason, lambda frame: _type(frame).endswith(".delta"))
    yield from _without(source, "terminal", reason, lambda frame: 0 < frame.index < terminal)


@mutator(
    "drop-done-events",
    only_if=_repeats_the_answer,
    expects="`either`",
    fix="At `response.completed`, finish the items that are still open, or reject.",
)
def drop_done_events(source: Source) -> Iterator[Damage]:
    """Removes the Responses events that close each part and item."""
    reason = "the content is whole, and no event closes its items"
    return _without(source, "every-item", reason, lambda frame: _type(frame).endswith(".done"))


@mutator(
    "unstable-item-id",
    only_if=opens_with("response.created"),
    expects="`either`",
    fix="Match an event to its item by `output_index`, or reject an id that you have not seen.",
)
def unstable_item_id(source: Source) -> Iterator[Damage]:
    """Gives a Responses item another id in every event, as some gateways do."""

    def renamed(frame: Frame) -> bytes:
        def rename(payload: Json) -> None:
            items = objects([payload.get("item"), *jsontext.pluck(payload, "response.output.*")])
            for holder, key in [(payload, "item_id"), *((item, "id") for item in items)]:
                if isinstance(holder.get(key), str):
                    holder[key] += f"_{frame.index}"

        return source.outline.edited(frame, rename)

    about_items = [frame for frame in source.frames if b'"item_id"' in frame.data or b'"item":' in frame.data]
    if about_items and all(b'"output_index"' in frame.data for frame in about_items):
        expectation = _either(source, "only its index tells which item an event is about")
        yield Damage("every-event", expectation, source.each(renamed), about_items[0].start)


@mutator(
    "content-in-opener",
    only_if=opens_with("message_start"),
    expects="`either`",
    fix="Start from the content and the stop reason that `message_start` holds, or reject.",
)
def content_in_opener(source: Source) -> Iterator[Damage]:
    """Puts Anthropic's whole message in `message_start`, with nothing between that and `message_stop`."""
    if source.expect.hard_end and (message := source.outline.answer.whole_reply()):
        opener = source.outline.edited(source.frames[0], lambda payload: payload.update(message=message))
        expectation = _either(source, "the whole answer comes in the opening event")
        yield Damage("whole", expectation, source.splice(0, source.expect.terminal, opener))
