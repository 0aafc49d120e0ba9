"""The supervised process. It builds each variant, serves it to the validator, and grades the result.

Jobs arrive on standard input, which is a socket. Each cell is appended to a file as soon as it is
graded, so the supervisor can tell from that file alone which cell a dead or silent worker was on.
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
from streamcorpus.core.model import Response
from streamcorpus.core.visible import shortened
from streamcorpus.matrix import grading, strays
from streamcorpus.matrix.cell import FINDINGS, Cell
from streamcorpus.matrix.job import EVERY_CLASS, Expander, Job, Setup
from streamcorpus.mutate.variant import CONTROL, Variant
from streamcorpus.redaction.printed import scrubber
from streamcorpus.replay import environment
from streamcorpus.replay.offline import Fence
from streamcorpus.replay.slot import Slot
from streamcorpus.transport.server import Server
from streamcorpus.validators import programs
from streamcorpus.validators.function import Function
from streamcorpus.validators.outcome import Outcome, Validator

NOT_FETCHED = "never fetched its cell"


class Examiner:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._name = setup, setup.spec.name
        put_into_effect(setup.configuration)
        self._scrub = scrubber(setup.configuration)
        self._slot = Slot(server := Server())
        self._fence = Fence(server, setup.configuration)
        self._fence.redirect(self._slot.origin)
        os.environ.update(
            environment.base_urls(self._slot.origin) | self._fence.environment()
        )  # before the import, which may build a client
        settings = setup.spec.settings
        self._validator: Validator
        if settings.call:
            self._validator = Function(setup.spec, self._slot)
        else:
            self._validator = (programs.Worker if settings.worker else programs.Command)(setup.spec, self._slot)
        self._expander = Expander(setup)
        self._tried_twice: set[tuple[str, str, str]] = set()

    def run(self, job: Job, skipped: set[tuple[str, str]], results: int) -> None:
        encode = msgspec.json.Encoder().encode
        for segment in job.segments:
            for position, variant in enumerate(self._expander.expand(segment), segment.start):
                if skipped and not skipped.isdisjoint([(variant.mutator, variant.ending), EVERY_CLASS]):
                    cell = grading.cell(self._name, variant, "unscored", "skipped after repeated hangs or deaths")
                else:
                    cell = self._examine(variant, first=position == 0)
                os.write(results, encode(cell) + b"\n")
                if variant.stream.whole.damage.offset > limits.MIB:
                    gc.collect(1)  # a kept exception holds the variant's bytes, which the collector does not weigh

    def _examine(self, variant: Variant, first: bool) -> Cell:
        only = bool(self._setup.selection.only)
        excuse = grading.not_applicable(variant, self._validator.claims)
        if excuse and not (only and variant.ending != "hold"):
            cell = grading.cell(self._name, variant, "unscored", excuse)
            cell.evidence = grading.evidence(variant, variant.response()) if first else None
            return cell
        response, printed = variant.response(), programs.output_size() if only else 0
        outcome = self._try(variant, response)
        if "content-encoding" in response.headers and not self._offered_gzip():
            excuse = excuse or "it did not offer gzip"
        result = "unscored" if excuse else grading.grade(variant, outcome)
        did = grading.describe(variant, outcome)
        cell = grading.cell(self._name, variant, result, f"{did} (not scored: {excuse})" if excuse else did)
        cell.finish_reason = outcome.finish_reason and shortened(outcome.finish_reason, 60)
        if result in FINDINGS or first:
            sys.stdout.flush()
            output = programs.output_since(printed) if only else ""
            cell.size = sum(map(len, response.chunks))
            cell.evidence = grading.evidence(variant, response, outcome.text, output)
        if result in FINDINGS and (kind := (variant.dialect, variant.mutator, result)) not in self._tried_twice:
            self._tried_twice.add(kind)
            cell.flaky = grading.grade(variant, self._try(variant, response)) != result
        return cell

    def _offered_gzip(self) -> bool:
        return any("gzip" in request.headers.get("accept-encoding", "") for request in self._slot.requests)

    def _try(self, variant: Variant, response: Response) -> Outcome:
        """A result counts only if the validator read this cell, and as the dialect that it is in."""
        outcome = self._validator(variant, response)
        if self._fence.refusals:
            raise StreamcorpusError(self._fence.refusals[0])
        outcome.why = outcome.why and self._scrub(outcome.why)
        if not outcome.fetched:
            if outcome.ok or variant.mutator != CONTROL:
                cause = f" ({outcome.why})" if outcome.why else ""
                raise StreamcorpusError(
                    f"it {NOT_FETCHED} {variant.id}{cause}, so its results would prove nothing;"
                    " read from the input that it is given, and cache no answers"
                )
            outcome.why = f"{NOT_FETCHED}: {outcome.why or 'rejected it'}"
        elif variant.mutator == CONTROL and self._slot.requests:
            asked = {self._setup.configuration.dialects.for_url(request.url) for request in self._slot.requests}
            if None not in asked and variant.stream.dialect not in asked and variant.stream.dialect.route:
                outcome.ok, outcome.why = False, f"asked for another API, at {self._slot.requests[0].url}"
        return outcome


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
        examiner = Examiner(setup)
        gc.freeze()
        gc.enable()
        channel.send(None)
        while True:
            job, skipped = channel.recv()
            examiner.run(job, skipped, results)
            channel.send(None)
    except StreamcorpusError as error:
        channel.send(str(error))
    except (EOFError, BrokenPipeError):
        pass
    _die(mark)
