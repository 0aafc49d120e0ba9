"""The one redactor. Recordings, imports, exports, variants and reports all come through it."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.errors import naming
from streamcorpus.core.model import Cassette, Exchange, Meta, Request, Response
from streamcorpus.core.visible import printable
from streamcorpus.dialects.outline import Outline
from streamcorpus.dialects.reader import described, read_whole, recognise
from streamcorpus.framing import EventStream
from streamcorpus.framing.base import DAMAGED
from streamcorpus.redaction import markers, prompts, tokens, urls
from streamcorpus.redaction.headers import Headers
from streamcorpus.redaction.masker import Masker

ANSWER = "the answer"  # in a cassette's `redacted`: a replay gives other text or tool calls than the provider did
_SPREAD = re.compile(rb'\n[ \t]+"|PRIVATE KEY')  # JSON, or a key, over several lines


class Redactor:
    """For one exchange. It learns the request's own secrets, and masks them wherever they are echoed."""

    def __init__(self, request: Request, configuration: Configuration, all_headers: bool = False) -> None:
        settings = configuration.settings
        self._configuration, self._request = configuration, request
        self.masker = Masker(settings.redact)
        self._headers = Headers(self.masker, settings.keep_headers, settings.match_headers)
        self._headers.learn(request.headers)
        urls.redacted(request.url, self.masker)  # for what it gives away, which the body may repeat
        body = request.body
        if not prompts.is_dropped(body):
            body = self.masker.request(tokens.without_context(body))
        self._prompt_hidden, self._answer_masked = body != request.body, False
        if self._prompt_hidden:  # a request may hand an earlier answer back, tokens and all
            body = self._blanked(body, tokens.OF_ANY_TEXT)
        self._prompt_hidden |= settings.drop_prompts
        self.request = Request(
            request.method, self.url(request.url), self._headers.stored(request.headers, all_headers), body
        )

    def url(self, url: str) -> str:
        return urls.redacted(url, self.masker)

    def start(self, meta: Meta) -> tuple[Meta, Request]:
        """The metadata and the request as they may be stored."""
        request, settings = self.request, self._configuration.settings
        note, tags = meta.note and self.masker.text(meta.note, eager=True), tuple(map(self.masker.text, meta.tags))
        route = meta.route and replace(meta.route, target=self.url(meta.route.target))
        meta = replace(
            meta, model=meta.model or self._configuration.dialects.model_of(request), note=note, tags=tags, route=route
        )
        if settings.drop_prompts and not meta.prompts_dropped:
            instructions = jsontext.as_object(request.body).get("instructions")
            if isinstance(instructions, str) and len(instructions) >= 8:
                self.masker.learn(instructions, "private", any_word=True)  # Responses repeats them in its events
            self.masker.found.add("prompts")
            digests = prompts.dropped(request.body, prompts.Ignored((), settings.ignore_text))
            return replace(meta, prompts_dropped=True), replace(request, body=digests)
        return meta, request

    def head(self, response: Response) -> Response:
        self.masker.words_too = response.status >= 400  # an error message holds no answer to damage
        self._headers.learn(response.headers)
        return replace(response, headers=self._headers.stored(response.headers))

    def chunks(self, chunks: list[bytes], binary: bool) -> list[bytes]:
        """Mask chunks that together hold whole lines, or whole binary frames."""
        data = b"".join(chunks)
        masked = b"".join(self._frames(data)) if binary else self.masker.wire(data)
        self._answer_masked |= masked != data
        masked = self._without_tokens(masked)
        return chunks if masked == data else _divide(masked, chunks)

    def _without_tokens(self, data: bytes) -> bytes:
        if is_binary(data) or not (self._answer_masked or self._prompt_hidden):
            return data
        return self._blanked(data, tokens.OF_ANY_TEXT if self._answer_masked else tokens.OF_PROMPT)

    def _blanked(self, data: bytes, members: re.Pattern[bytes]) -> bytes:
        if (blank := tokens.blanked(data, members)) != data:
            self.masker.found.add("tokens")
        return blank

    def finish(self, cassette: Cassette, original: bytes | None = None) -> Cassette:
        """Mask what the model spelled out over several deltas, and complete the metadata.

        `original` is the body before any mask, where that is known.
        """
        masked = body = cassette.body
        if cassette.meta.provenance == "recorded" and not is_binary(body) and _SPREAD.search(body):
            masked = body = self.masker.wire(body)  # a secret's name and its value may have come in two reads
        url, texts = cassette.request.url, []
        meta = replace(cassette.meta, fingerprints=())
        if dialect := recognise(body, self._configuration.dialects, url):
            answer = read_whole(body, self._configuration.dialects, dialect.name)
            texts = ["".join(pieces) for choice in answer.choices.values() for _, _, pieces in choice.strands()]
            for text in texts:
                self.masker.recall(cassette.meta.fingerprints[:64], text)
            if any(self.masker.text(text) != text for text in texts):
                masked = self._respell(Outline(body, dialect))
                self._answer_masked |= masked != body
            meta = described(meta, url, answer, self._configuration.dialects)
        if cassette.ending == "interrupted":  # a dead recorder may have masked the text, or never stored it
            self._answer_masked |= b"*" * 8 in body or not any(texts)
        if original is not None and original != masked and self._says(original, url) != self._says(masked, url):
            self.masker.found.add(ANSWER)
        masked = self._without_tokens(masked)
        chunks = cassette.chunks if masked == cassette.body else _divide(masked, cassette.chunks)
        redacted = tuple(sorted({*cassette.redacted, *self.masker.found}))
        return Cassette(meta, cassette.request, replace(cassette.response, chunks=chunks), redacted)

    def _says(self, body: bytes, url: str) -> object:
        """What a client takes from a body: the text and calls of a stream, or all of any other reply."""
        dialects = self._configuration.dialects
        if (dialect := recognise(body, dialects, url)) is None:
            return body
        choices = read_whole(body, dialects, dialect.name).choices.values()
        said = [("".join(each.text), "".join(each.thinking), each.tool_calls) for each in choices if each.delivered]
        return said or body

    def _respell(self, outline: Outline) -> bytes:
        for strand in list(outline.strands):
            carriers = outline.carriers(strand)
            pieces = [frame.pieces[strand] for frame in carriers]
            masked, ends = self.masker.text("".join(pieces)), accumulate(map(len, pieces), initial=0)
            new = {f.index: masked[a:b] for f, (a, b) in zip(carriers, pairwise(ends), strict=True)}
            for index, data in outline.respell(strand, new).items():
                frame = outline.frames[index]
                frame.set_bytes(outline.rewrite(frame, data), data)
                self.masker.found.add("secrets across deltas")
        return b"".join(frame.raw for frame in outline.frames) + outline.tail

    def _frames(self, data: bytes) -> Iterator[bytes]:
        for raw in EventStream.pieces(data):
            events = EventStream().feed(raw)
            if not events or events[0][0] == DAMAGED:
                yield self.masker.wire(raw)
            elif (masked := self.masker.wire(events[0][1])) != events[0][1]:
                yield EventStream.rewrite(raw, events[0], masked)
            else:
                yield raw


def markers_of(cassette: Cassette) -> re.Pattern[str]:
    """What stands for hidden text in the body of its request."""
    has_masks = any(not kind.startswith("header") for kind in cassette.redacted)
    is_old = has_masks and not (cassette.meta.own_asterisks or cassette.meta.prompts_dropped)
    return markers.OF_FIRST_RELEASE if is_old else markers.OF_BODY


def with_own_asterisks(meta: Meta, request: Request) -> Meta:
    return replace(meta, own_asterisks=b"*" in request.body and not meta.prompts_dropped)


def changed_answer(path: object, cassette: Cassette) -> str:
    kinds = ", ".join(kind for kind in cassette.redacted if kind != ANSWER and not kind.startswith(("header", "query")))
    return printable(f"warning: {path}: a mask changed its answer or a tool call, so a replay will differ ({kinds})")


def is_binary(start: bytes) -> bool:
    return start[:1] in (b"\0", b"\1")


def redact(cassette: Cassette, configuration: Configuration, all_headers: bool = False) -> Cassette:
    if cassette.meta.label:  # its source was redacted, and its damage must stay as it is
        return cassette
    redactor = Redactor(cassette.request, configuration, all_headers)
    meta, request = redactor.start(cassette.meta)
    if not cassette.redacted:  # it has not been through a redactor before
        meta = with_own_asterisks(meta, cassette.request)
    response = redactor.head(cassette.response)
    chunks = redactor.chunks(response.chunks, is_binary(next(filter(None, response.chunks), b"")))
    return redactor.finish(Cassette(meta, request, replace(response, chunks=chunks), cassette.redacted), cassette.body)


def redacted(exchange: Exchange, configuration: Configuration) -> Exchange:
    with naming(exchange.path):
        return replace(exchange, cassette=redact(exchange.cassette, configuration))


def _divide(data: bytes, like: list[bytes]) -> list[bytes]:
    """Cut `data` where `like` is cut. A respelled escape can change the length; the last chunk takes that up."""
    starts = list(accumulate(map(len, like[:-1]), initial=0))
    return [data[start:end] for start, end in zip(starts, [*starts[1:], len(data)], strict=True)]
