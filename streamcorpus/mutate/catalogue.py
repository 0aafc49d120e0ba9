"""Every mutator that is known here, and which variants a selection takes from a source."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from msgspec import Struct

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError, describe, naming, unknown
from streamcorpus.core.model import UNFINISHED_RECORDINGS, WIRE_ENDINGS, Exchange
from streamcorpus.dialects.registry import Dialects
from streamcorpus.mutate.labels import with_ending
from streamcorpus.mutate.mutators import FAMILIES
from streamcorpus.mutate.stream import Stream
from streamcorpus.mutate.variant import AS_RECORDED, CONTROL, CROSSED, Mutator, Variant


class Selection(Struct, frozen=True):
    mutators: tuple[str, ...] = ()
    endings: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    exhaustive: bool = False
    strict: bool = False
    skipped: tuple[str, ...] = ()
    wide: bool = False  # for `matrix`: every variant that `mutate` writes, not a sample of them

    def __post_init__(self) -> None:
        for name in set(self.endings) - set(WIRE_ENDINGS):
            raise unknown("ending", name, WIRE_ENDINGS)

    def stream(self, exchange: Exchange, configuration: Configuration) -> Stream:
        with naming(exchange.path):
            return Stream(exchange, configuration, self.exhaustive, self.strict)


@cache
def _collected(plugins: tuple[ModuleType, ...]) -> dict[str, Mutator]:
    from importlib.metadata import entry_points

    modules = [import_module(f"streamcorpus.mutate.mutators.{family}") for family in FAMILIES]
    for point in entry_points(group="streamcorpus.mutators"):
        try:
            modules.append(import_module(point.module))
        except Exception as error:
            raise StreamcorpusError(f"mutator {point.name} cannot be loaded: {describe(error)}") from error
    values = (value for module in (*modules, *plugins) for value in vars(module).values())
    return {value.name: value for value in values if isinstance(value, Mutator)}


@cache
def incidents() -> dict[str, dict[str, str]]:
    """For most mutators, the `url` of a public report and `what` happened."""
    import tomllib

    return tomllib.loads(Path(__file__).with_name("incidents.toml").read_text(encoding="utf-8"))


def family(mutator: Mutator) -> str:
    module = mutator.damage.__module__.removeprefix("streamcorpus.mutate.mutators.")
    return FAMILIES.get(module, "Your own")


def mutators(configuration: Configuration) -> dict[str, Mutator]:
    """By name, in the catalogue's order: the built-in ones, those that are installed, and the plugins'."""
    return _collected(configuration.plugins)


def selected(selection: Selection, configuration: Configuration) -> list[str]:
    """The names to ask `variants` for."""
    names = [CONTROL, AS_RECORDED, *mutators(configuration)]
    for name in {*selection.mutators, *selection.skipped} - set(names):
        raise unknown("mutator", name, names)
    return [name for name in names if name in (selection.mutators or names) and name not in selection.skipped]


def names_for(stream: Stream, names: list[str], selection: Selection) -> list[str]:
    """A broken source, or a variant that was written out, has one variant: itself."""
    if stream.has_sites:
        return [name for name in names if name != AS_RECORDED]
    own = stream.whole.mutator
    return [own] if own in names or not (selection.mutators or own in selection.skipped) else []


def mutable(exchanges: Iterable[Exchange], dialects: Dialects) -> tuple[list[Exchange], list[str]]:
    """Of redacted exchanges, those that variants can come from, and a note on each kind that is left out."""
    kept, left_out = [], dict[str, list[str]]()
    for exchange in exchanges:
        cassette, dialect = exchange.cassette, exchange.cassette.meta.dialect
        with naming(exchange.path):
            is_mutable = dialect and dialects.named(dialect).mutable
        if cassette.ending in UNFINISHED_RECORDINGS:
            left_out.setdefault(UNFINISHED_RECORDINGS[cassette.ending], []).append(exchange.name)
        elif not is_mutable:
            reason = f"{dialect} is for `check` only" if dialect else "no dialect recognises it"
            left_out.setdefault(reason, []).append(exchange.name)
        else:
            kept.append(exchange)
    return kept, [f"left out {some_of(names)}: {reason}" for reason, names in left_out.items()]


class Coverage:
    """Where mutators found nothing to damage, so that none is silently absent."""

    def __init__(self) -> None:
        self.no_site: defaultdict[str, list[str]] = defaultdict(list)  # the sources, by mutator
        self._sources: set[str] = set()

    def note(self, stream: Stream, name: str, found: bool) -> None:
        """`found` says that the selection took a variant. If not, there may still be sites that it left."""
        if stream.has_sites and name not in (CONTROL, AS_RECORDED):
            self._sources.add(stream.name)
            if not found and not any(variants(stream, name)):
                self.no_site[name].append(stream.name)

    def notes(self) -> list[str]:
        nowhere = [name for name, where in self.no_site.items() if len(where) == len(self._sources)]
        notes = [f"no site in any source: {', '.join(nowhere)}"] if nowhere else []
        if some := [name for name in self.no_site if name not in nowhere]:
            notes.append(f"no site in some sources: {some_of(some)}; see `mutate --list PATH`")
        return notes


def some_of(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def variants(stream: Stream, name: str, endings: tuple[str, ...] = ()) -> Iterator[Variant]:
    """One mutator's variants of one source. Naming endings crosses every site with them."""
    whole = stream.whole
    if whole.mutator == name and (not endings or whole.ending in endings):
        yield whole
    if not stream.has_sites or name in (CONTROL, AS_RECORDED):
        return
    mutator = mutators(stream.configuration)[name]
    try:
        if not mutator.only_if(stream.source):
            return
        for number, damage in enumerate(mutator.damage(stream.source)):
            if isinstance(damage.endings, tuple):
                possible = damage.endings
            else:
                possible = CROSSED if endings or not number or damage.endings == "crossed" else ("clean",)
            for ending in possible:
                if not endings or ending in endings:
                    expectation = with_ending(damage.expectation, ending)
                    yield Variant(
                        f"{stream.name}:{name}:{damage.site}:{ending}", stream, name, ending, expectation, damage
                    )
    except Exception as error:
        raise StreamcorpusError(f"mutator {name} failed on {stream.name}: {describe(error)}") from error


def find(exchanges: list[Exchange], configuration: Configuration, wanted: str, strict: bool = False) -> Variant:
    """The variant with this id, whichever options first listed it."""
    near: list[str] = []
    for exchange in exchanges:
        label = exchange.cassette.meta.label
        if label and label.id == wanted:
            return Stream(exchange, configuration).whole
        if not label and wanted.startswith(exchange.name + ":"):
            name, ending = wanted[len(exchange.name) + 1 :].partition(":")[0], wanted.rpartition(":")[2]
            selected(Selection(mutators=(name,)), configuration)
            for exhaustive in (False, True):
                for each in variants(
                    Stream(exchange, configuration, exhaustive, strict), name, (ending,) * (ending in WIRE_ENDINGS)
                ):
                    if each.id == wanted:
                        return each
                    if not exhaustive and len(near) < 200:
                        near.append(each.id)
    raise unknown("variant", wanted, near or [f"{each.name}:control:whole:clean" for each in exchanges[:200]])


def select(
    exchanges: list[Exchange], configuration: Configuration, selection: Selection, coverage: Coverage | None = None
) -> Iterator[Variant]:
    if selection.only:
        yield from (
            find(exchanges, configuration, wanted, selection.strict) for wanted in dict.fromkeys(selection.only)
        )
        return
    names = selected(selection, configuration)
    for exchange in exchanges:
        stream = selection.stream(exchange, configuration)
        for name in names_for(stream, names, selection):
            found = False
            for each in variants(stream, name, selection.endings):
                found = True
                yield each
            if coverage:
                coverage.note(stream, name, found)
