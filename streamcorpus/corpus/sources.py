"""Of all that a search finds, the streams that variants can come from."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.config.configuration import DEFAULT, shipped
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange
from streamcorpus.interop.files import Search, is_stream
from streamcorpus.mutate import catalogue
from streamcorpus.redaction.redactor import redacted


class Corpus(Struct):
    """All of it has been through the redactor."""

    streams: list[Exchange]  # that variants can come from
    asides: list[Exchange]  # the exchanges that are not streams
    notes: list[str]  # on the streams that are left out
    shipped: bool
    named: frozenset[str]  # the dialects that the user asked for

    def runs(self) -> list[list[Exchange]]:
        """The streams of each folder of numbered cassettes, and of each file of several exchanges."""
        grouped: defaultdict[str, list[Exchange]] = defaultdict(list)
        for each in self.streams:
            is_numbered = re.fullmatch(r"\d{4,}\..*", os.path.basename(each.path))
            if not each.cassette.meta.label:
                grouped[os.path.dirname(each.path) if is_numbered else each.path].append(each)
        return [run for run in grouped.values() if run[1:]]


def gather(search: Search, in_dialects: Iterable[str] = ()) -> Corpus:
    configuration = search.configuration
    dialects = configuration.dialects
    wanted = frozenset(dialects.named(name).name for name in in_dialects)
    is_shipped = search.paths == [str(shipped())]
    found: dict[bool, list[Exchange]] = {True: [], False: []}
    for each in search.all():
        found[is_stream(each.cassette, dialects)].append(redacted(each, configuration))
    streams, notes = catalogue.mutable(found[True], dialects)
    streams = [each for each in streams if not wanted or each.cassette.meta.dialect in wanted]
    if not streams:
        kind = " or ".join(sorted(wanted)) or "a known dialect"
        raise StreamcorpusError("; ".join([f"{', '.join(search.paths)}: holds no stream in {kind}", *notes]))
    asides = [each for each in found[False] if each.cassette.request.url]
    return Corpus(streams, asides, [] if is_shipped else notes, is_shipped, wanted)


@cache
def shipped_streams(dialect: str) -> list[Exchange]:
    """Those of one dialect, the plain text answer first."""
    folder = shipped() / dialect
    found = Search([str(folder)], DEFAULT).all() if folder.is_dir() else []
    named = [replace(each, name=f"{dialect}/{each.name}") for each in found]
    return sorted(named, key=lambda exchange: not exchange.name.endswith("/text"))
