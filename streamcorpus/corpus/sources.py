"""Of all that a search finds, the streams that variants can come from."""

from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from streamcorpus.config.configuration import DEFAULT, shipped
from streamcorpus.core.model import Exchange
from streamcorpus.interop.files import Search, is_stream
from streamcorpus.mutate import catalogue
from streamcorpus.redaction.redactor import redacted


def sources(search: Search, in_dialects: Iterable[str] = ()) -> tuple[list[Exchange], list[str]]:
    """Redacted, in these dialects or in any, with notes on those that are left out."""
    configuration = search.configuration
    dialects = configuration.dialects
    wanted = {dialects.named(name).name for name in in_dialects}
    streams = [redacted(each, configuration) for each in search.all() if is_stream(each.cassette, dialects)]
    exchanges, notes = catalogue.mutable(streams, dialects)
    return [each for each in exchanges if not wanted or each.cassette.meta.dialect in wanted], notes


@cache
def shipped_streams(dialect: str) -> list[Exchange]:
    """Those of one dialect, the plain text answer first."""
    folder = shipped() / dialect
    found = Search([str(folder)], DEFAULT).all() if folder.is_dir() else []
    named = [replace(each, name=f"{dialect}/{each.name}") for each in found]
    return sorted(named, key=lambda exchange: not exchange.name.endswith("/text"))
