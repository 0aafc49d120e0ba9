"""Three readers for every dialect: the contract, and the two mistakes that most clients make."""

from collections.abc import Iterable

from streamcorpus.config.configuration import in_effect
from streamcorpus.contract.checker import check
from streamcorpus.contract.verdict import Verdict
from streamcorpus.core.model import Profile
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.reader import read_whole


def contract(chunks: Iterable[bytes], dialect: str, expect_json: bool, profile: Profile | None) -> Verdict:
    return check(chunks, expect_json, dialect=dialect, profile=profile)


def trusts_eof(chunks: Iterable[bytes], dialect: str) -> str:
    """Like most SDK loops: it raises on an error, and takes any quiet EOF for the end of the answer."""
    return _read(chunks, dialect).text


def sentinel_only(chunks: Iterable[bytes], dialect: str) -> str:
    """Also demands the terminal event, and never looks at the finish reason."""
    answer = _read(chunks, dialect)
    if not answer.terminal:
        raise EOFError("no terminal event")
    return answer.text


def _read(chunks: Iterable[bytes], dialect: str) -> Dialect:
    answer = read_whole(b"".join(chunks), in_effect().dialects, dialect)
    if answer.error or answer.unparsable:
        raise ValueError("the stream holds an error, or an event that cannot be read")
    return answer
