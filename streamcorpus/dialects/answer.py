"""The parts of an answer, as a dialect collects them."""

from collections.abc import Hashable, Iterator

from streamcorpus.core import jsontext, limits
from streamcorpus.core.model import Json, ToolCall


def joined(pieces: list[str]) -> str:
    """Join deltas, and with them the halves of a surrogate pair that two deltas shared."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


class Call:
    """A call that the client must run."""

    __slots__ = ("fragments", "free_text", "id", "name", "unfinished", "whole")

    def __init__(self, name: str = "", id: str = "", whole: Json | None = None) -> None:
        self.name, self.id = name, id
        self.fragments: list[str] = []
        self.whole = whole  # arguments that came as one object instead of fragments
        self.free_text: list[str] | None = None  # the input of a custom tool, which is not JSON
        self.unfinished = False  # the provider said that there is more of it

    @property
    def arguments(self) -> str:
        if self.free_text is not None:
            return joined(self.free_text)
        return joined(self.fragments) or ("" if self.whole is None else jsontext.dumps(self.whole).decode())


class Choice:
    __slots__ = ("calls", "finish", "other", "refusal", "text", "thinking")

    def __init__(self) -> None:
        self.text: list[str] = []
        self.thinking: list[str] = []
        self.refusal: list[str] = []
        self.other: list[str] = []  # audio, signatures, and the input of tools that the provider runs
        self.calls: dict[Hashable, Call] = {}
        self.finish: str | None = None

    def add(self, kind: str, piece: object) -> None:
        if piece:
            getattr(self, kind).append(string(piece))

    def strands(self) -> Iterator[tuple[str, Hashable, list[str]]]:
        """Each list of pieces that join into one string: its kind, its call's key, and the list."""
        for kind in ("text", "thinking", "refusal", "other"):
            yield kind, None, getattr(self, kind)
        for key, call in self.calls.items():
            yield "arguments", key, call.fragments
            if call.free_text:
                yield "other", key, call.free_text

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(ToolCall(call.name, call.arguments) for call in self.calls.values())

    @property
    def delivered(self) -> bool:
        return bool(self.text or self.thinking or self.refusal or self.other or self.calls)


class PastLimit(ValueError):
    """The stream is past a limit, which the message names."""


class Choices(dict[int, Choice]):
    """By index. A choice exists once it has been asked for."""

    def __missing__(self, index: int) -> Choice:
        if len(self) >= limits.CHOICES:
            raise PastLimit(f"the stream has more than the limit of {limits.CHOICES:,} choices")
        return self.setdefault(index, Choice())


def string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("not a string")
    return value
