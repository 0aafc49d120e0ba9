"""Validators in any language. They run in the process group of the worker that starts them."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from msgspec.structs import replace

from streamcorpus import system
from streamcorpus.core import jsontext, limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Outcome, Transcript
from streamcorpus.replay.stage import Stage
from streamcorpus.validators.results import calls, declared_claims, interpret
from streamcorpus.validators.spec import Spec

_KEPT_OUTPUT = 8000
_STDOUT = "stdout"  # as the selector `text` of a command


class _Program:
    def __init__(self, spec: Spec, stage: Stage) -> None:
        self._spec, self._stage = spec, stage
        self.claims = declared_claims(spec.settings) | {"http"}

    def __call__(self, scenario: Scenario) -> Transcript:
        dialect, origin = scenario.subject.dialect, self._stage.origin
        play = self._stage.load(scenario, lambda: self._spec.settings.tools)
        cell = {"url": origin + dialect.path, "base_url": origin + dialect.base_path, "dialect": dialect.name}
        return play.transcript(self._run(scenario, cell))

    def _run(self, scenario: Scenario, cell: dict[str, str]) -> Outcome:
        raise NotImplementedError

    def _start(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(command, cwd=self._spec.root, **options)
        except OSError as error:
            raise StreamcorpusError(f"cannot run {command[0]}: {error.strerror}") from None


class Worker(_Program):
    """Lives for the whole run: one line of JSON in and one out for each cell."""

    def __init__(self, spec: Spec, stage: Stage) -> None:
        super().__init__(spec, stage)
        self._child = self._start(spec.settings.worker or (), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._has_asked = False

    def _run(self, scenario: Scenario, cell: dict[str, str]) -> Outcome:
        child = self._child
        assert child.stdin and child.stdout
        facts = {"expect_json": scenario.expect_json, "profile": scenario.profile}
        with suppress(BrokenPipeError):
            child.stdin.write(jsontext.line({"id": scenario.id, **cell, **facts}))
            child.stdin.flush()
        while line := child.stdout.readline(limits.FRAME_BYTES):
            reply = jsontext.as_object(line)
            if reply.get("id") == scenario.id:
                self._has_asked = True
                if "result" in reply and reply.get("ok", True) is True:  # an object, in place of a text
                    return replace(interpret([reply["result"]], self._spec.settings), ran=calls(reply.get("ran")))
                return interpret({"ok": False} | reply if reply.get("crashed") else reply, self._spec.settings)
            if "ok" in reply:
                raise StreamcorpusError(f"it answered with the id {reply.get('id')!r}; repeat the cell's own id")
            sys.stdout.buffer.write(line)  # its own logging
            sys.stdout.flush()
        status = child.wait()
        if not self._has_asked and not (self._stage.play and self._stage.play.asked):
            said = output_since(0).strip() or "nothing"
            raise StreamcorpusError(f"it exited with status {status} before its first request, and printed:\n{said}")
        return _die_as(status)


class Command(_Program):
    """One process per cell. Exit status 0 accepts."""

    def _run(self, scenario: Scenario, cell: dict[str, str]) -> Outcome:
        start = output_size()
        environment = os.environ | {f"STREAMCORPUS_{name.upper()}": value for name, value in cell.items()}
        with system.scratch_file() as out:
            status = self._start(self._spec.settings.command or (), env=environment, stdout=out).wait()
            printed = system.read_at(out.fileno(), limits.FRAME_BYTES, 0).decode(errors="replace")
        complaint = output_since(start)
        print(printed[-_KEPT_OUTPUT:], end="", flush=True)
        if status < 0:
            _die_as(status)
        if status:
            last_words = "".join((complaint.strip() or printed.strip()).splitlines()[-1:])
            return Outcome(False, why=f"exited with status {status}" + (f": {last_words}" if last_words else ""))
        return Outcome(True, self._text(scenario, printed), printed=printed)

    def _text(self, scenario: Scenario, printed: str) -> str | None:
        """Its output is compared if it is the answer on the control, or the configuration says that it is."""
        said, control = printed.strip(), scenario.control
        known = [scenario.expectation.text, *(turn.text for turn in (*scenario.turns, scenario.closing))]
        same = next((text for text in known if text.strip() == said), None)
        is_answer = control.prints_text if control else bool(same and said)
        return (said if same is None else same) if is_answer or self._spec.settings.text == _STDOUT else None


def _die_as(status: int) -> NoReturn:
    """Leave the death to the supervisor, which confirms it in a fresh process."""
    os._exit(128 - status if status < 0 else status)


def output_size() -> int:
    """A worker's standard output and error, and its children's, are one file."""
    return system.size_of(2)


def output_since(start: int) -> str:
    return system.tail_of(2, start)
