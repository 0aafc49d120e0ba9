"""The stream ends in good order, but its finish reason or sentinel is missing, early or untrue."""

import re
from collections.abc import Iterator
from functools import partial
from operator import methodcaller

from streamcorpus.core import jsontext
from streamcorpus.dialects.outline import Frame, Strand
from streamcorpus.framing.base import DONE
from streamcorpus.mutate.closings import closing, sentinel_of, then
from streamcorpus.mutate.conditions import has
from streamcorpus.mutate.mutators.cuts import DEMAND_FINISH
from streamcorpus.mutate.source import Chunks, Source
from streamcorpus.mutate.variant import Damage, mutator


def _reason_member(source: Source) -> re.Pattern[bytes]:
    return re.compile(rf'("{source.dialect.finish_key}"\s*:\s*)"[^"]+"'.encode())


def _with_reason(source: Source, frame: Frame, reason: str | None) -> bytes | None:
    """A frame with another finish reason, or None if it carries none."""
    data, found = _reason_member(source).subn(lambda match: match[1] + jsontext.dumps(reason), frame.data)
    return source.rewrite(frame, data) if found else None


@mutator("cut-then-sentinel", expects="`reject`", fix="The sentinel is not enough. " + DEMAND_FINISH)
def cut_then_sentinel(source: Source) -> Iterator[Damage]:
    """Cuts the stream and adds the sentinel, as a gateway does when its upstream dies."""
    behind_gateway = source.is_sse and source.dialect.announces_start
    sentinel = sentinel_of(source) or (source.encode(("", DONE)) if behind_gateway else b"")
    if not sentinel:
        return
    for site, kept in source.boundaries(last=source.expect.finish):
        expectation = source.expect.sentinel_alone(kept, source.outline.state(kept))
        yield Damage(site, expectation, source.end_with(kept, sentinel), source.offset(kept))


@mutator(
    "drop-sentinel",
    expects="`either`; `reject` with `--strict`",
    fix="Reject the stream, or accept it with the whole text.",
)
def drop_sentinel(source: Source) -> Iterator[Damage]:
    """Removes the terminal event and keeps the finish reason."""
    if (kept := source.expect.terminal) > source.expect.finish:
        yield Damage("terminal", source.expect.cut(kept), source.cut(kept), source.offset(kept))


@mutator(
    "drop-finish-reason",
    only_if=has("null-finish"),
    expects="`either`",
    fix="Reject the stream, or accept it with the whole text.",
)
def drop_finish_reason(source: Source) -> Iterator[Damage]:
    """Sets the finish reason to null and keeps all content and the sentinel."""
    if not source.expect.profile:
        build = source.each(lambda frame: _with_reason(source, frame, None) or frame.raw)
        expectation = source.expect.either("the text is whole, and no finish reason says so")
        yield Damage("finish", expectation, build, source.offset(source.expect.finish))


def _unfinished(source: Source, few: bool = False) -> Iterator[tuple[str, int]]:
    """Boundaries at which the dialect can close the stream."""
    if source.dialect().closing(capped=False):
        for site, kept in source.boundaries(1, source.expect.finish, few):
            if not source.expect.finishes_early(kept):
                yield site, kept


@mutator(
    "length-stop",
    expects="`reject`; reporting the cap as the finish reason passes too",
    fix="Allow finish reasons by name. Tell the caller about a token cap, and do not retry it.",
)
def length_stop(source: Source) -> Iterator[Damage]:
    """Ends the answer early and in good order, with the finish reason of a token cap."""
    capped = source.expect.reject("the answer hit the token cap", capped=True)
    for site, kept in _unfinished(source):
        if source.frames[kept - 1].role == "delta":
            yield Damage(site, capped, then(source, kept, partial(closing, source, capped=True)), source.offset(kept))
    last = source.frames[source.expect.finish]
    reason = next((name for name, kind in source.dialect.finish_classes.items() if kind == "length"), None)
    if reason and (last.pieces or last.names_call) and (frame := _with_reason(source, last, reason)):
        build = source.end_with(last.index, frame, *filter(None, [sentinel_of(source)]))
        yield Damage("finish", capped, build, last.start)


@mutator(
    "forged-ending",
    expects="`undetectable`",
    fix="No client can see this. Test the gateway: give it a cut stream, and check that its output is still cut.",
)
def forged_ending(source: Source) -> Iterator[Damage]:
    """Cuts the answer and adds a natural finish and the terminal event, as a careless gateway does."""
    for site, kept in _unfinished(source):
        if kept <= source.expect.last_content:
            expectation = source.expect.shortened(source.outline.state(kept))
            if expectation.expect == "undetectable":
                build = then(source, kept, partial(closing, source, capped=False))
                yield Damage(site, expectation, build, source.offset(kept))


def _closed_with(source: Source, kept: int, template: bytes) -> Chunks:
    """The first frames and a natural finish, whose member with the reason is rewritten as `re.sub` would."""
    edit = partial(_reason_member(source).sub, template)
    return then(source, kept, partial(closing, source, capped=False, edit=edit))


def _closes_with_a_reason(source: Source) -> bool:
    return any(_reason_member(source).search(data) for _, data in source.dialect().closing(capped=False))


@mutator(
    "failed-finish",
    only_if=_closes_with_a_reason,
    expects="`reject`; reporting an error as the finish reason passes too",
    fix="Allow finish reasons by name. One that you do not know is no natural stop.",
)
def failed_finish(source: Source) -> Iterator[Damage]:
    """Ends the answer early with a finish reason that is an error, or that nobody knows, and no error object."""
    error = next((name for name, kind in source.dialect.finish_classes.items() if kind == "error"), "error")
    expectation = source.expect.reject("the finish reason is no natural stop")
    for site, kept in _unfinished(source, few=True):
        for form, reason in {"error": error, "unknown": "upstream_gone"}.items():
            build = _closed_with(source, kept, rb"\1" + jsontext.dumps(reason))
            yield Damage(f"{site}:{form}", expectation, build, source.offset(kept))


@mutator(
    "native-finish-reason",
    only_if=lambda source: has("chat-chunks")(source) and _closes_with_a_reason(source),
    expects="`undetectable`; `reject` with `--strict`",
    fix="Behind OpenRouter, check `native_finish_reason` as well as `finish_reason`.",
)
def native_finish_reason(source: Source) -> Iterator[Damage]:
    """Ends the answer early with a natural finish, and puts the failure or the cap in `native_finish_reason`."""
    for site, kept in _unfinished(source, few=True):
        for form, reason in {"error": b"network_error", "capped": b"length"}.items():
            build = _closed_with(source, kept, rb'\g<0>,"native_finish_reason":"%s"' % reason)
            yield Damage(f"{site}:{form}", source.expect.hidden_failure(form == "capped"), build, source.offset(kept))


def _prefixes(source: Source, strand: Strand) -> Iterator[tuple[str, str, Frame, dict[int, bytes]]]:
    """Proper prefixes of a strand: site, prefix, the frame that it ends in, and the payloads that spell it."""
    carriers = source.outline.carriers(strand)
    whole = "".join(frame.pieces[strand] for frame in carriers)
    named = {len(whole.rstrip()) - 1: "last-character", len(whole) // 2: "half", 1: "one-character", 0: "empty"}
    for length in range(len(whole.rstrip())) if source.exhaustive else sorted(named):
        pieces, left = {}, length
        for frame in carriers:
            if left < len(frame.pieces[strand]):
                pieces[frame.index] = frame.pieces[strand][: max(left, 0)]
            left -= len(frame.pieces[strand])
        payloads = source.outline.respell(strand, pieces)
        if pieces and length >= 0 and all(payloads[index] != source.frames[index].data for index in pieces):
            yield (named.get(length, f"character-{length}"), whole[:length], source.frames[min(pieces)], payloads)


@mutator(
    "cut-json-answer",
    only_if=lambda source: source.expect.json_answer,
    expects="`reject`; needs `json` among the validator's checks",
    fix="Parse a JSON answer before storing it. A natural finish reason does not make it whole.",
)
def cut_json_answer(source: Source) -> Iterator[Damage]:
    """Cuts a JSON answer short inside valid framing, with a natural finish and the terminal event."""
    strand = source.outline.text_strand
    for site, prefix, frame, payloads in _prefixes(source, strand):
        expectation = source.expect.other_answer({strand: prefix})
        yield Damage(site, expectation, partial(source.outline.with_payloads, payloads), frame.start)


@mutator(
    "cut-tool-args",
    expects="`reject`; with the original finish reason, needs `tool_args` among the validator's checks",
    fix="Parse a tool call's arguments before running it, and never run one that hit the token cap.",
)
def cut_tool_args(source: Source) -> Iterator[Damage]:
    """Cuts a tool call's arguments short inside valid framing, with the original finish reason or a cap."""

    def capped_after(last: Frame, payloads: dict[int, bytes]) -> list[bytes]:
        state, kept = source.dialect(), source.frames[: last.index + 1]
        state.read((frame.name, payloads.get(frame.index, frame.data)) for frame in kept)
        raws = source.outline.with_payloads(payloads)[: len(kept)] + closing(source, state, capped=True)
        return source.outline.assemble(raws, len(kept), tail=False)

    strands = [strand for strand in source.outline.strands if strand.kind == "arguments"]
    for number, strand in enumerate(strands, 1):
        if not source.exhaustive and number < len(strands):
            continue
        call = "last-call" if number == len(strands) else f"call-{number}"
        for site, prefix, frame, payloads in _prefixes(source, strand):
            expectation = source.expect.other_answer({strand: prefix})
            yield Damage(f"{call}:{site}", expectation, partial(source.outline.with_payloads, payloads), frame.start)
            if not frame.finished:
                capped = source.expect.reject("the answer hit the token cap", capped=True)
                yield Damage(f"{call}:{site}:capped", capped, partial(capped_after, frame, payloads), frame.start)


def _movable_finish(source: Source) -> str | None:
    """The finish reason of a stream that has one choice."""
    answer, frames = source.outline.answer, source.frames
    if len(answer.choices) == 1:
        return answer.first.finish if frames[source.expect.finish].role == "finish" else None
    return None


@mutator(
    "merge-finish-into-content",
    only_if=has("movable-finish"),
    expects="`accept`",
    fix="Read the content of a chunk before acting on its finish reason.",
)
def merge_finish_into_content(source: Source) -> Iterator[Damage]:
    """Moves the finish reason onto the last content chunk, or from there to a chunk of its own."""
    if not (reason := _movable_finish(source)):
        return
    last, legal = (source.frames[source.expect.finish], source.expect.accept("only the finish reason has moved"))
    if last.pieces or last.names_call:
        answer = source.outline.answer
        alone = source.encode(answer.chunk([answer.empty_choice(min(answer.choices), reason)]))
        frames = source.outline.edited(last, partial(source.outline.answer.set_finish, None)), alone
        yield Damage("split", legal, source.splice(last.index, last.index + 1, *frames), last.start)
    elif last.index and (before := source.frames[last.index - 1]).role == "delta":
        merged = source.outline.edited(before, partial(source.outline.answer.set_finish, reason))
        yield Damage("merged", legal, source.splice(before.index, last.index + 1, merged), before.start)


@mutator(
    "early-finish",
    only_if=has("movable-finish"),
    expects="`either`; stopping at the first finish reason is not scored",
    fix="Keep reading content until the stream ends, whatever finish reasons come before.",
)
def early_finish(source: Source) -> Iterator[Damage]:
    """Sets a natural finish reason on chunks that are not the last."""
    if not (reason := _movable_finish(source)):
        return
    finish = partial(source.outline.answer.set_finish, reason)
    for number, (site, frame) in enumerate(source.sites("delta", few=True)):
        seen = len(source.outline.state(frame.index + 1).text)
        expectation = source.expect.either("content follows a finish reason", may_stop_at=seen)
        build = source.splice(frame.index, frame.index + 1, source.outline.edited(frame, finish))
        yield Damage(site, expectation, build, frame.start)
        if not number:
            build = source.each(lambda each: source.outline.edited(each, finish) if each.role == "delta" else each.raw)
            yield Damage("every-delta", expectation, build, frame.start)


@mutator(
    "hollow-terminal",
    expects="`either`",
    fix="If the final event has no output, rebuild it from the earlier events, or reject.",
)
def hollow_terminal(source: Source) -> Iterator[Damage]:
    """Empties the output that `response.completed` repeats."""
    last = source.frames[source.expect.terminal]
    if last.pieces:
        return
    expectation = source.expect.either("the deltas are whole, and the final event repeats none of them")
    for site, payload in source.outline.answer.hollow_terminals(jsontext.as_object(last.data)).items():
        frame = source.outline.edited(last, methodcaller("update", payload))
        yield Damage(site, expectation, source.splice(last.index, last.index + 1, frame), last.start)
