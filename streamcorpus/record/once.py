"""Record once, replay afterwards. A first run that went wrong is set aside, and recorded again next time."""

import os
import re
from collections.abc import Callable
from hashlib import sha256
from itertools import count
from pathlib import Path

from streamcorpus import system
from streamcorpus.cassette import file
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.core.errors import StreamcorpusError, naming
from streamcorpus.core.model import Cassette
from streamcorpus.dialects.registry import Dialects
from streamcorpus.interop.files import is_stream
from streamcorpus.record.proxy import Proxy
from streamcorpus.record.tape import Deck

_UNDER_WAY = ".first-run"  # there from the start of a first run until it has gone well
_RECORDINGS = ("*.jsonl.zst", "*.jsonl", "*.part")
_OF_THE_MOMENT = (401, 402, 403, 408, 429)  # these and 5xx tell of the key or the load, not of the request
_LONGEST_NAME = 120


def _recordings(folder: Path) -> list[Path]:
    return [path for pattern in _RECORDINGS for path in folder.glob(pattern)]


def must_record(folder: Path) -> bool:
    """True unless the folder holds a run that went well. In CI that is an error, so that CI never calls a provider."""
    unfinished = (folder / _UNDER_WAY).exists() or any(folder.glob("*.part"))
    if _recordings(folder) and not unfinished:
        return False
    if os.environ.get("CI", "").lower() not in ("", "0", "false"):
        lack = "holds a first run that never finished" if unfinished else "has no cassettes"
        raise StreamcorpusError(f"{folder}: {lack}, and CI is set; record them locally and commit them")
    return True


class FirstRun:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder, self._say = folder, say
        with naming(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self._mark = open(folder / _UNDER_WAY, "ab")  # noqa: SIM115
            if not system.try_lock(self._mark.fileno()):
                self._mark.close()
                raise StreamcorpusError("another process is recording its first run; try again when that has ended")
            self._set_aside("it was cut short")

    def finish(self, deck: Deck, proxy: Proxy, failure: str | None, errors_expected: bool = False) -> None:
        """`failure` is how the program failed, if it did. A test that passed may have asked for its HTTP errors."""
        if deck.failures or proxy.unreachable:
            failure = failure or "an exchange could not be recorded"
        with self._mark, naming(self._folder):
            cassettes = map(file.load, sorted(deck.sealed))
            latest = {(each.request.url, each.request.body): each for each in cassettes}  # a retry makes up for a fault
            faults = (_fault(each, deck.configuration.dialects, errors_expected) for each in latest.values())
            if failure := failure or next(filter(None, faults), None):
                self._set_aside(failure)
            (self._folder / _UNDER_WAY).unlink()

    def _set_aside(self, cause: str) -> None:
        if recordings := _recordings(self._folder):
            place = next(path for n in count(1) if not (path := self._folder / f".failed-{n}").exists())
            place.mkdir()
            (place / ".gitignore").write_text("*\n", encoding="utf-8")
            for path in recordings:
                path.rename(place / path.name)
            self._say(f"the first run will not be replayed, as {cause}; its cassettes are in {place}")


def _fault(cassette: Cassette, dialects: Dialects, errors_expected: bool) -> str | None:
    if cassette.status >= 400:
        is_fault = cassette.status in _OF_THE_MOMENT or cassette.status >= 500
        return f"a request got status {cassette.status}" if is_fault and not errors_expected else None
    if cassette.ending == "client_left":  # the program chose to stop reading, and will again
        return None
    if cassette.meta.dialect and is_stream(cassette, dialects):
        verdict = check_cassette(cassette, dialects)
        is_cut = verdict.why == "provider_error" or (verdict.why == "no_sentinel" and not verdict.finish_reason)
        return f"a stream was not whole ({verdict.why})" if is_cut else None
    return None if cassette.ending in ("clean", "close", "unknown") else f"a response was cut short ({cassette.ending})"


def folder_of_test(parent: Path, test: str) -> Path:
    """A digest ends any name that another test could share: by spelling, length, or a disk that ignores case."""
    name = re.sub(r"[^\w.\[\]-]+", "_", test)
    parameters = test.partition("[")[2]
    if name == test and name.isascii() and len(name) <= _LONGEST_NAME and parameters == parameters.lower():
        return parent / name
    start = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
    own = parent / f"{start}-{sha256(test.encode(errors='surrogatepass')).hexdigest()[:10]}"
    # 0.1.0 used the plain name, and its cassettes have no route.
    older = [] if own.exists() or len(name.encode()) > 255 else sorted((parent / name).glob(f"*{file.SUFFIX}"))
    return parent / name if older and not file.load(older[0]).meta.route else own
