"""What a right client does, given where a source was damaged.

The first rule: never blame a client for what it could not have known.
"""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from streamcorpus.core import jsontext
from streamcorpus.core.model import QUIET_ENDINGS, Ending, Expect, Expectation, Profile, Response
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.outline import Frame, Outline, Strand


class Labels:
    def __init__(self, outline: Outline, profile: Profile | None, expect_json: bool, strict: bool) -> None:
        self._outline, self._strict = outline, strict
        self.profile, self.json_answer = profile, expect_json
        self._frames = frames = outline.frames
        self._whole = Expectation("accept", "", outline.answer.text, outline.answer.first.tool_calls)
        self._made: dict[tuple[Expect, str], Expectation] = {}
        self.hard_end = outline.dialect.has_sentinel and profile != "no-sentinel"  # a marker ends the stream
        # `finish` is the frame that makes the answer whole, and `terminal` the one that ends the stream.
        self.last_content = max((f.index for f in frames if f.pieces or f.names_call), default=0)
        last_open = max((f.index for f in frames if not self._looks_finished(f)), default=-1)
        self.finish = max(self.last_content, last_open + 1)
        self.terminal = next((f.index for f in frames[self.finish :] if self._looks_over(f)), len(frames))

    def _looks_finished(self, frame: Frame) -> bool:
        return frame.over if self.profile == "no-finish-reason" else frame.finished

    def _looks_over(self, frame: Frame) -> bool:
        return frame.finished if self.profile == "no-sentinel" else frame.over

    def _label(self, expect: Expect, reason: str, details: Mapping[str, Any]) -> Expectation:
        if (expect, reason) not in self._made:
            self._made[expect, reason] = replace(self._whole, expect=expect, reason=reason)
        return replace(self._made[expect, reason], **details) if details else self._made[expect, reason]

    def accept(self, reason: str, **details: Any) -> Expectation:
        return self._label("accept", reason, details)

    def reject(self, reason: str, **details: Any) -> Expectation:
        return self._label("reject", reason, details)

    def either(self, reason: str, **details: Any) -> Expectation:
        return self._label("either", reason, details)

    def undetectable(self, reason: str) -> Expectation:
        return self._label("undetectable", reason, {})

    def _if_strict(self, otherwise: Expect, reason: str) -> Expectation:
        return self._label("reject" if self._strict else otherwise, reason, {})

    def as_recorded(self, response: Response) -> Expectation:
        """`accept` marks a healthy source, the only kind that is mutated."""
        answer = self._outline.answer
        kinds = {answer.finish_class(choice) for choice in answer.choices.values()}
        if not 200 <= response.status < 300:
            return self.reject("the request failed before the stream", needs="http")
        if answer.error or "error" in kinds:
            return self.reject("the provider reported an error in the stream")
        if answer.unparsable is not None:
            return self._if_strict("undetectable", "the recording holds an event that cannot be read")
        if self.finish >= len(self._frames):
            return self.reject("the recorded stream stops before its finish reason", needs=_hold(response))
        if "length" in kinds:
            return self.reject("the answer hit the token cap", capped=True)
        if kinds - {"stop", "tool_call", None}:
            return self.either("the answer was filtered, paused or refused", needs=_hold(response))
        if self.terminal >= len(self._frames):
            return replace(self.cut(len(self._frames)), needs=_hold(response))
        if answer.inconsistent:
            return self._if_strict("undetectable", "only the stream's redundancy shows that it lost an event")
        if (broken := self.shortened(answer)).expect == "reject":
            return broken
        healthy = self.accept("this is the healthy source, unchanged")
        return replace(with_ending(healthy, response.ending), needs=_hold(response))

    def cut(self, delivered: int, inside: int = 0) -> Expectation:
        """The body ends after whole frames and `inside` bytes of the next one."""
        whole = delivered
        if inside:
            raw = self._frames[delivered].raw
            whole += inside >= self._outline.framing.payload_end(raw)
            if raw[inside - 1 :] == b"\r\n" and self._outline.framing.name == "sse":
                delivered, inside = whole, 0  # the CR alone ends the blank line
        if whole <= self.finish:
            last = [self._frames[count - 1] for count in {whole, delivered} if count]
            if not any(map(self._looks_finished, last)):
                return self.reject("the stream stops before its finish reason")
            reason = "the stream stops after an early finish reason, with content still to come"
            if any(map(self._looks_over, last)):
                return self.undetectable(reason)
            return self._if_strict("undetectable", reason)
        if whole <= self.terminal:
            return self._if_strict("either", "the finish reason is whole, and the sentinel is lost")
        if delivered <= self.terminal:
            return self.either("the terminal event is whole but for its last line break")
        if inside and not self.hard_end:
            return self.either("the answer is whole, and a later event is cut")
        return self.accept("the terminal event has arrived")

    def finishes_early(self, kept: int) -> bool:
        return 0 < kept <= self.finish and self._looks_finished(self._frames[kept - 1])

    def failure(self, kept: int) -> Expectation:
        """The provider reports an error after some frames."""
        if kept > self.finish:
            return self.either("an error follows an answer that is whole")
        if self.finishes_early(kept):
            return self._if_strict("undetectable", "an error follows an early finish reason")
        return self.reject("the provider reports an error before the answer is whole")

    def failure_passed_over(self) -> Expectation:
        """The provider reports an error, and then sends the rest of the answer."""
        return self._if_strict("either", "the provider reports an error, and the stream goes on to its end")

    def hidden_failure(self, capped: bool) -> Expectation:
        """A natural finish ends part of the answer, and only one vendor's own field says why."""
        label = self._if_strict("undetectable", "only a vendor's own field shows that the answer is not whole")
        return replace(label, capped=capped and self._strict)

    def sentinel_alone(self, kept: int, state: Dialect) -> Expectation:
        """The sentinel follows some frames, with no finish reason."""
        if self.finishes_early(kept):
            return self.undetectable("the sentinel follows an early finish reason")
        if not self._outline.dialect.has_finish or (self.profile == "no-finish-reason" and state.first.delivered):
            return self.shortened(state)
        return self.reject("the sentinel comes with no finish reason before it")

    def shortened(self, state: Dialect) -> Expectation:
        """A stream that is valid, and holds only what `state` has read."""
        strands = {self._outline.text_strand: state.text}
        for index, choice in state.choices.items():
            strands |= {Strand(index, "arguments", key): call.arguments for key, call in choice.calls.items()}
        return self.other_answer(strands)

    def other_answer(self, strands: Mapping[Strand, str]) -> Expectation:
        """A stream that is valid, and in which these strands read otherwise."""
        for strand, content in strands.items():
            if strand.kind == "arguments" and content.strip() and not jsontext.parses(content):
                return self.reject("a tool call's arguments are not JSON", needs="tool_args")
            if strand == self._outline.text_strand and self.json_answer and not jsontext.parses(content):
                return self.reject("the request asked for JSON, and the answer is not", needs="json")
        return self.undetectable("the bytes are a valid stream of another answer")

    def reordered(self, start: int, stop: int, frames: list[Frame]) -> Expectation:
        """Deltas `start` to `stop` were replaced by `frames`, which are some of them."""
        before = self._frames[start:stop]
        changed = {}
        for strand in {strand for frame in before for strand in frame.pieces}:
            if _content(frames, strand) != _content(before, strand):
                changed[strand] = _content([*self._frames[:start], *frames, *self._frames[stop:]], strand)
        if self._outline.answer.numbered:
            if changed:
                return self._if_strict("undetectable", "only the sequence numbers show the damage")
            return self.either("the sequence numbers are out of order, and the answer is the same")
        if not changed:
            return self.accept("the answer is the same")
        around = [*self._frames[max(start - 1, 0) : start], *frames, *self._frames[stop : stop + 1]]
        if self._outline.dialect.snapshot_keys and not any(_content(around, strand) for strand in changed):
            return self.undetectable("no delta is left, and the snapshot stands in for them")
        return self.altered(changed)

    def altered(self, strands: Mapping[Strand, str]) -> Expectation:
        """Deltas read otherwise, and nothing that repeats them was changed to match."""
        if self._outline.dialect.snapshot_keys and any(s.kind in ("text", "arguments") for s in strands):
            return self._if_strict("undetectable", "only the snapshot shows the damage")
        return self.other_answer(strands)

    def unreadable(self, frame: Frame) -> Expectation:
        """One event cannot be read, and the others are as they were."""
        if self._outline.dialect.snapshot_keys and frame.index != self.terminal:
            return self.either("an event cannot be read, and the final snapshot can make up for it")
        if frame.names_call or frame.carries("text", "arguments", "refusal"):
            if self.finishes_early(frame.index):
                return self._if_strict("undetectable", "content after an early finish reason cannot be read")
            return self.reject("an event that carries part of the answer cannot be read")
        if frame.role == "finish" and not self._repeats_finish(frame):
            return self.reject("the event with the finish reason cannot be read")
        return self.either("an event that the answer does not need cannot be read")

    def _repeats_finish(self, frame: Frame) -> bool:
        reasons = [jsontext.dumps(choice.finish) for choice in self._outline.answer.choices.values()]
        return any(reason in later.data for later in self._frames[frame.index + 1 :] for reason in reasons)


def with_ending(expectation: Expectation, ending: Ending) -> Expectation:
    """A client that reads to the end meets a broken ending as a real error, however whole the answer."""
    if ending in QUIET_ENDINGS:
        return expectation
    return lenient(expectation, "the connection then breaks")


def lenient(expectation: Expectation, but: str) -> Expectation:
    if expectation.expect != "accept":
        return expectation
    return replace(expectation, expect="either", reason=f"{expectation.reason}, but {but}")


def _hold(response: Response) -> Any:
    return "timeout" if response.ending == "hold" else None


def _content(frames: list[Frame], strand: Strand) -> str:
    return "".join(frame.pieces.get(strand, "") for frame in frames)
