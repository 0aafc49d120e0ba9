"""Put one validator through a control or a cell, and write down the judge's ruling."""

from collections.abc import Callable

from msgspec.structs import replace

from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.visible import printable, shortened
from streamcorpus.judge import grades, words
from streamcorpus.judge.cell import FINDINGS, Cell, Excuse, Ruling
from streamcorpus.judge.control import control_of, steadied
from streamcorpus.judge.scenario import Control, Scenario
from streamcorpus.judge.transcript import Outcome, Transcript
from streamcorpus.matrix import evidence
from streamcorpus.matrix.subject import Script, cell_id
from streamcorpus.mutate import sites
from streamcorpus.mutate.variant import Variant
from streamcorpus.validators.results import Validator

NOT_FETCHED = "never fetched its cell"


class Clerk:
    """Makes the record of a cell."""

    def __init__(self, validator: str, scrub: words.Scrub) -> None:
        self._validator, self.scrub = validator, scrub

    def _blank(self, script: Script, turn: int, variant: Variant, heals: bool, ruling: Ruling) -> Cell:
        return Cell(
            validator=self._validator,
            id=printable(cell_id(variant, heals)),
            source=printable(variant.stream.origin),
            dialect=variant.dialect,
            mutator=printable(variant.mutator),
            ending=variant.ending,
            expect=variant.expect,
            grade=ruling.grade,
            reason=ruling.reason,
            kind=script.kind(turn),
            site=printable(sites.class_of(variant.damage.site)) + ":never-heals" * (not heals),
            turn=turn + 1,
            requests=0,
            offset=variant.damage.offset,
            tolerated=ruling.tolerated,
        )

    def not_run(self, script: Script, turn: int, variant: Variant, heals: bool, excuse: Excuse, shown: bool) -> Cell:
        cell = self._blank(script, turn, variant, heals, Ruling("unscored", excuse))
        cell.did = words.EXCUSES[excuse]
        if shown:
            nothing = Transcript([], Outcome(False))
            cell.evidence = evidence.of(variant, script.scenario(turn, variant, heals), nothing, self.scrub)
        return cell

    def record(
        self, script: Script, variant: Variant, scenario: Scenario, transcript: Transcript, ruling: Ruling, shown: bool
    ) -> Cell:
        cell = self._blank(script, scenario.turn or 0, variant, scenario.id == variant.id, ruling)
        cell.did = words.did(scenario, transcript, ruling, self.scrub)
        cell.requests, cell.recovered = len(transcript.asked), ruling.reason == "recovered"
        if cell.requests > 1:
            cell.repeated = scenario.heals and grades.asked_again(transcript)
            cell.in_vain = grades.repeated_in_vain(scenario, transcript)
        if reason := transcript.outcome.finish_reason:
            cell.finish_reason = shortened(self.scrub(reason), 60)
        if shown or ruling.grade in FINDINGS:
            cell.size = sum(map(len, scenario.response.chunks))
            cell.evidence = evidence.of(variant, scenario, transcript, self.scrub)
        return cell


class Examiner:
    """`output` gives what the validator has printed since it was last asked, for a run that shows one cell in full."""

    def __init__(
        self, clerk: Clerk, validator: Validator, output: Callable[[], str] | None = None, confirms: bool = True
    ) -> None:
        self._confirms = confirms  # the first finding of each kind is tried again, to see whether it is flaky
        self._clerk, self._validator, self._output = clerk, validator, output
        self._tried_twice: set[tuple[str, str, str]] = set()

    def control(self, script: Script) -> tuple[Cell, Control | None]:
        variant = script.stream(0).whole
        if excuse := grades.excuse(variant.expectation, variant.stream.profile, self._validator.claims):
            return self._clerk.not_run(script, 0, variant, True, excuse, shown=True), None
        scenario = script.scenario(0, variant)
        transcript = self._validator(scenario)
        if not transcript.turns:
            return self._unfetched(script, variant, scenario, transcript), None
        ruling, control = grades.judge(scenario, transcript), control_of(scenario, transcript)
        if control.own_result and ruling.grade == "pass":
            control = steadied(control, self._validator(scenario))
        return self._recorded(script, variant, scenario, transcript, ruling, shown=True), control

    def _unfetched(self, script: Script, variant: Variant, scenario: Scenario, transcript: Transcript) -> Cell:
        outcome, asked = transcript.outcome, transcript.asked
        ruling = Ruling("masked", "refused")
        if elsewhere := [each.request.url for each in asked if each.role == "other_api"]:
            ruling, why = Ruling("unscored", "other_api"), f"asked for another API, at {elsewhere[0]}"
        elif any(each.status == 200 and script.stream(0).dialect.route for each in asked):
            why = "asked for no stream; run it in its streaming mode"
        elif outcome.ok:
            raise _proves_nothing(scenario, outcome)
        else:
            why = f"{NOT_FETCHED}: {outcome.why or 'rejected it'}"
        transcript.outcome = Outcome(False, why=why)
        return self._recorded(script, variant, scenario, transcript, ruling, shown=True)

    def cell(self, script: Script, turn: int, variant: Variant, heals: bool = True, shown: bool = False) -> Cell:
        """`shown` keeps the evidence of a cell that is no finding, as an example of its class."""
        control = script.subject.control
        claims = self._validator.claims | control.claims if control else self._validator.claims
        excuse = grades.excuse(variant.expectation, variant.stream.profile, claims)
        # One cell that is asked for by its id is run even so, unless that would wait for ever.
        if excuse and not (self._output and variant.ending != "hold"):
            return self._clerk.not_run(script, turn, variant, heals, excuse, shown)
        scenario = script.scenario(turn, variant, heals)
        transcript = self._validator(scenario)
        if not transcript.turns and not transcript.relayed:
            raise _proves_nothing(scenario, transcript.outcome, self._clerk.scrub)
        ruling = Ruling("unscored", excuse) if excuse else grades.judge(scenario, transcript)
        if ruling.grade == "wrong_text" and control and control.own_result:  # a clock may have moved on since
            healthy = self._validator(script.scenario(0, script.stream(0).whole))
            scenario.control = steadied(control, healthy)
            ruling = grades.judge(scenario, transcript)
        cell = self._recorded(script, variant, scenario, transcript, ruling, shown)
        kind = variant.dialect, variant.mutator, ruling.grade
        is_quick = cell.requests <= 8 and not cell.repeated
        if ruling.grade in FINDINGS and self._confirms and is_quick and kind not in self._tried_twice:
            self._tried_twice.add(kind)
            cell.flaky = heals and grades.judge(scenario, self._validator(scenario)).grade != ruling.grade
        return cell

    def _recorded(
        self, script: Script, variant: Variant, scenario: Scenario, transcript: Transcript, ruling: Ruling, shown: bool
    ) -> Cell:
        cell = self._clerk.record(script, variant, scenario, transcript, ruling, shown)
        if self._output and cell.evidence:
            cell.evidence = replace(cell.evidence, output=printable(self._clerk.scrub(self._output())[-2000:]))
        return cell


def _proves_nothing(scenario: Scenario, outcome: Outcome, scrub: words.Scrub = str) -> StreamcorpusError:
    cause = f" ({shortened(scrub(outcome.why), 300)})" if outcome.why else ""
    return StreamcorpusError(
        f"it {NOT_FETCHED} {scenario.id}{cause}, so its results would prove nothing;"
        " read from the input that it is given, and cache no answers"
    )
