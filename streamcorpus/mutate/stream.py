"""A cassette that holds a stream: what kind of stream it is, and its one variant that nothing has changed."""

import re
from functools import cached_property

from streamcorpus.config.configuration import Configuration
from streamcorpus.core import jsontext
from streamcorpus.core.model import Ending, Exchange, Profile, Response
from streamcorpus.dialects.outline import Outline
from streamcorpus.framing import in_frames
from streamcorpus.framing.base import BOM
from streamcorpus.mutate.labels import Labels
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import AS_RECORDED, CONTROL, Damage, Variant

_LONG_EVENTS, _LONG_CHARACTERS = 150, 2000


class Stream:
    """The cassette must have been through the redactor, which also names its dialect and profile."""

    def __init__(
        self, exchange: Exchange, configuration: Configuration, exhaustive: bool = False, strict: bool = False
    ) -> None:
        cassette, meta = exchange.cassette, exchange.cassette.meta
        self.name, self.cassette, self.configuration = exchange.name, cassette, configuration
        self.origin = meta.label.source if meta.label else exchange.name
        self.dialect = configuration.dialects.named(meta.dialect or "")
        # A variant that was written out keeps its label, and needs no outline.
        outline = Outline(b"" if meta.label else cassette.body.removeprefix(BOM), self.dialect)
        if outline.frames and not outline.tail:
            last = outline.frames[-1]
            last.set_bytes(outline.framing.terminated(last.raw, outline.newline), last.data)
        self.answer = outline.answer
        self.profile = meta.profile if meta.label else self._profile_in_use()
        asked_for_json = meta.json_answer or self.dialect.asks_for_json(cassette.request)
        json_answer = asked_for_json and jsontext.parses(self.answer.text)
        self.expect_json = meta.label.expect_json if meta.label else json_answer
        self.source = Source(
            outline, Labels(outline, self.profile, self.expect_json, strict), self._headers(), exhaustive
        )

    def _headers(self) -> dict[str, str]:
        usual = self.dialect.framing.content_type
        headers = {"content-type": usual} | self.cassette.response.headers
        if not re.match(r"(text|application)/(?!plain|octet|html)", headers["content-type"]):
            headers["content-type"] = usual  # the other tool masked or lost it
        return headers

    def _profile_in_use(self) -> Profile | None:
        """The declared profile, if this stream does lack that signal."""
        profile, answer = self.cassette.meta.profile, self.answer
        return None if (answer.terminal if profile == "no-sentinel" else answer.finished) else profile

    @cached_property
    def whole(self) -> Variant:
        """The stream as it is: a control if it is healthy, or a variant that was written out earlier."""
        response, label = self.cassette.response, self.cassette.meta.label
        ending: Ending = "clean" if response.ending == "unknown" else response.ending
        if label:
            site = label.id.removeprefix(f"{label.source}:{label.mutator}:").removesuffix(f":{ending}")
            damage = Damage(site, label.expectation, lambda: response, label.offset)
            return Variant(label.id, self, label.mutator, ending, label.expectation, damage)
        expectation = self.source.expect.as_recorded(response)
        name = CONTROL if expectation.expect == "accept" else AS_RECORDED

        def build() -> Response:
            return Response(response.status, self.source.headers, in_frames(response))

        damage = Damage("whole", expectation, build, sum(map(len, response.chunks)))
        return Variant(f"{self.name}:{name}:whole:{ending}", self, name, ending, expectation, damage)

    @property
    def has_sites(self) -> bool:
        """Only a healthy recording is mutated. A broken one, or a variant that was written out, is just itself."""
        return self.whole.mutator == CONTROL and not self.cassette.meta.label

    @cached_property
    def kind(self) -> str:
        """`text`, `json` or `tool-call`, and after a `+`, whatever else about it a client could trip on."""
        whole, first = self.whole.expectation, self.answer.first
        base = "tool-call" if whole.tool_calls else "json" if self.expect_json else "text"
        traits = {
            "long": len(self.source.frames) > _LONG_EVENTS or len(whole.text) > _LONG_CHARACTERS,
            "non-ascii": not whole.text.isascii(),
            "thinking": bool(first.thinking),
            "parallel": len(whole.tool_calls) > 1,
            "with-text": bool(whole.tool_calls and whole.text),
            "choices": len(self.answer.choices) > 1,
            "text-first": any(frame.carries("text") for frame in self.source.frames[:1]),
            str(self.profile): bool(self.profile),
        }
        return "+".join([base, *(name for name, holds in traits.items() if holds)])
