"""What tells one request of a conversation from another, when timestamps, ids and tools' results may all change."""

import re
from collections import Counter
from functools import lru_cache

from msgspec import Struct

from streamcorpus.dialects.conversation import Conversation, Result

_EDGE = 1000  # characters from each end of a long prompt
_ALIKE = 0.6
_VARYING = re.compile(r"[\w-]*\d[\w:.-]*")
_REPORTS_ERROR = re.compile(
    r"error|invalid|exception|fail|could not|cannot|can't|unable|not (?:a )?valid|unknown tool|try again|malformed"
)


class Shape(Struct, frozen=True):
    counts: tuple[int, int, int, bool]  # of prompts, results and failed results, and whether it is prefilled
    text: str

    def likeness(self, other: "Shape") -> float:
        """From 0 to 1. Words that hold a digit count only a little."""
        if self.text == other.text:
            return 1.0
        steady = _overlap(_VARYING.sub("0", self.text), _VARYING.sub("0", other.text))
        return 0.9 * steady + 0.09 * _overlap(self.text, other.text)

    def matches(self, other: "Shape") -> bool:
        return self.counts == other.counts and self.likeness(other) >= _ALIKE


def failed(result: Result) -> bool:
    return result.flagged or _reports_error(result.text[:300])


@lru_cache(maxsize=4096)  # each request of a conversation repeats all the results before it
def _reports_error(text: str) -> bool:
    return bool(_REPORTS_ERROR.search(text.lower()))


def shape_of(conversation: Conversation, body: bytes) -> Shape:
    """A request in which its dialect finds no messages is known by its whole body."""
    failures = [result.text[:300] for result in conversation.results if failed(result)]
    text = " ".join([*conversation.prompts[-1:], *failures[-1:]])
    if not conversation.prompts and not conversation.results:
        text = body.decode(errors="replace")
    counts = len(conversation.prompts), len(conversation.results), len(failures), conversation.prefilled
    return Shape(counts, text if len(text) <= 2 * _EDGE else text[:_EDGE] + text[-_EDGE:])


def _overlap(first: str, second: str) -> float:
    ours, theirs = (Counter(re.findall(r"\w+", each)) for each in (first, second))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total()) if ours or theirs else 1.0
