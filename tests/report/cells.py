"""Results that are written by hand, for cases that a real run would take long to reach."""

from msgspec.structs import replace

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.judge.cell import Cell, Described, Evidence, Run
from streamcorpus.judge.gate import Gate
from streamcorpus.matrix.tally import Tally
from streamcorpus.mutate import catalogue
from streamcorpus.report.summary import Summary

EVIDENCE = Evidence("it is cut", "data: {", "")
_REASONS = {"missed": "silent", "crashed": "bug", "pass": "rejected", "hung": "no_answer", "false_alarm": "refused"}


def cell(grade, validator="client", source="text", mutator="cut-at-byte", offset=0, **facts):
    name, reason = f"{source}:{mutator}:{offset}:clean", _REASONS.get(grade)
    made = Cell(validator, name, source, "openai-chat", mutator, "clean", "reject", grade, reason, "text", "site", 1, 1)
    return replace(made, **{"offset": offset, "evidence": EVIDENCE, "did": "did so", **facts})


def tally(cells):
    counted = Tally()
    counted.add(cells)
    return counted


def summary(cells, known=None):
    validators = {each.validator: Described("python", "rerun {id}") for each in cells}
    run = Run("", (1, 1), len(cells), (), validators=validators)
    return Summary(tally(cells), run, catalogue.mutators(DEFAULT), Gate(), known and tally(known).baseline())
