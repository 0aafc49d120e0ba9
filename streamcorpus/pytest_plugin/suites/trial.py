"""One passing test as a validator: its control, and a cell for each variant of each of its streams."""

import os
from collections.abc import Iterator
from os.path import commonprefix

import pytest
from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.core.model import Cassette, Exchange, Meta, Request, Response
from streamcorpus.core.visible import printable, shortened
from streamcorpus.interop.files import is_stream
from streamcorpus.judge import grades, words
from streamcorpus.judge.cell import Cell
from streamcorpus.judge.control import control_of
from streamcorpus.judge.scenario import Fields, Scenario
from streamcorpus.judge.transcript import Outcome, Transcript
from streamcorpus.matrix.examiner import Clerk
from streamcorpus.matrix.subject import Script, Subject, variant_id
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.variant import CONTROL, Variant
from streamcorpus.pytest_plugin.suites import damages
from streamcorpus.pytest_plugin.suites.authors import Authors, name_of
from streamcorpus.pytest_plugin.suites.playback import Playback, Replayed
from streamcorpus.pytest_plugin.suites.replays import Replays
from streamcorpus.pytest_plugin.suites.rerun import Rerun
from streamcorpus.redaction.redactor import redacted
from streamcorpus.replay.play import Play
from streamcorpus.transport import hook
from streamcorpus.validators.calling import BUGS, observed, safe_tools

_CLAIMS = frozenset({"http"})
_PATIENCE = 15.0  # seconds without a request before a test counts as hung, beyond five times its first run
_NOTICED = "error"  # the finish reason by which the judge knows a fault that is reported in a field


class FirstRun(Struct):
    replayed: list[Replayed] = []
    passed: bool = True
    seconds: float = 0.0
    in_fixture: bool = False  # something was replayed to a fixture, which may keep it for other tests


class Results(Struct):
    """What one process has found."""

    cells: list[Cell] = []
    notes: dict[str, list[str]] = {}  # what each is about
    streams: int = 0
    error: str = ""

    def note(self, text: str, about: str) -> None:
        self.notes.setdefault(text, []).append(about)


class Trial:
    def __init__(
        self,
        item: pytest.Item,
        first: FirstRun,
        replays: Replays,
        configuration: Configuration,
        selection: Selection,
        scrub: words.Scrub,
        results: Results,
    ) -> None:
        self._item, self._first, self._replays, self._results = item, first, replays, results
        self._configuration, self._selection = configuration, selection
        self._authors, self._clerk = Authors(item), Clerk(printable(item.nodeid), scrub)
        self._settings = ValidatorSettings(call="test", tools=configuration.settings.tools)
        self._turns: list[Replayed] = []
        self._others: list[Replayed] = []
        self._usual_errors: set[object] = set()  # those that the test provokes on healthy streams, and catches
        self.rerun: Rerun | None = None

    def examine(self) -> None:
        if not (exchanges := self._healthy_streams()):
            return
        self._results.streams += len(exchanges)
        if self._first.in_fixture:
            self._item.session._setupstate.teardown_exact(None)
        if script := self._control(Script(Subject(self._item.nodeid, exchanges, False), *self._rules)):
            for turn in range(script.turns):
                for variant, heals in self._variants(script, turn):
                    if self._cell(script, turn, variant, heals).repeated and not self._selection.only:
                        self._cell(script, turn, variant, heals=False)

    @property
    def _rules(self) -> tuple[Configuration, Selection]:
        return self._configuration, self._selection

    def _healthy_streams(self) -> tuple[Exchange, ...]:
        exchanges, test, dialects = list[Exchange](), self._item.nodeid, self._configuration.dialects
        for replayed in self._first.replayed:
            cassette = Cassette(Meta("imported"), *replayed)
            if cassette.status == 200 and is_stream(cassette, dialects):
                name = f"{test}#{len(exchanges) + 1}"
                exchange = redacted(Exchange(test, len(exchanges), name, cassette), self._configuration)
                if not catalogue.mutable([exchange], dialects)[0]:
                    self._results.note("left out a stream that no dialect can damage", test)
                elif not self._selection.stream(exchange, self._configuration).has_sites:
                    self._results.note("left out a stream that is broken or capped as recorded", test)
                else:
                    exchanges.append(exchange)
                    self._turns.append(replayed)
                    continue
            self._others.append(replayed)
        return tuple(exchanges)

    def _control(self, script: Script) -> Script | None:
        """A test that cannot be run twice would seem to reject every variant."""
        whole, test = script.stream(0).whole, self._item.nodeid
        scenario = script.scenario(0, whole)
        rerun, playback, outcome = self._run(scenario, whole)
        if rerun.noticed:
            raise StreamcorpusError(f"pytest_streamcorpus_noticed is true for {test} on healthy streams; correct it")
        outcome.fields = _result(passed=True, whole=True)
        transcript = playback.transcript(outcome)
        control = control_of(scenario, transcript)
        control.touched |= outcome.entered  # a suite's requests need not offer the tools that it runs
        sources = [each.source for each in control.played]
        if rerun.errors or rerun.hung or not sources or None in sources:
            self._results.note("left out, as a second run on healthy streams goes otherwise than the first", test)
            return None
        self._turns = [self._turns[source or 0] for source in sources]
        caught = self._authors.raised_by_library(rerun.caught)
        self._usual_errors = {(type(error), frame.f_code, line) for error, frame, line in caught}
        if not self._selection.only or whole.id in self._selection.only:
            self._record(script, whole, scenario, transcript, rerun, "")
        return Script(replace(script.subject, control=control), *self._rules)

    def _variants(self, script: Script, turn: int) -> Iterator[tuple[Variant, bool]]:
        selection, stream, control = self._selection, script.stream(turn), script.subject.control
        assert control
        unsafe = {call.name for call in stream.whole.expectation.tool_calls} & control.touched - {*control.safe}
        for name in sorted(unsafe):
            self._results.note("no arguments were damaged for tools that --streamcorpus-tool does not name", name)
        for wanted, heals in map(variant_id, selection.only):
            if wanted.startswith(f"{stream.name}:") and wanted != stream.whole.id:
                variant = catalogue.find([script.exchange(turn)], self._configuration, wanted, selection.strict)
                if not damages.is_harmless(variant, unsafe):
                    raise StreamcorpusError(f"{wanted} damages a call of a tool that runs; see --streamcorpus-tool")
                yield variant, heals
        for mutator in () if selection.only else selection.mutators:
            for variant in damages.chosen(stream, mutator, _CLAIMS | control.claims, unsafe, selection.wide):
                yield variant, True

    def _run(self, scenario: Scenario, variant: Variant) -> tuple[Rerun, Playback, Outcome]:
        item, replays, dialects = self._item, self._replays, self._configuration.dialects
        play = Play(scenario, dialects, lambda: safe_tools(self._settings))
        playback = Playback(play, dialects, self._turns, self._others, variant.damage.offset, self._authors.reader)
        rerun = self.rerun = Rerun(item, self._authors.test, _PATIENCE + 5 * self._first.seconds)
        keep = item.parent if isinstance(item.parent, pytest.Collector) and not self._first.in_fixture else None
        failures: list[Exception] = []

        def answer(request: Request, recorded: Response | None) -> Response | None:
            if not play.overrun:
                rerun.wait_afresh()
            return playback.answer(request, recorded)

        def run() -> None:
            try:
                rerun.run(keep)
            except Exception as error:  # it is ours, and `observed` would take it for a rejection
                failures.append(error)

        replays.answer, detach = answer, hook.attach_everywhere(playback)
        try:
            outcome = observed(run, self._settings, scenario)
        finally:
            replays.answer = self.rerun = None
            detach()
        for failure in failures:
            raise failure
        outcome.warnings |= rerun.logged
        return rerun, playback, outcome

    def _cell(self, script: Script, turn: int, variant: Variant, heals: bool) -> Cell:
        if excuse := grades.excuse(variant.expectation, variant.stream.profile, self._claims(script)):
            self._results.cells.append(self._clerk.not_run(script, turn, variant, heals, excuse, shown=True))
            return self._results.cells[-1]
        scenario = script.scenario(turn, variant, heals)
        rerun, playback, outcome = self._run(scenario, variant)
        transcript, reader = playback.transcript(outcome), playback.reader
        raised = [
            (error, frame, line)
            for error, frame, line in self._authors.raised_by_library([*rerun.errors, *rerun.caught])
            if (type(error), frame.f_code, line) not in self._usual_errors and not playback.refused
        ]
        if rerun.hung:
            outcome.ok, outcome.why = False, "gave no answer in time"
            outcome.stopped = outcome.stopped or "no_answer"
        elif raised:
            error, frame, line = raised[0]
            outcome.ok, outcome.crashed = False, isinstance(error, BUGS)
            outcome.why = f"raised {describe(error)} at {os.path.basename(frame.f_code.co_filename)}:{line}"
            reader = name_of(frame) if outcome.crashed else reader
        else:
            is_whole = damages.arrived(variant) == (scenario.subject.text, scenario.subject.calls)
            outcome.fields = _result(not rerun.errors, is_whole or (heals and grades.asked_again(transcript)))
            outcome.finish_reason = _NOTICED if rerun.noticed else None
        return self._record(script, variant, scenario, transcript, rerun, reader)

    def _claims(self, script: Script) -> frozenset[str]:
        return _CLAIMS | script.subject.control.claims if script.subject.control else _CLAIMS

    def _record(
        self, script: Script, variant: Variant, scenario: Scenario, transcript: Transcript, rerun: Rerun, reader: str
    ) -> Cell:
        ruling, scrub = grades.judge(scenario, transcript), self._clerk.scrub
        cell = self._clerk.record(script, variant, scenario, transcript, ruling, bool(self._selection.only))
        cell.reader = printable(reader)
        if transcript.outcome.ok:  # a test returns nothing, so say how it ended and what never came
            ending = f"only the test failed: {describe(rerun.errors[0], 100)}" if rerun.errors else "the test passed"
            if ruling.grade in ("missed", "wrong_text") or variant.mutator == CONTROL or ruling.reason == "recovered":
                asked = "asked again, " * grades.asked_again(transcript)
                cell.did = printable(scrub(f"{asked}raised nothing, and {ending}"))
            elif ruling.reason == "reported":
                cell.did = "reported the fault in a field"
            if cell.evidence:
                kept, lost = _loss(variant) if ruling.grade == "missed" else (cell.evidence.kept, "")
                cell.evidence = replace(cell.evidence, kept=kept, lost=shortened(scrub(lost), 120), got="")
        self._results.cells.append(cell)
        return cell


def _result(passed: bool, whole: bool) -> Fields:
    """All that a test shows of its result, for the judge to compare with the control's."""
    return {"test": "passed" if passed else "failed", "answer": "whole" if whole else "partial"}


def _loss(variant: Variant) -> tuple[int, str]:
    """How many characters of the answer arrived, and those that did not."""
    healthy = variant.stream.whole.expectation
    got, whole = (
        text + "".join(f"{call.name}({call.arguments}" + ")" * (call in healthy.tool_calls) for call in calls)
        for text, calls in (damages.arrived(variant), (healthy.text, healthy.tool_calls))
    )
    kept = len(commonprefix([got, whole]))
    return kept, whole[kept:]
