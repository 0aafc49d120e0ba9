"""Known results, so that CI goes red only when something gets worse.

A baseline knows the failing grades at each class of site, for each kind of source and each ending.
It holds no count, time or offset, so recording a cassette again leaves it as it is.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from streamcorpus.judge.cell import GRADES

ANY = "*"  # the kind and site of a format 1 baseline, which knew neither


class FaultClass(NamedTuple):
    validator: str
    dialect: str
    mutator: str


class Place(NamedTuple):
    kind: str
    site: str
    ending: str

    @property
    def base_kind(self) -> str:
        """`text` of `text+long`. What follows the `+` can change when a cassette is recorded again."""
        return self.kind.partition("+")[0]


Grades = dict[Place, frozenset[str]]  # the failing ones, at each place that was scored
Baseline = dict[FaultClass, Grades]


class Change(Struct, frozen=True):
    fault_class: FaultClass
    brief: str
    places: dict[Place, frozenset[str]] = {}  # with the failing grades that are new there


class Diff(Struct):
    regressed: list[Change] = []
    new: list[Change] = []  # findings in a class that the baseline does not have
    lost: list[Change] = []
    fixed: list[Change] = []
    added: list[Change] = []  # new classes that pass

    @property
    def worse(self) -> bool:
        return bool(self.regressed or self.new or self.lost)

    def sections(self) -> dict[str, list[Change]]:
        titles = ("regressed", "new findings", "lost coverage", "fixed", "new coverage")
        return dict(zip(titles, (self.regressed, self.new, self.lost, self.fixed, self.added), strict=True))


def spelled(grades: Iterable[str]) -> str:
    return "+".join(grade for grade in GRADES if grade in grades) or "pass"


def condensed(grades: Grades) -> Grades:
    """Kinds that differ only after the `+` are written as one, wherever their grades agree."""
    groups: defaultdict[Place, Grades] = defaultdict(dict)
    for place, failing in grades.items():
        groups[place._replace(kind=place.base_kind)][place] = failing
    merged: Grades = {}
    for base, group in groups.items():
        merged |= group if len(set(group.values())) > 1 else {base: next(iter(group.values()))}
    return merged


def _known(was: Grades, place: Place) -> frozenset[str] | None:
    """The grades that a place had. One that sampling has only now reached counts as the rest of its site."""
    for key in (place, place._replace(kind=place.base_kind), Place(ANY, ANY, place.ending)):
        if key in was:
            return was[key]
    site = (ANY, ANY), (place.base_kind, place.site)
    others = [failing for other, failing in was.items() if (other.base_kind, other.site) in site]
    return frozenset().union(*others) if others else None


def compare(old: Baseline, new: Baseline, unscored: dict[FaultClass, set[Place]]) -> Diff:
    """`unscored` are the places where the run had cells, and could score none."""
    diff, reach = Diff(), _reach(new)
    for name in sorted(old.keys() | new.keys()):
        was, now = old.get(name, {}), new.get(name, {})
        before = {place: _known(was, place) for place in now}
        worse = {place: fresh for place in now if (fresh := now[place] - (before[place] or frozenset()))}
        if worse:
            brief = _brief((place, before[place], now[place]) for place in worse)
            (diff.regressed if was else diff.new).append(Change(name, brief, worse))
        elif lost := [
            place for place in was if not now or _is_lost(name, place, now, reach, unscored.get(name, set()))
        ]:
            diff.lost.append(Change(name, _brief((place, was[place], None) for place in lost)))
        elif fixed := _fixed(was, now):
            diff.fixed.append(Change(name, _brief(fixed)))
        elif not was:
            diff.added.append(Change(name, "passes"))
    return diff


def _reach(baseline: Baseline) -> set[tuple[str, str, str]]:
    """The endings and the kinds of source that each validator was scored on, in each dialect."""
    places = ((name, place) for name, grades in baseline.items() for place in grades)
    return {(name.validator, name.dialect, what) for name, place in places for what in (place.ending, place.base_kind)}


def _is_lost(
    name: FaultClass, place: Place, now: Grades, reach: set[tuple[str, str, str]], unscored: set[Place]
) -> bool:
    """Sampling may pass a place over. It is lost if it can no longer be scored, or the run left all its like out."""
    if place.kind == ANY:
        is_crossed = name.mutator == "cut-at-event"  # sampling crosses this one with every ending
        return is_crossed and all(other.ending != place.ending for other in now)
    if any((name.validator, name.dialect, what) not in reach for what in (place.ending, place.base_kind)):
        return True
    scored, passed_over = ({(each.base_kind, each.site, each.ending) for each in some} for some in (now, unscored))
    return (place.base_kind, place.site, place.ending) in passed_over - scored


def _fixed(was: Grades, now: Grades) -> list[tuple[Place, frozenset[str], frozenset[str]]]:
    fixed = []
    for place, failing in was.items():
        covered = [
            grades
            for other, grades in now.items()
            if other.ending == place.ending and (place.site == ANY or other.site == place.site)
            if place.kind in (ANY, other.kind, other.base_kind) and (other == place or other not in was)
        ]
        if covered and failing - (left := frozenset().union(*covered)):
            fixed.append((place, failing, left))
    return fixed


def _brief(changes: Iterable[tuple[Place, frozenset[str] | None, frozenset[str] | None]]) -> str:
    places: defaultdict[str, list[Place]] = defaultdict(list)
    for place, *sides in changes:
        was, now = ("not scored" if each is None else spelled(each) for each in sides)
        places[f"was {was}, now {now}"].append(place)

    def where(some: list[Place]) -> str:
        columns = ([name for name in dict.fromkeys(column) if name != ANY] for column in zip(*some, strict=True))
        return "; ".join(", ".join(names[:4]) + ", …" * (len(names) > 4) for names in columns if names)

    return ". ".join(f"{change} ({where(some)})" for change, some in places.items())
