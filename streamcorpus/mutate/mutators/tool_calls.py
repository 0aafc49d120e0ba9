"""Tool calls as some servers stream them. These matter only to a client that returns or runs calls."""

from collections.abc import Callable, Iterator

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json
from streamcorpus.dialects.conversation import objects
from streamcorpus.mutate.conditions import has
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator

_EITHER = "`either`, for a validator that returns or runs tool calls"
Spelling = Callable[[Json, list[str]], list[Json]]  # a call's fragments, from its opening one and its arguments


def _span(source: Source) -> range:
    """The frames from the first that holds part of a call to the last."""
    held = [frame.index for frame in source.frames if frame.names_call or frame.carries("arguments")]
    return range(held[0], held[-1] + 1) if held else range(0)


def _has_chat_calls(source: Source) -> bool:
    """One choice calls functions, and no other content comes among the calls."""
    answer, frames = source.outline.answer, [source.frames[index] for index in _span(source)]
    if not (has("chat-chunks")(source) and frames and len(answer.choices) == 1):
        return False
    if any(strand.kind != "arguments" for frame in frames for strand in frame.pieces):
        return False
    openings = (jsontext.as_object(frame.data) for frame in frames if frame.names_call)
    are_functions = all(jsontext.pluck(each, "choices.*.delta.tool_calls.*.function") for each in openings)
    return are_functions and all(call.id and call.arguments for call in answer.first.calls.values())


def _drop_calls(payload: Json) -> None:
    for delta in objects(jsontext.pluck(payload, "choices.*.delta")):
        delta.pop("tool_calls", None)


def _respelled(source: Source, site: str, reason: str, spelling: Spelling) -> Damage:
    """Every call written afresh, one fragment to a chunk."""
    answer, span = source.outline.answer, _span(source)
    first, last = source.frames[span[0]], source.frames[span[-1]]

    def build() -> list[bytes]:
        deltas: list[Json] = []
        for index, call in enumerate(answer.first.calls.values()):
            opening = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
            fragments = spelling(opening, call.fragments or [call.arguments])
            deltas += [{"tool_calls": [{"index": index, **fragment}]} for fragment in fragments]
        if b'"role"' in first.data:
            deltas[0]["role"] = "assistant"
        choices = ({"index": min(answer.choices), "delta": delta, "finish_reason": None} for delta in deltas)
        frames = [source.encode(answer.chunk([choice])) for choice in choices]
        if last.finished:
            frames.append(source.outline.edited(last, _drop_calls))
        return source.splice(span.start, span.stop, *frames)()

    return Damage(site, source.expect.either(reason, needs="tool_calls"), build, first.start)


def _with_function(opening: Json, **members: str) -> Json:
    return opening | {"function": opening["function"] | members}


def _arguments(pieces: list[str]) -> list[Json]:
    return [{"function": {"arguments": piece}} for piece in pieces]


@mutator(
    "repeat-tool-name",
    only_if=_has_chat_calls,
    expects=_EITHER,
    fix="Do not append a name that the call has already, and start no new call for it.",
)
def repeat_tool_name(source: Source) -> Iterator[Damage]:
    """Repeats a tool's name in every fragment of its call, alone or with the call's id."""

    def name(opening: Json, pieces: list[str]) -> list[Json]:
        return [opening, *({"function": opening["function"] | {"arguments": piece}} for piece in pieces)]

    def name_and_id(opening: Json, pieces: list[str]) -> list[Json]:
        return [opening, *(_with_function(opening, arguments=piece) for piece in pieces)]

    for site, spelling in {"name": name, "name-and-id": name_and_id}.items():
        yield _respelled(source, site, "every fragment of a call repeats its name", spelling)


@mutator(
    "split-tool-name",
    only_if=_has_chat_calls,
    expects=_EITHER,
    fix="Append a piece of a name, unless it repeats the name so far.",
)
def split_tool_name(source: Source) -> Iterator[Damage]:
    """Sends a tool's name in two pieces."""

    def halves(name: str) -> tuple[str, str]:
        return name[: len(name) // 2], name[len(name) // 2 :]

    def spelling(opening: Json, pieces: list[str]) -> list[Json]:
        start, rest = halves(opening["function"]["name"])
        return [_with_function(opening, name=start), {"function": {"name": rest}}, *_arguments(pieces)]

    # A second half that is the same as the first looks like a repeated name.
    if all(start and start != rest for start, rest in (halves(c.name) for c in source.outline.answer.first.tool_calls)):
        yield _respelled(source, "halves", "a tool's name comes in two pieces", spelling)


@mutator(
    "unstable-tool-id",
    only_if=_has_chat_calls,
    expects=_EITHER,
    fix="A fragment with no name goes on with the call at its index, whatever its id. A name needs no id yet.",
)
def unstable_tool_id(source: Source) -> Iterator[Damage]:
    """Gives each fragment of a call another id, or sends the id only after the name."""

    def changing(opening: Json, pieces: list[str]) -> list[Json]:
        return [opening, *({"id": f"{opening['id']}{at}", **each} for at, each in enumerate(_arguments(pieces)))]

    def late(opening: Json, pieces: list[str]) -> list[Json]:
        first, *rest = _arguments(pieces)
        return [{"type": "function", "function": opening["function"]}, {"id": opening["id"], **first}, *rest]

    yield _respelled(source, "changing", "a call's id changes from fragment to fragment", changing)
    yield _respelled(source, "late", "a call's id comes after its name", late)


@mutator(
    "placeholder-arguments",
    only_if=_has_chat_calls,
    expects=_EITHER,
    fix="Drop a `{}` that more arguments follow, or reject the call. Never run it as soon as its arguments parse.",
)
def placeholder_arguments(source: Source) -> Iterator[Damage]:
    """Opens a call with `{}` as its arguments, and then sends the real ones."""

    def spelling(opening: Json, pieces: list[str]) -> list[Json]:
        return [_with_function(opening, arguments="{}"), *_arguments(pieces)]

    if any(jsontext.as_object(call.arguments) for call in source.outline.answer.first.tool_calls):
        yield _respelled(source, "empty-object", "an empty object comes before a call's arguments", spelling)


@mutator(
    "duplicate-tool-call",
    only_if=_has_chat_calls,
    expects=_EITHER + "; returning or running it twice is wrong",
    fix="Keep one call for each id, or reject the stream.",
)
def duplicate_tool_call(source: Source) -> Iterator[Damage]:
    """Sends the last call again, with the same id, under the next index."""
    calls = list(source.outline.answer.first.calls.values())

    def spelling(opening: Json, pieces: list[str]) -> list[Json]:
        again = _with_function(opening, arguments="".join(pieces)) | {"index": len(calls)}
        return [opening, *_arguments(pieces), *([again] if opening["id"] == calls[-1].id else [])]

    if len({call.id for call in calls}) == len(calls):
        yield _respelled(source, "last-call", "one call comes twice, with the same id", spelling)


def _announces_calls(source: Source) -> bool:
    answer = source.outline.answer
    return len(answer.choices) == 1 and source.dialect.finish_classes.get(answer.first.finish or "") == "tool_call"


@mutator(
    "missing-tool-call",
    only_if=_announces_calls,
    expects="`reject`, for a validator that returns or runs tool calls",
    fix="Raise if the finish reason announces a tool call and none came. The turn is not a final answer.",
)
def missing_tool_call(source: Source) -> Iterator[Damage]:
    """Removes every tool call, and keeps the finish reason that announces one."""
    span, finish = _span(source), source.frames[source.expect.finish]
    if span and (finish.index not in span or _has_chat_calls(source)):
        frame = source.outline.edited(finish, _drop_calls)
        expectation = source.expect.reject("the finish reason announces a tool call, and none came", needs="tool_calls")
        build = source.splice(span.start, finish.index + 1, frame, renumber=True)
        yield Damage("every-call", expectation, build, source.offset(span.start))
