"""Cells that go through one gateway side by side. The work is the gateway's, so our workers are threads."""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.visible import printable
from streamcorpus.judge.cell import STOPPED
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Transcript
from streamcorpus.matrix.examiner import Clerk, Examiner
from streamcorpus.matrix.workers.gateway_process import GatewayProcess
from streamcorpus.matrix.workers.job import Done, Expander, Job, Setup
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.variant import CONTROL
from streamcorpus.redaction.printed import scrubber
from streamcorpus.replay.stage import Asides
from streamcorpus.validators.gateway.routes import Route
from streamcorpus.validators.gateway.validator import CLAIMS, Gateway

WIDTH = 12
_JOB_SECONDS = 0.3


@contextmanager
def blaming(name: str, configuration: Configuration) -> Iterator[None]:
    """An error gets the gateway's name. It may quote the gateway's log, and so is made safe to print."""
    try:
        yield
    except StreamcorpusError as error:
        lines = map(printable, scrubber(configuration)(str(error)).split("\n"))
        raise StreamcorpusError(f"gateway {name}: " + "\n".join(lines)) from None


class GatewayPool:
    def __init__(self, setup: Setup, process: GatewayProcess, width: int | None) -> None:
        spec, configuration = setup.spec, setup.configuration
        assert spec.gateway
        self._setup, self._process, self._is_closed = setup, process, False
        self.width, self.claims = width or WIDTH, CLAIMS
        self._gateway = Gateway(
            process.url,
            process.known,
            [Route(each, configuration.dialects) for each in spec.gateway.routes],
            process.upstream,
            configuration.dialects,
            self._check,
            spec.settings.tools,
            Asides(list(setup.asides), configuration).answer,
        )
        self._clerk = Clerk(spec.name, scrubber(configuration))
        self._examiner = Examiner(self._clerk, self, (lambda: "") if setup.selection.only else None)
        self._threads, self._own = ThreadPoolExecutor(self.width), threading.local()

    def _check(self) -> None:
        if self._is_closed:
            raise CancelledError
        self._process.check()

    def __call__(self, scenario: Scenario) -> Transcript:
        return self._gateway.relay(scenario, self._own.deadline)

    def submit(self, job: Job) -> Future[Done]:
        return self._threads.submit(self._run, job)

    def _run(self, job: Job) -> Done:
        done, started = Done(), time.monotonic()
        with blaming(self._setup.spec.name, self._setup.configuration):
            self._examine(job, done, started + _JOB_SECONDS)
        done.seconds = time.monotonic() - started
        return done

    def _examine(self, job: Job, done: Done, until: float) -> None:
        expander = self._own.expander = getattr(self._own, "expander", None) or Expander(self._setup)
        for segment in job.segments:
            script = expander.script(segment.subject)
            mutator = catalogue.mutators(self._setup.configuration).get(segment.mutator)
            self._own.deadline = job.deadline + (mutator.patience if mutator and job.patient else 0)
            if segment.mutator == CONTROL:
                cell, done.control = self._examiner.control(script)
                done.cells.append(cell)
                return
            for at, variant in enumerate(expander.expand(segment)):
                place, kind = (script, segment.turn, variant, segment.heals), (variant.dialect, variant.mutator)
                if segment.number + at >= job.skipped.get((*kind, variant.ending), sys.maxsize):
                    cell = self._clerk.not_run(*place, "cut_short", shown=False)
                else:
                    cell = self._examiner.cell(*place, shown=segment.picks[at] == 0)
                done.cells.append(cell)
                if cell.reason in STOPPED or time.monotonic() > until:
                    return

    def widen(self, width: int) -> None:
        """More cells at once would only queue in the gateway."""

    def close(self) -> None:
        self._is_closed = True
        self._threads.shutdown(cancel_futures=True)
