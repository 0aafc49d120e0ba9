"""The one redactor. Recordings, imports, exports, variants and reports all come through it."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from urllib.parse import unquote

from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.errors import naming
from streamcorpus.core.model import Cassette, Exchange, Meta, Request, Response
from streamcorpus.dialects.outline import Outline
from streamcorpus.dialects.reader import read_whole, recognise
from streamcorpus.dialects.request import model_of, without_prompts
from streamcorpus.framing import EventStream
from streamcorpus.framing.base import DAMAGED
from streamcorpus.redaction import tokens
from streamcorpus.redaction.secrets import Masker

PLACEHOLDER = "REDACTED"
KEPT_HEADERS = frozenset(
    "accept anthropic-beta anthropic-version cache-control content-type link location mcp-protocol-version"
    " openai-beta openai-version request-id retry-after retry-after-ms user-agent x-amz-retry-after"
    " x-amzn-errortype x-amzn-requestid x-request-id x-should-retry".split()
)
# These describe one connection, not the exchange, so leaving them out is no redaction.
TRANSPORT_HEADERS = frozenset(
    "accept-encoding connection content-encoding content-length date expect host keep-alive"
    " proxy-authorization proxy-connection te trailer transfer-encoding upgrade".split()
)
_SECRET_NAME = re.compile(
    r"auth(?!ority)|key|token|secret|passw|credential|cookie|session|signature|^sig$|^code$|organi[sz]ation|project"
    r"|account|tenant|workspace",
    re.IGNORECASE,
)
_USERINFO = re.compile(r"(?<=//)([^/?#]*)@")
_PARAMETER = re.compile(r"(?<=[?&])([^=&#?]+)=([^&#>]*)")
_ACCOUNT = re.compile(r"(/(?:accounts|projects|organizations|subscriptions)/|/bot(?=\d+:))([^/?]+)")
_ACCOUNT_HOST = re.compile(r"(?<=//)[^/]+?(?=\.(?:snowflakecomputing\.com|openai\.azure\.com))")


class Redactor:
    """For one exchange. It learns the request's own secrets, and masks them wherever they are echoed."""

    def __init__(self, request: Request, configuration: Configuration) -> None:
        settings = configuration.settings
        self.masker = Masker(settings.redact)
        self._configuration = configuration
        self._kept = (
            KEPT_HEADERS.union(map(str.lower, settings.keep_headers)) if settings.keep_headers else KEPT_HEADERS
        )
        self._learn_headers(request.headers)
        self._request = request
        self.url = self._url(request.url)
        self.body = self.masker.form(self.masker.wire(request.body))
        self._prompt_hidden, self._answer_masked = self.body != request.body, False
        if self._prompt_hidden:  # a request may hand an earlier answer back, tokens and all
            self.body = self._blanked(self.body, tokens.OF_ANY_TEXT)
        self._prompt_hidden |= settings.drop_prompts

    def start(self, meta: Meta) -> tuple[Meta, Request]:
        """The metadata and the request as they may be stored."""
        request = Request(self._request.method, self.url, self._headers(self._request.headers), self.body)
        note, tags = meta.note and self.masker.text(meta.note), tuple(map(self.masker.text, meta.tags))
        meta = replace(meta, model=meta.model or model_of(request), note=note, tags=tags)
        if self._configuration.settings.drop_prompts and not meta.prompts_dropped:
            instructions = jsontext.as_object(request.body).get("instructions")
            if isinstance(instructions, str) and len(instructions) >= 8:
                self.masker.learn(instructions)  # Responses repeats them in its events
            self.masker.found.add("prompts")
            return replace(meta, prompts_dropped=True), replace(request, body=without_prompts(request.body))
        return meta, request

    def head(self, response: Response) -> Response:
        self._learn_headers(response.headers)
        return replace(response, headers=self._headers(response.headers))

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

    def finish(self, cassette: Cassette) -> Cassette:
        """Mask what the model spelled out over several deltas, and complete the metadata."""
        masked = body = cassette.body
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
            model = meta.model or (answer.model if isinstance(answer.model, str) else None)
            profile = meta.profile or self._configuration.dialects.profile_for(url, answer.model, dialect.name)
            meta = replace(meta, dialect=meta.dialect or dialect.name, model=model, profile=profile)
        if cassette.ending == "interrupted":  # a dead recorder may have masked the text, or never stored it
            self._answer_masked |= b"*" * 8 in body or not any(texts)
        masked = self._without_tokens(masked)
        chunks = cassette.chunks if masked == body else _divide(masked, cassette.chunks)
        redacted = tuple(sorted({*cassette.redacted, *self.masker.found}))
        return Cassette(meta, cassette.request, replace(cassette.response, chunks=chunks), redacted)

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

    def _learn(self, value: str) -> None:
        """A dummy key such as `ollama` or `not-needed` is also an ordinary word, and is left alone."""
        if len(value) >= 16 or (len(value) >= 8 and not value.replace("-", "").isalpha()):
            self.masker.learn(value)

    def _learn_headers(self, headers: dict[str, str]) -> None:
        for name, value in headers.items():
            if name in self._kept or not _SECRET_NAME.search(name) or "limit" in name:
                continue
            if "cookie" in name:
                secrets = re.findall(r"(?i)(?:^|[;,] ?)(?!expires|domain|path|max-age)[^=;,]+=([^;,]+)", value)
            else:
                secrets = [value.split(" ")[-1], *re.findall(r"Credential=(\w+)", value)]
            if value.startswith("Basic "):
                with suppress(ValueError):
                    secrets += b64decode(secrets[0]).decode().split(":", 1)
            for secret in secrets:
                self._learn(secret)

    def _headers(self, headers: dict[str, str]) -> dict[str, str]:
        self.masker.found |= {f"header {name}" for name in headers.keys() - self._kept - TRANSPORT_HEADERS}
        return {
            name: self._url(value) if name in ("location", "link") else self.masker.text(value)
            for name, value in headers.items()
            if name in self._kept
        }

    def _url(self, url: str) -> str:
        def hide(secret: str, kind: str, shown: str = PLACEHOLDER) -> str:
            for part in {secret, secret.rpartition(":")[2]} - {PLACEHOLDER}:
                self._learn(unquote(part))
            self.masker.found.add(kind)
            return shown

        def parameter(match: re.Match[str]) -> str:
            return f"{match[1]}={hide(match[2], f'query {match[1]}')}" if _SECRET_NAME.search(match[1]) else match[0]

        url = _USERINFO.sub(lambda match: hide(match[1], "credentials in the URL", ""), url, count=1)
        url = _ACCOUNT.sub(lambda match: match[1] + hide(match[2], "account ids"), url)
        url = _ACCOUNT_HOST.sub(lambda match: hide(match[0], "account ids", PLACEHOLDER.lower()), url)
        return self.masker.text(_PARAMETER.sub(parameter, url))


def is_binary(start: bytes) -> bool:
    return start[:1] in (b"\0", b"\1")


def redact(cassette: Cassette, configuration: Configuration) -> Cassette:
    if cassette.meta.label:  # its source was redacted, and its damage must stay as it is
        return cassette
    redactor = Redactor(cassette.request, configuration)
    meta, request = redactor.start(cassette.meta)
    response = redactor.head(cassette.response)
    chunks = redactor.chunks(response.chunks, is_binary(next(filter(None, response.chunks), b"")))
    return redactor.finish(Cassette(meta, request, replace(response, chunks=chunks), cassette.redacted))


def redacted(exchange: Exchange, configuration: Configuration) -> Exchange:
    with naming(exchange.path):
        return replace(exchange, cassette=redact(exchange.cassette, configuration))


def _divide(data: bytes, like: list[bytes]) -> list[bytes]:
    """Cut `data` where `like` is cut. A respelled escape can change the length; the last chunk takes that up."""
    starts = list(accumulate(map(len, like[:-1]), initial=0))
    return [data[start:end] for start, end in zip(starts, [*starts[1:], len(data)], strict=True)]
