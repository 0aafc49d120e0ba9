"""A marked test as a validator. It has the same examiner and judge as `matrix`, in pytest's own process."""

import _thread
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration, in_effect
from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.corpus.sources import gather
from streamcorpus.interop.files import Search
from streamcorpus.judge import grades
from streamcorpus.judge.cell import FINDINGS, Cell
from streamcorpus.judge.gate import Gate
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Outcome, Transcript
from streamcorpus.matrix.casting import Facts, Part, conversations_for, follows, require_safe
from streamcorpus.matrix.examiner import Clerk, Examiner
from streamcorpus.matrix.plan import WHOLE_RUN, Plan
from streamcorpus.matrix.subject import Script, Subject
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.variant import CONTROL, Variant
from streamcorpus.redaction.printed import scrubber
from streamcorpus.replay.play import Play
from streamcorpus.replay.stage import Asides, Stage
from streamcorpus.transport.server import Server
from streamcorpus.validators.calling import observed, safe_tools

_NAME = "in this test"


class Marked:
    """What one marker selects."""

    def __init__(
        self,
        root: Path,
        *paths: str,
        dialects: Iterable[str] = (),
        mutators: Iterable[str] = (),
        endings: Iterable[str] = (),
        claims: Iterable[str] = (),
        tools: Iterable[str] = (),
        fail_on: Iterable[str] = (),
        strict: bool = False,
        wide: bool = False,
        exhaustive: bool = False,
    ) -> None:
        self.configuration = found = in_effect(root)
        self.corpus = gather(Search([str(root / path) for path in paths] or found.cassettes, found), dialects)
        self.selection = Selection(tuple(mutators), tuple(endings), (), exhaustive, strict, wide=wide)
        self.settings = ValidatorSettings(call="test", tools=(*tools, *found.settings.tools))
        self.claims, self.gate = frozenset({"http", *claims}), Gate(fail_on)
        self.asides, self.clerk = Asides(self.corpus.asides, found), Clerk(_NAME, scrubber(found))
        self.scripts = {
            each.name: Script(Subject(each.name, (each,), self.corpus.shipped), found, self.selection)
            for each in self.corpus.streams
        }
        self.runs = {each.name: run for run in self.corpus.runs() for each in run if not self.corpus.shipped}
        self.variants = [variant for variant in self._planned() if self._may_be_scored(variant)]
        if not self.variants:
            raise StreamcorpusError("the marker selects no variant that can be scored")

    def _planned(self) -> Iterable[Variant]:
        """The first round of the plan that `matrix` would make, as pytest must know its tests before any has run."""
        parts = []
        for name, script in self.scripts.items():
            stream = script.stream(0)
            if stream.whole.mutator == CONTROL:
                yield stream.whole
            run = self.runs[name][0].path if name in self.runs else ""
            parts.append(Part(script.subject, 0, name, stream.dialect.name, Facts.of(stream), run))
        for segment in next(iter(Plan(parts, self.configuration, self.selection, WHOLE_RUN))):
            picks, stream = set(segment.picks), self.scripts[segment.subject.name].stream(0)
            variants = catalogue.variants(stream, segment.mutator, self.selection.endings)
            yield from (each for place, each in enumerate(variants) if place in picks and each.mutator != CONTROL)

    def _may_be_scored(self, variant: Variant) -> bool:
        """Whether it runs tools shows only when it has run, so an agent's test keeps the variants that need that."""
        may_run_tools = variant.stream.name in self.runs or safe_tools(self.settings)
        claims = self.claims | {"tool_args", "tool_calls"} if may_run_tools else self.claims
        return not grades.excuse(variant.expectation, variant.stream.profile, claims)


class Bench:
    """What the marked tests of a process share."""

    def __init__(self) -> None:
        self.server = Server()
        self._stage: Stage | None = None
        self.controls: dict[tuple[str, str], tuple[Cell, Script | None]] = {}  # by test and subject

    def stage(self, configuration: Configuration) -> Stage:
        if self._stage is None:
            self._stage = Stage(self.server, configuration)
        self._stage.configure(configuration)
        return self._stage


class Trial:
    """One marked test, on one variant."""

    def __init__(self, marked: Marked, variant: Variant, bench: Bench, test: str) -> None:
        self._marked, self._variant, self._bench, self._test = marked, variant, bench, test
        self.claims, self.stage = marked.claims, bench.stage(marked.configuration)
        self._script = marked.scripts[variant.stream.name]
        self._call: Callable[[], Any] = lambda: None
        self.stage.asides = marked.asides
        # A test that fetches the variant by hand gets it every time.
        self._by_hand: Play | None = self._load(replace(self._script.scenario(0, variant), heals=False))

    def _load(self, scenario: Scenario) -> Play:
        return self.stage.load(scenario, lambda: safe_tools(self._marked.settings))

    def __call__(self, scenario: Scenario) -> Transcript:
        play = self._by_hand if self._by_hand and self._by_hand.asked else self._load(scenario)
        self._by_hand, self.stage.on_runaway = None, lambda play: _thread.interrupt_main()
        try:
            outcome = observed(self._call, self._marked.settings, scenario)
        except KeyboardInterrupt:
            if not play.overrun:
                raise
            outcome = Outcome(False)
        finally:
            self.stage.on_runaway = lambda play: None
        return play.transcript(outcome)

    def complaint(self, call: Callable[[], Any]) -> str | None:
        self._call = call
        try:
            cells = self._cells(Examiner(self._marked.clerk, self, confirms=False))
        except StreamcorpusError as error:
            return f"streamcorpus: {error}"
        for cell in cells:
            evidence = cell.evidence
            said = f"{cell.grade}: expected {cell.expect}, because {evidence.reason if evidence else ''}; it {cell.did}"
            said += (
                f"\nthe model called {evidence.called}\nwhat ran was {evidence.ran}"
                if evidence and evidence.ran
                else ""
            )
            if cell.reason == "other_api" or self._marked.gate.fails(cell.grade, cell.tolerated):
                return said
            if cell.grade in FINDINGS:
                warnings.warn(f"streamcorpus tolerates this unless `fail_on` names it: {said}", stacklevel=3)
        return None

    def _cells(self, examiner: Examiner) -> list[Cell]:
        script, turn, variant = self._script, 0, self._variant
        has_fetched = bool(self._by_hand and self._by_hand.asked)  # so the function cannot be called again
        if not has_fetched and (variant.expectation.tool_calls or variant.stream.name in self._marked.runs):
            script, turn, variant = self._in_conversation(examiner)
        if variant.mutator == CONTROL:  # one run of a conversation stands for each of its turns
            return [self._control(examiner, script.subject)[0] if turn else examiner.control(script)[0]]
        cell = examiner.cell(script, turn, variant)
        # Most functions are called just once. One that fails is looked at again, beside its control.
        needs_control = (cell.grade in FINDINGS or cell.requests > 1) and not script.subject.control
        if needs_control and not has_fetched and variant.stream.has_sites:
            with suppress(StreamcorpusError):
                script = self._with_control(examiner, script.subject) or script
                cell = examiner.cell(script, turn, variant)
        return [cell, examiner.cell(script, turn, variant, heals=False)] if cell.repeated else [cell]

    def _control(self, examiner: Examiner, subject: Subject) -> tuple[Cell, Script | None]:
        """Its cell, and the script that knows how it went."""
        rules, key = (self._marked.configuration, self._marked.selection), (self._test, subject.name)
        if key not in self._bench.controls:
            cell, control = examiner.control(Script(subject, *rules))
            self._bench.controls[key] = cell, Script(replace(subject, control=control), *rules) if control else None
        return self._bench.controls[key]

    def _with_control(self, examiner: Examiner, subject: Subject) -> Script | None:
        return self._control(examiner, subject)[1]

    def _in_conversation(self, examiner: Examiner) -> tuple[Script, int, Variant]:
        """The variant in its recorded run, if the function follows that, or on a call of the function's own tool."""
        marked, variant, name = self._marked, self._variant, self._variant.stream.name
        if not variant.stream.has_sites:
            return self._script, 0, variant
        run = tuple(each for each in marked.runs.get(name, ()) if marked.scripts[each.name].stream(0).has_sites)
        script = self._with_control(examiner, Subject(run[0].path, run, ours=False)) if run[1:] else None
        if not (script and follows(script.subject.control)):
            script = self._with_control(examiner, self._script.subject) or self._script
        control = script.subject.control
        if control and control.offered and marked.corpus.shipped:
            tools = [each for each in control.safe if each in control.offered]
            for subject in conversations_for(variant.stream.dialect, control, tools)[:1]:
                script, name = self._with_control(examiner, subject) or script, subject.name
        turn = next((turn for turn in range(script.turns) if script.exchange(turn).name == name), None)
        if turn is None:
            pytest.skip("the function does not come to this turn")
        require_safe(_NAME, script, turn)
        if name == variant.stream.name:
            return script, turn, variant
        twins = catalogue.variants(script.stream(turn), variant.mutator, (variant.ending,))
        twin = next((each for each in twins if each.damage.site == variant.damage.site), None)
        return (script, turn, twin) if twin else pytest.skip("the made-up call has no such site")
