"""Of all that a search finds, the streams that variants can come from."""

from collections.abc import Iterable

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
