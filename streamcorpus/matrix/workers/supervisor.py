"""Run jobs in a worker, so that a hang, an exit, a memory hog or a flood costs one cell."""

import threading
from bisect import bisect_right
from concurrent.futures import CancelledError
from itertools import accumulate

from msgspec.structs import replace

from streamcorpus.core.visible import printable
from streamcorpus.judge.cell import Cell
from streamcorpus.judge.grades import judge
from streamcorpus.judge.transcript import Outcome, Transcript
from streamcorpus.matrix.examiner import Clerk
from streamcorpus.matrix.workers.job import Done, Expander, Job, Setup, after
from streamcorpus.matrix.workers.process import Process
from streamcorpus.mutate import catalogue
from streamcorpus.redaction.printed import scrubber

_BACKOFF_GROWS = 2.5  # a client may wait this many times as long as it last did


class Patience:
    """What the workers of one validator have learned about its silences. Backing off is no hang."""

    def __init__(self) -> None:
        self.longest_pause = 0.0
        self.has_hung = False


class Supervisor:
    def __init__(self, setup: Setup, patience: Patience | None = None) -> None:
        self._setup, self._patience = setup, patience or Patience()
        self._clerk = Clerk(setup.spec.name, scrubber(setup.configuration))
        self._lock = threading.Lock()
        self._cancelled = False
        self._process: Process | None = Process(setup, self._clerk.scrub)

    def start(self) -> None:
        if self._process:
            self._process.start()

    def run(self, job: Job) -> Done:
        """A job ends with its first hang or death, so that the run can decide about the rest."""
        done, failure = self._attempt(job)
        if failure and (rest := after(job.segments, len(done.cells))):
            confirmed = self._confirm(replace(job, segments=[replace(rest[0], picks=rest[0].picks[:1])]), failure)
            done.cells += confirmed.cells
            done.control = confirmed.control
        return done

    def _attempt(self, job: Job, stretch: float = 1) -> tuple[Done, Outcome | None]:
        with self._lock:
            if self._cancelled:
                raise CancelledError
            process = self._process = self._process or Process(self._setup, self._clerk.scrub)
        ends = list(accumulate(len(segment.picks) for segment in job.segments))
        settings, mutators = self._setup.spec.settings, catalogue.mutators(self._setup.configuration)

        def deadline(position: int) -> float:
            segment = job.segments[min(bisect_right(ends, position), len(ends) - 1)]
            mutator = mutators.get(segment.mutator) if job.patient else None
            self._patience.longest_pause = pause = max(self._patience.longest_pause, process.longest_pause)
            own = settings.total_timeout or settings.timeout or 0
            return stretch * job.deadline + (mutator.patience if mutator else 0) + own + _BACKOFF_GROWS * pause

        result = process.run(job, deadline)
        if result[1]:
            self.close()
        return result

    def _confirm(self, job: Job, first: Outcome) -> Done:
        """Try the cell once more, in a fresh process. A first silence gets longer, as it may be a long backoff."""
        is_silence = first.stopped == "no_answer"
        if first.stopped in ("no_answer", "died"):
            done, second = self._attempt(job, 4 if is_silence and not self._patience.has_hung else 1)
            if done.cells:
                cell = done.cells[0]
                if not (is_silence and cell.requests > 1):
                    cell.flaky, cell.did = True, printable(f"{cell.did}; the first time, it {first.why}")
                return done
            self._patience.has_hung |= is_silence
            return Done([self._stopped(job, second or first, flaky=bool(second and second.stopped != first.stopped))])
        return Done([self._stopped(job, first, flaky=False)])

    def _stopped(self, job: Job, outcome: Outcome, flaky: bool) -> Cell:
        segment, expander = job.segments[0], Expander(self._setup)
        script, variant = expander.script(segment.subject), next(expander.expand(segment))
        scenario, transcript = script.scenario(segment.turn, variant, segment.heals), Transcript([], outcome)
        cell = self._clerk.record(script, variant, scenario, transcript, judge(scenario, transcript), shown=True)
        return replace(cell, flaky=flaky)

    def cancel(self) -> None:
        """From another thread: stop the job that is running, and start no other."""
        with self._lock:
            self._cancelled = True
            if self._process:
                self._process.kill()

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.close()
            self._process = None
