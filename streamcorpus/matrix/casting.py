"""Run the controls, and find from them which turns of which subjects a validator can be graded on."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Exchange
from streamcorpus.core.visible import printable
from streamcorpus.corpus import made_up
from streamcorpus.corpus.sources import Corpus, shipped_streams
from streamcorpus.dialects.base import Dialect
from streamcorpus.judge import words
from streamcorpus.judge.cell import Cell, Excuse
from streamcorpus.judge.scenario import Control
from streamcorpus.matrix.subject import Script, Subject
from streamcorpus.mutate.catalogue import Selection, some_of
from streamcorpus.mutate.stream import Stream
from streamcorpus.mutate.variant import CONTROL

RunControls = Callable[[list[Subject]], list[tuple[Cell, Control | None]]]
_MOST_TOOLS = 8


class Facts(NamedTuple):
    """What planning needs of a stream, so that ten thousand of them need not stay parsed."""

    is_control: bool
    has_sites: bool
    has_text: bool
    calls: frozenset[str]
    kind: str
    form: tuple[object, ...]  # streams of one kind and form have the same sites
    deltas: int

    @classmethod
    def of(cls, stream: Stream) -> "Facts":
        whole, source = stream.whole, stream.source
        is_control, calls = whole.mutator == CONTROL, frozenset(call.name for call in whole.expectation.tool_calls)
        form: tuple[object, ...] = ()
        if stream.has_sites:
            finish = source.frames[source.expect.finish]
            form = frozenset(frame.role for frame in source.frames), source.newline, bool(finish.pieces)
        deltas = sum(frame.role == "delta" for frame in source.frames)
        return cls(is_control, stream.has_sites, bool(whole.text), calls, stream.kind, form, deltas)


class Part(NamedTuple):
    """One turn of a subject, whose variants are to be run."""

    subject: Subject
    turn: int
    name: str
    dialect: str
    facts: Facts
    conversation: str = ""  # its name, if the turn is one of several


def conversations_for(dialect: type[Dialect], control: Control, tools: list[str]) -> list[Subject]:
    """A call of each of these tools, and then the answer. A client that must call a tool gets them all in a row."""
    answer = made_up.answer(dialect, control.schema)
    calls = [call for tool in tools[:_MOST_TOOLS] if (call := made_up.call(dialect, tool, control.offered[tool]))]
    if answer is None:
        return []
    if control.forces_tool:
        return [Subject(call.name, (*calls, answer), ours=True) for call in calls[:1]]
    if not calls and control.schema is not None:
        return [Subject(answer.name, (answer,), ours=True)]
    return [Subject(call.name, (call, answer), ours=True) for call in calls]


def follows(control: Control | None) -> bool:
    """Whether a validator's requests are those of a recorded run."""
    return bool(control and control.followed_recording and len({each.source for each in control.played} - {None}) > 1)


def require_safe(validator: str, script: Script, turn: int) -> None:
    """Tools are real code, and damaging a turn hands them arguments that nobody meant."""
    control, stream = script.subject.control, script.stream(turn)
    calls = {call.name for call in stream.whole.expectation.tool_calls}
    for name in sorted((calls & control.touched).difference(control.safe) if control else ()):
        raise StreamcorpusError(
            printable(
                f"validator {validator} runs the tool {name} in {stream.name}, and damaging that turn would hand it"
                f" damaged arguments; wrap it as streamcorpus.stub({name}), or pass --tool {name} if that is safe"
            )
        )


class Casting:
    def __init__(
        self, corpus: Corpus, configuration: Configuration, selection: Selection, known: dict[str, Facts]
    ) -> None:
        """`known` keeps each stream's facts from one validator to the next."""
        self._corpus, self._configuration, self._selection, self._known = corpus, configuration, selection, known
        self.parts: list[Part] = []
        self.controls: list[Cell] = []
        self.notes: list[str] = []
        self._tried: list[tuple[Subject, Cell]] = []

    def _facts(self, exchange: Exchange) -> Facts:
        if exchange.name not in self._known or exchange.name.startswith(made_up.PREFIX):
            self._known[exchange.name] = Facts.of(self._selection.stream(exchange, self._configuration))
        return self._known[exchange.name]

    def cast(self, validator: str, declared: tuple[str, ...], run_controls: RunControls) -> None:
        corpus = self._corpus
        streams = [each for each in corpus.streams if not declared or each.cassette.meta.dialect in declared]
        if not streams:
            self.notes.append(f"{validator} is not scored: no stream is in {' or '.join(declared)}")
        runs = self._runs(streams)
        streams = self._wanted(streams)
        followed: set[str] = set()
        for subject, (cell, control) in zip(runs, run_controls(runs), strict=True):
            if follows(control):
                self._tried.append((replace(subject, control=control), cell))
                followed.add(subject.name)
        in_runs = {each.name for run in corpus.runs() if run[0].path in followed for each in run}
        singles = [Subject(each.name, (each,), corpus.shipped) for each in streams if each.name not in in_runs]
        healthy = [each for each in singles if self._facts(each.exchanges[0]).is_control]
        broken = [each for each in singles if not self._facts(each.exchanges[0]).is_control]
        if not healthy and not followed:
            healthy = self._borrowed({each.dialect for each in broken})
        self._try(healthy, run_controls)
        self._try(self._made_up(), run_controls)
        self._settle(validator, declared, broken)

    def _try(self, subjects: list[Subject], run_controls: RunControls) -> None:
        results = zip(subjects, run_controls(subjects), strict=True)
        self._tried += [(replace(subject, control=control), cell) for subject, (cell, control) in results]

    def _runs(self, streams: list[Exchange]) -> list[Subject]:
        """A recorded attempt that failed is left out, as the healthy turns have no need of a retry."""
        names, runs = {each.name for each in streams}, []
        for run in () if self._corpus.shipped else self._corpus.runs():  # ours calls tools that nobody named
            healthy = tuple(each for each in run if each.name in names and self._facts(each).has_sites)
            if healthy[1:] and (not self._selection.only or self._wanted(list(healthy))):
                runs.append(Subject(run[0].path, healthy, ours=False))
        return runs

    def _wanted(self, streams: list[Exchange]) -> list[Exchange]:
        """With --only, the streams that the ids name. A made-up one is found through its dialect's."""
        if not (only := self._selection.only):
            return streams

        def is_named(exchange: Exchange) -> bool:
            meta = exchange.cassette.meta
            starts = f"{exchange.name}:", f"{exchange.name}@", f"{made_up.PREFIX}/{meta.dialect}/"
            return any(each.startswith(starts) or (meta.label and meta.label.id == each) for each in only)

        return list(filter(is_named, streams))

    def _borrowed(self, dialects: set[str]) -> list[Subject]:
        """With only broken sources, a validator that rejects everything would pass."""
        texts = [
            replace(each, name=f"shipped/{each.name}")
            for name in sorted(dialects)
            for each in shipped_streams(name)[:1]
        ]
        for each in texts:
            self._known[each.name] = self._facts(each)._replace(has_sites=False)
        return [Subject(each.name, (each,), ours=True) for each in texts]

    def _made_up(self) -> list[Subject]:
        """For each safe tool of the client's that no recording of the user's calls."""
        subjects: dict[str, Subject] = {}
        recorded = {
            name for each in self._corpus.streams if not self._corpus.shipped for name in self._facts(each).calls
        }
        seen = set()
        for subject, _ in self._tried:
            control = subject.control
            if control and subject.dialect not in seen and (control.offered or control.schema is not None):
                seen.add(subject.dialect)
                tools = [name for name in control.safe if name in control.offered and name not in recorded]
                dialect = self._configuration.dialects.named(subject.dialect)
                if tools or (self._corpus.shipped and control.schema is not None):
                    subjects |= {
                        each.name: each for each in conversations_for(dialect, control, list(dict.fromkeys(tools)))
                    }
                if unsafe := sorted(control.offered.keys() - {*control.safe, *recorded}):
                    self.notes.append(
                        f"not tested, as it might really run: {some_of(unsafe)};"
                        " wrap a tool in streamcorpus.stub, or name it with --tool"
                    )
        return list(subjects.values())

    def _settle(self, validator: str, declared: tuple[str, ...], broken: list[Subject]) -> None:
        """Give the controls their final grades, and keep the turns whose variants can prove something."""
        made_up_for = {subject.dialect for subject, _ in self._tried if subject.name.startswith(made_up.PREFIX)}
        structured = {
            subject.dialect
            for subject, cell in self._tried
            if cell.grade == "pass" and subject.control and "json" in subject.control.claims
        }
        for subject, cell in self._tried:
            control = subject.control
            wants_other = control and (control.forces_tool or control.schema is not None or control.own_result)
            is_shipped = subject.ours and not subject.name.startswith(made_up.PREFIX)
            is_unfit = (wants_other and subject.dialect in made_up_for) or (
                subject.dialect in structured and "json" not in cell.kind
            )
            if cell.grade != "pass" and is_shipped and is_unfit:
                _excuse(cell, "other_tools" if cell.reason == "other_tools" else "other_answer")
        foreign = self._foreign(validator, declared)
        masked = set()
        for subject, cell in self._tried:
            if subject.dialect in foreign and cell.grade != "unscored":
                _excuse(cell, "other_api")
            elif cell.grade not in ("pass", "unscored"):
                cell.grade, cell.tolerated = "masked", False
            if cell.grade == "pass" or cell.reason == "profile":
                self._add_turns(validator, subject, cell)
            else:
                self.controls.append(cell)
                masked.add(cell.source)
        usual = {subject.dialect: subject.control for subject, cell in reversed(self._tried) if cell.grade == "pass"}
        for subject in broken:
            exchange, control = subject.exchanges[0], usual.get(subject.dialect)
            label = exchange.cassette.meta.label
            if subject.dialect not in foreign and not (label and printable(label.source) in masked):
                self._add_broken(validator, subject, control)

    def _add_broken(self, validator: str, subject: Subject, usual: Control | None) -> None:
        """It has no control of its own. How the validator reads a healthy stream is known from another."""
        exchange = subject.exchanges[0]
        facts = self._facts(exchange)
        control = usual and replace(usual, played=[], own_result=False, ran=(), result={})
        # Nothing shows whether it would run these damaged calls, so they go only to a client that offers no such tool.
        if control and (facts.calls & control.offered.keys()).difference(control.safe):
            self.notes.append(f"{validator} is not given {exchange.name}, as it has that tool and it is not safe")
        else:
            self.parts.append(Part(replace(subject, control=control), 0, exchange.name, subject.dialect, facts))

    def _foreign(self, validator: str, declared: tuple[str, ...]) -> set[str]:
        """The dialects that it fails wholly, and that it is not blamed for."""
        scored = [(subject, cell) for subject, cell in self._tried if cell.grade != "unscored"]
        # Returning no text for a stream that has none does not show that it reads the dialect.
        with_text = {subject.dialect for subject, _ in scored if self._facts(subject.exchanges[-1]).has_text}
        read = {
            subject.dialect
            for subject, cell in scored
            if cell.grade == "pass"
            and (
                self._facts(subject.exchanges[-1]).has_text or subject.dialect not in with_text or subject.exchanges[1:]
            )
        }
        elsewhere = {subject.dialect for subject, cell in self._tried if cell.reason == "other_api"} - read
        # Asking for a control by its id is how a masked source is looked at.
        if any(cell.id in self._selection.only for _, cell in self._tried):
            return set()
        if (scored or elsewhere) and not read:
            failed = [cell for _, cell in scored or self._tried if cell.grade != "pass"]
            cell = next((cell for cell in failed if cell.source.endswith("openai-chat/text")), failed[0])
            advice = "".join(f"; {note}" for note in self.notes[-1:])
            raise StreamcorpusError(
                f"validator {validator} accepts no healthy stream, so nothing can be scored;"
                f" on {cell.source}, it {cell.did}{advice}"
            )
        unnamed = {subject.dialect for subject, _ in scored if self._corpus.shipped} - {*declared, *self._corpus.named}
        if foreign := elsewhere | (unnamed - read):
            self.notes.append(
                f"{validator} is not scored on dialects that it does not read: {some_of(sorted(foreign), 3)}"
            )
        return foreign

    def _add_turns(self, validator: str, subject: Subject, control: Cell) -> None:
        """One run of the control stands for each of its turns."""
        script = Script(subject, self._configuration, self._selection)
        for turn in range(script.turns):
            exchange = script.exchange(turn)
            is_plain = script.turns == 1 and not exchange.name.startswith(made_up.PREFIX)
            facts = (
                self._facts(exchange) if is_plain else Facts.of(script.stream(turn))._replace(kind=script.kind(turn))
            )
            if subject.name.startswith("shipped/"):
                facts = facts._replace(has_sites=False)
            if facts.calls:
                require_safe(validator, script, turn)
            dialect = exchange.cassette.meta.dialect or ""
            if is_plain:
                self.controls.append(control)
            else:
                whole = script.stream(turn).whole
                named = {"id": printable(whole.id), "source": printable(exchange.name), "dialect": dialect}
                self.controls.append(
                    replace(control, **named, kind=facts.kind, turn=turn + 1, offset=whole.damage.offset)
                )
            if facts.has_sites:
                is_conversation = subject.name.startswith(made_up.PREFIX) or bool(subject.exchanges[1:])
                self.parts.append(Part(subject, turn, exchange.name, dialect, facts, subject.name * is_conversation))


def _excuse(cell: Cell, reason: Excuse) -> None:
    if cell.grade != "unscored":
        cell.did = f"{cell.did} (not scored: {words.EXCUSES[reason]})"
    cell.grade, cell.reason, cell.tolerated = "unscored", reason, False
