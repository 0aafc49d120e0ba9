"""The supervised process. It builds each variant, plays it to the validator, and has it judged.

Jobs arrive on standard input, which is a socket. Each cell is appended to a file as soon as it is
graded, so the supervisor can tell from that file alone which cell a dead or silent worker was on.
An empty line there says that the validator has sent a further request, and so is not hung.
"""

import gc
import os
import sys
import threading
import time
from multiprocessing.connection import Connection

import msgspec

from streamcorpus import system
from streamcorpus.config.configuration import put_into_effect
from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.judge.cell import STOPPED
from streamcorpus.judge.scenario import Control, Scenario
from streamcorpus.judge.transcript import Transcript
from streamcorpus.matrix.examiner import Clerk, Examiner
from streamcorpus.matrix.subject import Script
from streamcorpus.matrix.workers import strays
from streamcorpus.matrix.workers.job import RUNAWAY, Expander, Job, Setup
from streamcorpus.mutate.variant import CONTROL
from streamcorpus.redaction.printed import scrubber
from streamcorpus.replay.play import Play
from streamcorpus.replay.stage import Stage
from streamcorpus.transport.server import Server
from streamcorpus.validators import programs
from streamcorpus.validators.function import Function
from streamcorpus.validators.results import Validator

_JOB_SECONDS = 0.5


class Host:
    def __init__(self, setup: Setup, results: int) -> None:
        spec, self._results, self._printed = setup.spec, results, 0
        put_into_effect(setup.configuration)
        os.environ.update(spec.settings.env)
        self.clerk = Clerk(spec.name, scrubber(setup.configuration))
        self._stage = stage = Stage(Server(), setup.configuration, setup.asides)
        stage.on_further_request, stage.on_runaway = lambda: self._write(b""), _give_up
        # Before the import, which may build a client. What the validator's own table sets has the last word.
        os.environ.update(stage.environment() | spec.settings.env)
        kind = Function if spec.settings.call else programs.Worker if spec.settings.worker else programs.Command
        if spec.settings.call:
            stage.fence.redirect(stage.origin)
        self._validator: Validator = kind(spec, stage)
        self.claims, self._is_warm = self._validator.claims, not spec.settings.call
        self._examiner = Examiner(self.clerk, self, self._output if setup.selection.only else None)
        self._expander, self._encode = Expander(setup), msgspec.json.Encoder().encode

    def __call__(self, scenario: Scenario) -> Transcript:
        self._printed = programs.output_size()
        transcript = self._validator(scenario)
        self._stage.raise_refusals()
        return transcript

    def _output(self) -> str:
        sys.stdout.flush()
        return programs.output_since(self._printed)

    def _write(self, line: bytes) -> None:
        os.write(self._results, line + b"\n")

    def run(self, job: Job) -> Control | None:
        until = time.monotonic() + _JOB_SECONDS
        for segment in job.segments:
            script = self._expander.script(segment.subject)
            if segment.mutator == CONTROL:
                cell, control = self._examiner.control(script)
                self._is_warm |= bool(control)
                self._write(self._encode(cell))
                return control
            self._warm_up(script)
            for at, variant in enumerate(self._expander.expand(segment)):
                place = script, segment.turn, variant, segment.heals
                if segment.number + at >= job.skipped.get(
                    (variant.dialect, variant.mutator, variant.ending), sys.maxsize
                ):
                    cell = self.clerk.not_run(*place, "cut_short", shown=False)
                else:
                    cell = self._examiner.cell(*place, shown=segment.picks[at] == 0)
                self._write(self._encode(cell))
                if variant.stream.whole.damage.offset > limits.MIB:
                    gc.collect(1)  # a kept exception holds the variant's bytes, which the collector does not weigh
                if cell.reason in STOPPED or time.monotonic() > until:
                    return None
        return None

    def _warm_up(self, script: Script) -> None:
        """What a library imports or warns of on its first use must not count against a cell, or for it."""
        if not self._is_warm and script.subject.control:
            self._is_warm = True
            self(script.scenario(0, script.stream(0).whole))
            self._write(b"")


def _give_up(play: Play) -> None:
    os._exit(RUNAWAY[play.why_stopped])


def _die(mark: str) -> None:
    strays.kill(mark)
    system.kill_group(os.getpid())


def _die_with(parent: int, mark: str) -> None:
    """If the supervisor is killed outright, nobody else is left to end this group."""
    while os.getppid() == parent:
        time.sleep(0.25)
    _die(mark)


def main() -> None:
    channel, mark = Connection(os.dup(0)), os.environ[strays.MARK]
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_die_with, args=(os.getppid(), mark), daemon=True).start()
    try:
        setup, results = channel.recv()
        gc.disable()  # importing an SDK makes a great many objects, and no garbage
        host = Host(setup, results)
        gc.freeze()
        gc.enable()
        channel.send(None)
        while True:
            channel.send(host.run(channel.recv()))
    except StreamcorpusError as error:
        channel.send(str(error))
    except (EOFError, BrokenPipeError):
        pass
    _die(mark)
