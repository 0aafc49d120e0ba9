"""Results files: one JSON object per cell. Merging checks that shards make exactly one whole run."""

from collections.abc import Iterable, Iterator
from typing import IO

import msgspec

from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError, naming
from streamcorpus.framing.base import BOM
from streamcorpus.judge.cell import Cell, Run
from streamcorpus.matrix.tally import Tally
from streamcorpus.mutate.variant import CONTROL

_encoder = msgspec.json.Encoder()
_decode = msgspec.json.Decoder(Cell).decode


class Writer:
    """Holds the latest cell back, because the last one carries the record of the run."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._held: list[Cell] = []

    def add(self, cells: list[Cell]) -> None:
        cells = self._held + cells
        self._held = cells[-1:]
        self._stream.write(_encoder.encode_lines(cells[:-1]))

    def finish(self, run: Run) -> None:
        self._stream.write(_encoder.encode_lines([msgspec.structs.replace(cell, run=run) for cell in self._held]))
        self._stream.flush()


def _cells(path: str) -> Iterator[Cell]:
    with open(path, "rb") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(limits.FRAME_BYTES), b""), 1):
            try:
                if line.strip():
                    yield _decode(line.removeprefix(BOM))
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise StreamcorpusError(f"line {number} is not a cell from `matrix --json`: {error}") from None


def merge(paths: Iterable[str]) -> tuple[Tally, Run]:
    tally, runs, controls = Tally(), dict[str, list[tuple[str, Run]]](), set()
    owners: dict[str, str] = {}
    for path in paths:
        count, run, validators = 0, None, set()
        with naming(path):
            for cell in _cells(path):
                count, run = count + 1, cell.run
                validators.add(cell.validator)
                if cell.mutator == CONTROL:  # a shard with nothing else to do repeats one
                    if (cell.validator, cell.id) in controls:
                        continue
                    controls.add((cell.validator, cell.id))
                tally.add([cell])
            if run is None or run.cells != count:
                raise StreamcorpusError("the results are not whole: the run stopped early, or lines were changed")
            for name in validators:
                if owners.setdefault(name, run.inputs) != run.inputs:
                    raise StreamcorpusError("comes from other inputs (cassettes, validators or options) than the rest")
        runs.setdefault(run.inputs, []).append((path, run))
    for shards in runs.values():
        _check_whole(shards)
    every = [run for shards in runs.values() for _, run in shards]
    notes = tuple(dict.fromkeys(note for run in every for note in run.notes))
    described = {name: each for run in every for name, each in run.validators.items()}
    return tally, msgspec.structs.replace(every[0], notes=notes, validators=described)


def _check_whole(shards: list[tuple[str, Run]]) -> None:
    total, seen = shards[0][1].shard[1], dict[int, str]()
    for path, run in shards:
        if run.shard[0] in seen:
            raise StreamcorpusError(f"shard {run.shard[0]}/{total} is doubled: {seen[run.shard[0]]} and {path}")
        seen[run.shard[0]] = path
    if len(seen) < total:
        first = next(index for index in range(1, total + 1) if index not in seen)
        more = f", and {total - len(seen) - 1} more" if total - len(seen) > 1 else ""
        raise StreamcorpusError(f"shard {first}/{total} of the run in {shards[0][0]} is missing{more}")
