"""The contract as a function of bytes, all at once or as they arrive."""

from collections.abc import Iterable
from hashlib import sha256
from typing import TypedDict, Unpack

from streamcorpus.config.configuration import in_effect
from streamcorpus.contract.conditions import CONDITIONS, NATURAL, Case
from streamcorpus.contract.verdict import Verdict
from streamcorpus.core.errors import describe, unknown
from streamcorpus.core.model import PROFILES, Profile
from streamcorpus.core.tables import listed
from streamcorpus.dialects.answer import joined
from streamcorpus.dialects.reader import Reader, Unknown
from streamcorpus.dialects.registry import Dialects

_BATCH = 1 << 15


class Rules(TypedDict, total=False):
    required_keys: Iterable[str]  # top-level keys that a JSON answer must have
    min_chars: int
    allow_finish: Iterable[str]  # classes, or reasons as spelled; by default `stop` and `tool_call`
    dialect: str | None  # by default, recognised
    profile: Profile | None  # by default, the one declared for the host of `url`
    url: str
    status: int


class Checker:
    """Feed it each chunk of the decoded body, then ask for the verdict. No bytes make it raise."""

    def __init__(self, expect_json: bool = False, *, _dialects: Dialects | None = None, **rules: Unpack[Rules]) -> None:
        for name in rules.keys() - Rules.__optional_keys__:
            raise TypeError(str(unknown("argument", name, Rules.__optional_keys__)))
        if (profile := rules.get("profile")) and profile not in PROFILES:
            raise unknown("profile", profile, PROFILES)
        self._expect_json, self._rules = expect_json, rules
        self._dialects = _dialects or in_effect().dialects
        self._reader = Reader(self._dialects, rules.get("dialect"), rules.get("url", ""))
        self._digest = sha256()
        self._size = 0
        self._given = 0

    @property
    def terminal(self) -> bool:
        """Whether the terminal event has come. That ends the answer, well or badly; `finish` says which."""
        return self._reader.answer.terminal

    def feed(self, chunk: bytes) -> str:
        """Read a chunk, and return the text that it added to the first choice."""
        self._read(chunk)
        return self.new_text()

    def new_text(self) -> str:
        """The text that has come since this was last asked, here or through `feed`."""
        choice = self._reader.answer.choices.get(0)
        if choice is None or len(choice.text) <= self._given:
            return ""
        pieces = choice.text[self._given :]
        if "\ud800" <= pieces[-1][-1] <= "\udbff":  # the other half of the pair is in the next delta
            pieces.pop()
        self._given += len(pieces)
        return joined(pieces)

    def _read(self, chunk: bytes) -> None:
        self._digest.update(chunk)
        self._size += len(chunk)
        self._reader.feed(chunk)

    def finish(self, error: BaseException | None = None) -> Verdict:
        """The verdict. Pass the transport's error if the body did not end in an ordinary EOF."""
        self._reader.close(quiet=error is None)
        return self._verdict(error)

    def _verdict(self, error: BaseException | None = None) -> Verdict:
        answer, rules = self._reader.answer, self._rules
        first, text = answer.first, answer.text
        dialect = None if isinstance(answer, Unknown) else answer.name
        profile = rules.get("profile") or self._dialects.profile_for(rules.get("url", ""), answer.model, type(answer))
        case = Case(
            answer,
            text,
            rules.get("status", 200),
            self._reader.framing.inside_event,
            describe(error) if error else None,
            profile,
            frozenset(_strings(rules.get("allow_finish", ()))) or NATURAL,
            self._expect_json,
            _strings(rules.get("required_keys", ())),
            rules.get("min_chars", 0),
        )
        breach = next(filter(None, (condition(case) for condition in CONDITIONS)), None)
        return Verdict(
            dialect=dialect,
            ok=breach is None,
            why=breach.why if breach else None,
            action=breach.action if breach else "accept",
            detail=breach.detail if breach else None,
            sentinel=answer.terminal,
            finish_reason=first.finish,
            finish_class=answer.finish_class(first),
            profile=profile,
            chars=len(text),
            sha256=sha256(text.encode(errors="surrogatepass")).hexdigest(),
            bytes=self._size,
            body_sha256=self._digest.hexdigest(),
            usage=answer.usage if isinstance(answer.usage, dict) else {},
            text=text,
            thinking=joined(first.thinking),
            tool_calls=first.tool_calls,
            choices=tuple(
                text if choice is first else joined(choice.text) for _, choice in sorted(answer.choices.items())
            ),
        )


def check(chunks: Iterable[bytes] | bytes, expect_json: bool = False, **rules: Unpack[Rules]) -> Verdict:
    """The verdict on a whole body. An exception from `chunks` counts as a broken connection."""
    checker = Checker(expect_json, **rules)
    source = iter([chunks] if isinstance(chunks, bytes | bytearray) else chunks)
    error = None
    while True:
        # Nobody is waiting for the text, so small chunks are read in batches.
        batch, size = [], 0
        try:
            for chunk in source:
                batch.append(chunk)
                if (size := size + len(chunk)) >= _BATCH:
                    break
        except Exception as broken:
            error = broken
        if batch and not isinstance(batch[0], bytes | bytearray | memoryview):
            raise TypeError(f"check() takes the body's raw bytes, not {type(batch[0]).__name__}")
        checker._read(b"".join(batch))
        if size < _BATCH:
            return checker.finish(error)


def _strings(values: Iterable[str]) -> tuple[str, ...]:
    return listed(values) if isinstance(values, str) else tuple(values)
