"""Healthy turns that we write ourselves, for a client of which there is no recording."""

import re
from hashlib import sha256

from streamcorpus.core import jsontext
from streamcorpus.core.model import Cassette, Exchange, Json, Meta, Request, Response
from streamcorpus.corpus.examples import example
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.conversation import Draft, DraftCall

PREFIX = "made-up"
_ANSWER = "That is done. Everything went as planned, and there is nothing left for you to do."
_PIECE = 6
_MOST_PIECES = 120


def words(text: str) -> list[str]:
    return re.findall(r"\s*\S+", text)


def pieces(value: object) -> list[str]:
    text = jsontext.dumps(value).decode()
    size = max(_PIECE, len(text) // _MOST_PIECES)
    return [text[start : start + size] for start in range(0, len(text), size)]


def written(dialect: type[Dialect], name: str, draft: Draft, expects_json: bool = False) -> Exchange | None:
    if not (chunks := dialect.stream_of(draft)):
        return None
    response = Response(200, {"content-type": dialect.framing.content_type}, chunks, "clean")
    meta = Meta("synthetic", dialect=dialect.name, model=draft.model, json_answer=expects_json)
    return Exchange(name, 0, name, Cassette(meta, Request("POST", dialect.path), response))


def call(dialect: type[Dialect], tool: str, schema: Json) -> Exchange | None:
    drafted = DraftCall(
        f"call_{sha256(tool.encode()).hexdigest()[:16]}", tool, pieces(example({"type": "object"} | schema))
    )
    return written(dialect, f"{PREFIX}/{dialect.name}/{tool}", Draft(calls=[drafted]))


def answer(dialect: type[Dialect], schema: Json | None = None) -> Exchange | None:
    """A text, or JSON where the client gave a schema for it."""
    draft = Draft(text=words(_ANSWER) if schema is None else pieces(example(schema)))
    return written(dialect, f"{PREFIX}/{dialect.name}/answer", draft, schema is not None)
