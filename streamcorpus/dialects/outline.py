"""A stream as a list of frames, each with its place, its role and the content that it carries."""

import re
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from itertools import count
from typing import Literal, NamedTuple

from msgspec import Struct

from streamcorpus.core import jsontext, limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Json
from streamcorpus.dialects.answer import joined
from streamcorpus.dialects.base import Dialect
from streamcorpus.framing.base import Event

Role = Literal["start", "opener", "delta", "closer", "ping", "usage", "finish", "terminal", "trailer", "other"]
_PING = re.compile(rb'\{\s*"type"\s*:\s*"(ping|keepalive)"')


class Strand(NamedTuple):
    """Names the pieces that join into one string, such as a choice's text or one call's arguments."""

    choice: int
    kind: str
    call: Hashable


class Frame(Struct, gc=False):
    index: int
    start: int
    name: str  # of its event
    role: Role
    pieces: dict[Strand, str]
    names_call: bool  # it is the first to give a tool call's name
    finished: bool  # after it, every choice so far has a finish reason
    over: bool  # after it, the stream looks over
    # The payload is read from `raw` where it can be, so that a long stream is not kept twice.
    raw: bytes = b""
    data_start: int = 0  # in `raw`, or -1 if the payload is spread over lines or wrapped
    _data_size: int = 0
    _data_apart: bytes = b""

    def set_bytes(self, raw: bytes, data: bytes) -> None:
        self.raw, self.data_start, self._data_size = raw, raw.rfind(data), len(data)
        self._data_apart = data if self.data_start < 0 else b""

    @property
    def data(self) -> bytes:
        return self._data_apart or self.raw[self.data_start : self.data_start + self._data_size]

    @property
    def event(self) -> Event:
        return self.name, self.data

    @property
    def end(self) -> int:
        return self.start + len(self.raw)

    @property
    def is_plain_delta(self) -> bool:
        return self.role == "delta" and not self.names_call

    def carries(self, *kinds: str) -> bool:
        return any(strand.kind in kinds for strand in self.pieces)


class Outline:
    def __init__(self, body: bytes, dialect: type[Dialect]) -> None:
        self.dialect = dialect
        self.framing = dialect.framing
        self.answer = dialect()
        self.frames: list[Frame] = []
        self.tail = b""  # bytes after the last event
        self._state: tuple[int, Dialect] = 0, dialect()
        first_break = re.search(rb"\r\n|\n|\r", body)
        self.newline = first_break[0] if first_break else b"\n"
        self._counts: dict[Strand, int] = {}
        self._shared: dict[tuple[int, str, Hashable], Strand] = {}  # so that frames do not each keep a copy
        start = 0
        for raw, events in self.framing.split(body):
            if len(self.frames) == limits.PIECES:
                raise StreamcorpusError(f"the stream has more than the limit of {limits.PIECES:,} events")
            if events:
                self.frames.append(self._read(raw, events, start))
                start += len(raw)
            else:
                self.tail = raw

    def _read(self, raw: bytes, events: list[Event], start: int) -> Frame:
        answer = self.answer
        was_over, blocks, usage = answer.terminal, len(answer.open), answer.usage
        named, finishes = self._progress()
        answer.read(events)
        pieces = {}
        for index, choice in answer.choices.items():
            for kind, call, parts in choice.strands():
                if parts:
                    key = index, kind, call
                    strand = self._shared.get(key) or self._shared.setdefault(key, Strand(*key))
                    if len(parts) > (seen := self._counts.get(strand, 0)):
                        pieces[strand], self._counts[strand] = "".join(parts[seen:]), len(parts)
        now_named, now_finishes = self._progress()
        role: Role
        if was_over and not pieces:
            role = "trailer"
        elif now_finishes > finishes:
            role = "finish"
        elif answer.terminal and not was_over:
            role = "terminal"
        elif pieces:
            role = "delta"
        elif now_named > named or len(answer.open) > blocks:
            role = "opener"
        elif len(answer.open) < blocks:
            role = "closer"
        elif _PING.match(events[-1][1]):
            role = "ping"
        elif not self.frames:
            role = "start"
        else:
            role = "usage" if answer.usage is not usage else "other"
        name, data = events[-1]
        place = len(self.frames), start, sys.intern(name)
        frame = Frame(*place, role, pieces, now_named > named, answer.finished, answer.terminal)
        frame.set_bytes(raw, data)
        return frame

    def _progress(self) -> tuple[int, int]:
        named = finishes = 0
        for choice in self.answer.choices.values():
            finishes += bool(choice.finish)
            for call in choice.calls.values():
                named += bool(call.name)
        return named, finishes

    def carriers(self, strand: Strand) -> list[Frame]:
        return [frame for frame in self.frames if strand in frame.pieces]

    @property
    def strands(self) -> Iterable[Strand]:
        return self._counts

    @property
    def text_strand(self) -> Strand:
        return Strand(min(self.answer.choices, default=0), "text", None)

    def rewrite(self, frame: Frame, data: bytes) -> bytes:
        """A frame's bytes with another payload."""
        return frame.raw if data == frame.data else self.framing.rewrite(frame.raw, frame.event, data, self.newline)

    @cached_property
    def raws(self) -> list[bytes]:
        return [frame.raw for frame in self.frames]

    def state(self, kept: int) -> Dialect:
        """What the dialect has read after some frames. It is good until the next call."""
        read, state = self._state if self._state[0] <= kept else (0, self.dialect())
        state.read(frame.event for frame in self.frames[read:kept])
        self._state = kept, state
        return state

    def edited(self, frame: Frame, change: Callable[[Json], object]) -> bytes:
        """A frame whose JSON has been changed in place."""
        payload = jsontext.as_object(frame.data)
        change(payload)
        return frame.raw if payload == jsontext.as_object(frame.data) else self.rewrite(frame, jsontext.dumps(payload))

    def with_payloads(self, payloads: Mapping[int, bytes]) -> list[bytes]:
        raws = list(self.raws)
        for index, data in payloads.items():
            raws[index] = self.rewrite(self.frames[index], data)
        return self.assemble(raws)

    def assemble(self, raws: list[bytes], renumber_from: int | None = None, tail: bool = True) -> list[bytes]:
        """Frames as the chunks of a stream, separated and numbered as the dialect wants."""
        if renumber_from is not None and self.answer.numbered:
            sequence = re.compile(rf'("{self.dialect.sequence_key}"\s*:\s*)(\d+)'.encode())
            before = (found for raw in reversed(raws[:renumber_from]) if (found := sequence.search(raw)))
            numbers = count(next((int(found[2]) + 1 for found in before), 0))
            raws[renumber_from:] = [
                sequence.sub(lambda match: b"%s%d" % (match[1], next(numbers)), raw, count=1)
                for raw in raws[renumber_from:]
            ]
        return self.framing.join(raws) + ([self.tail] if tail and self.tail else [])

    def respell(self, strand: Strand, pieces: Mapping[int, str]) -> dict[int, bytes]:
        """New payloads, by frame, for new pieces of one strand. Snapshots of the strand follow suit."""
        carriers, edited = self.carriers(strand), {}
        keys = (*self.dialect.content_keys, *self.dialect.snapshot_keys)
        old: list[str] = []
        new: list[str] = []
        for frame in self.frames[carriers[0].index :] if self.dialect.snapshot_keys else carriers:
            if strand in frame.pieces:
                old.append(frame.pieces[strand])
                new.append(pieces.get(frame.index, old[-1]))
                if new[-1] != old[-1]:
                    edited[frame.index] = _swap(frame.data, keys, old[-1], new[-1])
            elif edited and not frame.pieces:
                edited[frame.index] = _swap_snapshots(frame.data, self.dialect.snapshot_keys, old, new)
        return edited


def _swap(data: bytes, keys: Iterable[str], old: str, new: str) -> bytes:
    """A frame may hold a piece in several parts. Those can follow only an edit that keeps its length."""
    at = 0

    def edit(value: str) -> str:
        nonlocal at
        if value == old:
            return new
        if len(new) != len(old) or not old.startswith(value, at) or jsontext.dumps(old) in data:
            return value
        at += len(value)
        return new[at - len(value) : at]

    return jsontext.edit_strings(data, tuple(keys), edit)


def _swap_snapshots(data: bytes, keys: tuple[str, ...], old: list[str], new: list[str]) -> bytes:
    """A snapshot repeats one run of whole pieces: a part's, when the answer has several."""

    def edit(value: str) -> str:
        whole, starts, at = "".join(old), {}, 0
        for position, piece in enumerate([*old, ""]):
            starts[at], at = position, at + len(piece)
        for start, position in starts.items():
            if value and start + len(value) in starts and whole.startswith(value, start):
                return joined(new[position : starts[start + len(value)]])
        return value

    return jsontext.edit_strings(data, keys, edit)
