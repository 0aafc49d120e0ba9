"""The labels that the shipped cassettes' variants have, so that none is weakened unnoticed."""

from collections import Counter, defaultdict
from pathlib import Path

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from tests.streams import SHIPPED, shipped

TABLE = Path(__file__).with_name("labels.txt")


def table():
    """For each mutator: how many variants have each label, by default and with --strict."""
    exchanges = catalogue.mutable(map(shipped, SHIPPED), DEFAULT.dialects)[0]
    rows = defaultdict(Counter)
    for strict in (False, True):
        for variant in catalogue.select(exchanges, DEFAULT, Selection(strict=strict)):
            label = variant.expectation
            flags = [name for name in ("capped", "salvageable") if getattr(label, name)]
            flags += ["may-stop"] * (label.may_stop_at is not None) + [f"needs-{label.needs}"] * bool(label.needs)
            rows[variant.mutator, strict]["+".join([label.expect, *flags])] += 1
    lines = [
        f"{name}{' --strict' * strict}: {' '.join(f'{label}={count}' for label, count in sorted(counts.items()))}\n"
        for (name, strict), counts in sorted(rows.items())
        if not strict or counts != rows[name, False]
    ]
    return "".join(lines)


def test_the_labels_are_those_of_the_table():
    """After a change that is meant to move a label: python -m tests.mutate.test_labels"""
    assert table() == TABLE.read_text(encoding="utf-8")


if __name__ == "__main__":
    TABLE.write_text(table(), encoding="utf-8")
