"""Validators in any language. They run in the process group of the worker that starts them."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from streamcorpus import system
from streamcorpus.core import jsontext, limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Response
from streamcorpus.mutate.variant import Variant
from streamcorpus.replay.slot import Slot
from streamcorpus.validators.outcome import Outcome, declared_claims, interpret
from streamcorpus.validators.spec import Spec


class _Program:
    def __init__(self, spec: Spec, slot: Slot) -> None:
        self._spec, self._slot = spec, slot
        self.claims = declared_claims(spec.settings) | {"http"}

    def _start(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(command, cwd=self._spec.root, **options)
        except OSError as error:
            raise StreamcorpusError(f"cannot run {command[0]}: {error.strerror}") from None


class Worker(_Program):
    """Lives for the whole run: one line of JSON in and one out for each cell."""

    def __init__(self, spec: Spec, slot: Slot) -> None:
        super().__init__(spec, slot)
        self._child = self._start(spec.settings.worker or (), stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, variant: Variant, response: Response) -> Outcome:
        child, slot, source = self._child, self._slot, variant.stream
        assert child.stdin and child.stdout
        slot.load(response)
        cell = {"id": variant.id, "url": slot.url(variant), "base_url": slot.base_url(variant)}
        cell |= {"dialect": variant.dialect}
        with suppress(BrokenPipeError):
            child.stdin.write(jsontext.line({**cell, "expect_json": source.expect_json, "profile": source.profile}))
            child.stdin.flush()
        while line := child.stdout.readline(limits.FRAME_BYTES):
            reply = jsontext.as_object(line)
            if reply.get("id") == variant.id:
                outcome = interpret(reply, self._spec.settings)
                outcome.fetched = bool(slot.requests)
                return outcome
            if "ok" in reply:
                raise StreamcorpusError(f"it answered with the id {reply.get('id')!r}; repeat the cell's own id")
            sys.stdout.buffer.write(line)  # its own logging
            sys.stdout.flush()
        return _die_as(child.wait())


class Command(_Program):
    """One process per cell. Exit status 0 accepts."""

    def __call__(self, variant: Variant, response: Response) -> Outcome:
        slot, start = self._slot, output_size()
        slot.load(response)
        cell = {"URL": slot.url(variant), "BASE_URL": slot.base_url(variant), "DIALECT": variant.dialect}
        environment = os.environ | {f"STREAMCORPUS_{name}": value for name, value in cell.items()}
        status = self._start(self._spec.settings.command or (), env=environment).wait()
        if status < 0:
            _die_as(status)
        last_words = "".join(output_since(start).strip().splitlines()[-1:])
        why = f"exited with status {status}" + (f": {last_words}" if last_words else "")
        return Outcome(status == 0, why=why if status else None, fetched=bool(slot.requests))


def _die_as(status: int) -> NoReturn:
    """Leave the death to the supervisor, which confirms it in a fresh process."""
    os._exit(128 - status if status < 0 else status)


def output_size(descriptor: int = 2) -> int:
    """A worker's standard output and error, and its children's, are one file."""
    return os.fstat(descriptor).st_size


def output_since(start: int, descriptor: int = 2) -> str:
    return system.read_at(descriptor, 2000, max(start, output_size(descriptor) - 2000)).decode(errors="replace")
