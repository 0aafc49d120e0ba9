"""A checker for the guard, which needs no text on the way, only the moment at which the answer ends.

Reading events in batches costs a fraction of reading each as it comes. So bytes that cannot end the
answer are handed on unread, and read later.
"""

import re
from collections.abc import Iterable
from typing import Unpack

from streamcorpus import framing
from streamcorpus.contract.checker import Checker, Rules
from streamcorpus.contract.verdict import Verdict
from streamcorpus.dialects.base import Dialect
from streamcorpus.framing import EventStream, Framing, Sse
from streamcorpus.framing.base import DONE

# By dialect: every event that ends a stream holds one of these. Other dialects are read at once.
# An error in a chat stream can wait, as its SDKs raise on one by themselves.
MARKS = {
    "openai-chat": (DONE,),
    "openai-completions": (DONE,),
    "openai-responses": (DONE, b"error", b'"response"'),
    "anthropic": (DONE, b"error", b"message_stop"),
}
_DONE_LINE = re.compile(rb"[\r\n]data: ?\[DONE\]")
_TAIL = len(b"\ndata: [DONE]")  # no mark is longer
_BLANK_LINE = (b"\n\n", b"\r\r", b"\n\r\n")
_PART = 1 << 12
_BATCH = 1 << 15
_LINE_FEED = 10


class LazyChecker(Checker):
    def __init__(self, expect_json: bool, **rules: Unpack[Rules]) -> None:
        super().__init__(expect_json, **rules)
        self._framing: type[Framing] | None = None
        self._marks: tuple[bytes, ...] = ()  # none while an event that may end the answer is arriving
        self._tail = b""  # for a mark that two chunks share; may be empty at the start of a line
        self._unread: list[bytes] = []
        self._room = _BATCH

    @property
    def answer(self) -> Dialect:
        return self._reader.answer

    def put_off(self, data: bytes) -> bool:
        """Keep these bytes to read later, if they cannot end the answer."""
        if not (self._marks and data):
            return False
        recent = self._tail + data if self._tail else data
        for mark in self._marks:
            if recent.find(mark) >= 0:  # `in` takes half as long again
                return False
        self._tail = b"" if data[-1] == _LINE_FEED else (b"\n" + recent)[-_TAIL:]
        self._unread.append(data)
        self._room -= len(data)
        if self._room < 0:
            self._catch_up()
        return True

    def read_until_end(self, chunk: bytes) -> int | None:
        """If the answer ends in this chunk, how many of its bytes come before the event that ends it."""
        self._framing = self._framing or framing.sniff(chunk)
        for start in range(0, len(chunk), _PART):
            if self.put_off(part := chunk[start : start + _PART]):
                continue
            self._catch_up()
            at = start
            for piece in self._pieces(part):
                if self._ends_with(piece):
                    return at
                at += len(piece)
        return None

    def finish(self, error: BaseException | None = None) -> Verdict:
        self._catch_up()
        self._marks = ()
        return super().finish(error)

    def _catch_up(self) -> None:
        if self._unread:
            self._read(b"".join(self._unread))
            self._unread, self._room = [], _BATCH

    def _pieces(self, part: bytes) -> Iterable[bytes]:
        """Binary frames can be told apart only from the start of the body."""
        return (part,) if self._framing is EventStream else (self._framing or Sse).pieces(part)

    def _ends_with(self, piece: bytes) -> bool:
        self._read(piece)
        answer, recent = self.answer, (self._tail or b"\n") + piece
        self._tail = recent[-_TAIL:]
        if recent.endswith(_BLANK_LINE):
            self._marks = MARKS.get(answer.name, ())
        elif any(mark in recent for mark in self._marks):
            self._marks = ()
        if DONE in recent and _DONE_LINE.search(recent):  # SDKs stop here, whatever the dialect
            return True
        # With no sentinel, more may follow a finish reason. Only a reason that is not allowed settles it.
        return answer.terminal and (answer.has_sentinel or self._verdict().action == "surface")
