"""Which variants a stream of a suite gets. Each costs a run of a test, so by default there is one of each fault."""

from collections.abc import Collection

from streamcorpus.core.model import ToolCall
from streamcorpus.dialects.reader import read_whole
from streamcorpus.judge import grades
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.stream import Stream
from streamcorpus.mutate.variant import Variant

USUAL = ("cut-at-event", "error-event")


def arrived(variant: Variant) -> tuple[str, tuple[ToolCall, ...]]:
    """The text and the tool calls that its bytes still hold."""
    stream = variant.stream
    answer = read_whole(variant.response().body, stream.configuration.dialects, stream.dialect.name)
    return answer.text, tuple(answer.first.tool_calls)


def is_harmless(variant: Variant, unsafe: Collection[str]) -> bool:
    """It leaves each call of these tools whole, or leaves it out."""
    whole = variant.stream.whole.expectation.tool_calls
    return not unsafe or all(call in whole for call in arrived(variant)[1] if call.name in unsafe)


def chosen(stream: Stream, mutator: str, claims: frozenset[str], unsafe: Collection[str], wide: bool) -> list[Variant]:
    """Those that a right client must reject. A cassette of vcrpy can only end cleanly."""
    faults = [
        each
        for each in catalogue.variants(stream, mutator, ("clean",))
        if each.expect == "reject" and not grades.excuse(each.expectation, None, claims) and is_harmless(each, unsafe)
    ]
    if wide or not faults:
        return faults
    frames = stream.source.frames
    content = [each for each in frames if each.role == "delta" and (each.carries("text") or each.carries("arguments"))]
    content = content or frames
    middle, end = content[max(len(content) // 2 - 1, 0)].end, content[-1].end

    def distance(variant: Variant) -> tuple[bool, bool, int]:
        """Some clients notice an empty body and nothing else. The middle keeps some of the answer, and loses some."""
        offset = variant.damage.offset
        return offset == 0, offset >= end, abs(offset - middle)

    return [min(faults, key=distance)]
