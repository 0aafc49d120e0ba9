"""Mutators, the damage they describe, and variants: lazy recipes that are built only when needed."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.core.model import Cassette, Ending, Expectation, Label, Meta, Response, WireEnding

if TYPE_CHECKING:
    from streamcorpus.mutate.source import Source
    from streamcorpus.mutate.stream import Stream

Build = Callable[[], list[bytes] | Response]
CROSSED: tuple[WireEnding, ...] = ("clean", "close", "fin", "short", "rst")
CONTROL = "control"
AS_RECORDED = "as-recorded"
NEVER_HEALS = "never-heals"  # in a cell's id, before the ending: a repeat gets the variant again


class Damage(Struct):
    """One site of a mutator in one source."""

    site: str  # structural, so that it survives recording the source again
    expectation: Expectation  # with a clean ending
    build: Build  # the chunks, or a whole response
    offset: int = 0  # where in the body to look
    # "crossed": tried with every ending by default. A tuple: the ending is part of the fault.
    endings: Literal["clean", "crossed"] | tuple[Ending, ...] = "clean"

    def response(self, source: "Source") -> Response:
        built = self.build()
        return built if isinstance(built, Response) else Response(200, source.headers, built)


class Mutator(Struct, frozen=True):
    name: str
    damage: Callable[["Source"], Iterable[Damage]]
    expects: str
    fix: str
    patience: float  # seconds that a right client may need beyond the usual deadline
    only_if: Callable[["Source"], bool]

    @property
    def is_a_legal_form(self) -> bool:
        """Its fix is about reading a stream right, not about noticing a broken one."""
        return self.expects.startswith(("`accept`", "`either`"))

    @property
    def summary(self) -> str:
        return " ".join((self.damage.__doc__ or "").split())


def mutator(
    name: str,
    *,
    expects: str = "",
    fix: str = "",
    patience: float = 0,
    only_if: Callable[["Source"], bool] = lambda source: True,
) -> Callable[[Callable[["Source"], Iterable[Damage]]], Mutator]:
    """Make a mutator of a function that yields the damage it can do to a healthy source. Its docstring says what."""

    def describe(damage: Callable[["Source"], Iterable[Damage]]) -> Mutator:
        return Mutator(name, damage, expects, fix, patience, only_if)

    return describe


class Variant(Struct):
    id: str
    stream: "Stream"
    mutator: str
    ending: Ending
    expectation: Expectation
    damage: Damage

    def __repr__(self) -> str:
        return f"<variant {self.id}: {self.expect}>"

    @property
    def expect(self) -> str:
        return self.expectation.expect

    @property
    def text(self) -> str:
        """The text of the whole answer."""
        return self.expectation.text

    @property
    def dialect(self) -> str:
        return self.stream.dialect.name

    @property
    def sdk_refuses(self) -> bool:
        """It is legal, and the dialect's own SDK refuses it all the same."""
        return any(fnmatchcase(f"{self.mutator}:{self.damage.site}", each) for each in self.stream.dialect.sdk_refuses)

    def response(self) -> Response:
        return replace(self.damage.response(self.stream.source), ending=self.ending)

    def cassette(self) -> Cassette:
        stream, original = self.stream, self.stream.cassette
        label = Label(self.id, stream.origin, self.mutator, self.expectation, self.damage.offset, stream.expect_json)
        meta = Meta(
            "mutated",
            dialect=self.dialect,
            profile=stream.profile,
            model=original.meta.model,
            prompts_dropped=original.meta.prompts_dropped,
            label=label,
            route=original.meta.route,
            own_asterisks=original.meta.own_asterisks,
        )
        return Cassette(meta, original.request, self.response(), original.redacted)
