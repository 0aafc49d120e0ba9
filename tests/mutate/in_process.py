"""The matrix on the shipped cassettes, with its own plan and judge, and with no workers or sockets."""

from functools import cache

from streamcorpus.config.configuration import DEFAULT, shipped
from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core.model import Request
from streamcorpus.corpus.sources import gather
from streamcorpus.interop.files import Search
from streamcorpus.judge.cell import FINDINGS
from streamcorpus.judge.transcript import Asked, Outcome, Transcript
from streamcorpus.matrix.casting import Casting
from streamcorpus.matrix.examiner import Clerk, Examiner
from streamcorpus.matrix.plan import WHOLE_RUN, Plan
from streamcorpus.matrix.workers.job import Expander, Setup
from streamcorpus.validators.calling import observed
from streamcorpus.validators.spec import Spec
from tests.mutate.careless import Client, Hang

SETTINGS = ValidatorSettings(call="careless")
REQUEST = Request(headers={"accept-encoding": "gzip"})


class Careless:
    claims = frozenset({"json", "tool_args", "timeout", "total_timeout", "http"})

    def __init__(self, bug, retries):
        self.bug, self.retries = bug, retries

    def __call__(self, scenario):
        client, is_damaged = Client(self.bug, scenario.expect_json), scenario.turn is not None
        try:
            outcome = observed(
                lambda: client.read(scenario.subject.dialect.name, scenario.response), SETTINGS, scenario
            )
        except Hang:
            outcome = Outcome(False, stopped="no_answer")
        asked = [Asked(REQUEST, "turn", 0, is_damaged), *[Asked(REQUEST, "repeat", 0)] * (self.retries and is_damaged)]
        return Transcript(asked, outcome)


@cache
def corpus(dialect):
    return gather(Search([str(shipped())], DEFAULT), [dialect])


def cells(bug, dialect, selection, only=None, retries=False):
    """`only` leaves the plan as it is, and runs just one mutator's part of it."""
    examiner = Examiner(Clerk("careless", str), Careless(bug, retries), confirms=False)
    expander = Expander(Setup(DEFAULT, Spec("careless", SETTINGS, ""), selection, 0))
    casting = Casting(corpus(dialect), DEFAULT, selection, {})
    casting.cast("careless", (), lambda subjects: [examiner.control(expander.script(each)) for each in subjects])
    found, plan = list(casting.controls), Plan(casting.parts, DEFAULT, selection, WHOLE_RUN)
    for segments in plan:
        for segment in (each for each in segments if only in (None, each.mutator)):
            script = expander.script(segment.subject)
            graded = [examiner.cell(script, segment.turn, each, segment.heals) for each in expander.expand(segment)]
            found += plan.note(segment, graded)
    return found


def findings(cells):
    return {(cell.mutator, cell.grade) for cell in cells if cell.grade in FINDINGS}


def scored(cells):
    return sum(cell.grade != "unscored" for cell in cells)
