"""The end of a mutated run: the reports, and the exit status."""

import os
import shlex
import sys
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import pytest

from streamcorpus.cassette import file
from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.judge.cell import ID_HERE, Described, Run
from streamcorpus.judge.gate import Gate
from streamcorpus.matrix.plan import WHOLE_RUN
from streamcorpus.matrix.results import Writer
from streamcorpus.matrix.tally import Tally
from streamcorpus.mutate.catalogue import some_of
from streamcorpus.pytest_plugin.suites.trial import Results
from streamcorpus.report import terminal
from streamcorpus.report.files import FORMS, Conclusion

_NOT_FOR_ONE_CELL = {f"--streamcorpus-{name}" for name in ("json", "baseline", "only", *FORMS)}


class Reports:
    """Made before the run, so that a bad option costs no time."""

    def __init__(self, config: pytest.Config, configuration: Configuration) -> None:
        self._config, self._configuration = config, configuration
        self._only: list[str] = config.getoption("streamcorpus_only")
        baseline, update = self._path("baseline"), config.getoption("streamcorpus_update_baseline")
        if update and not baseline:
            raise StreamcorpusError("--streamcorpus-update-baseline needs --streamcorpus-baseline=FILE")
        if baseline and self._only:
            raise StreamcorpusError("a baseline covers a whole run: leave it off with --streamcorpus-only")
        if baseline and not (update or baseline.exists()):
            raise StreamcorpusError(f"{baseline}: no such baseline; write it with --streamcorpus-update-baseline")
        gate = Gate(config.getoption("streamcorpus_fail_on"))
        self._conclusion = Conclusion(gate, baseline, update, {form: self._path(form) for form in FORMS})

    def _path(self, option: str) -> Path | None:
        given = self._config.getoption(f"streamcorpus_{option}")
        return self._config.invocation_params.dir / given if given else None

    def conclude(self, shares: list[Results]) -> tuple[list[str], bool]:
        """Write the files. Returns the lines to show, and whether the run has failed."""
        for share in shares:
            if share.error:
                raise StreamcorpusError(share.error)
        cells = sorted((cell for share in shares for cell in share.cells), key=lambda cell: cell.validator)
        notes, tally = _notes(shares), Tally()
        if not cells:
            raise StreamcorpusError("; ".join([self._why_empty(shares), *notes]))
        tally.add(cells)
        if not self._only:
            tally.require_scored()
        tests = dict.fromkeys((cell.validator for cell in cells), Described("test", self._rerun()))
        digest = sha256(repr([cell.id for cell in cells]).encode(errors="replace")).hexdigest()[:16]
        run = Run(digest, WHOLE_RUN, len(cells), notes, validators=tests)
        if path := self._path("json"):
            writer = Writer(lines := BytesIO())
            writer.add(cells)
            writer.finish(run)
            file.write(path, lines.getvalue(), overwrite=True)
        summary = self._conclusion.draw(tally, run, self._configuration)
        if self._only:
            return [line for cell in cells for line in terminal.one_cell(summary, cell)], summary.failed
        *report, last = terminal.report(summary, everything=True)
        return [*report, last.replace(" --", " --streamcorpus-")], summary.failed

    def _why_empty(self, shares: list[Results]) -> str:
        if self._only:
            return f"no passing test has the cell {self._only[0]}; copy its id from a report"
        if any(share.streams for share in shares):
            return "no test could be graded"
        return "no test replayed a stream and passed; select tests that stream from vcrpy or from our fixtures"

    def _rerun(self) -> str:
        """The command as it was given, for a suite may need any of its options."""
        words, given = [], iter(self._config.invocation_params.args)
        for word in map(str, given):
            if word in _NOT_FOR_ONE_CELL:
                next(given, None)
            elif word.partition("=")[0] not in (*_NOT_FOR_ONE_CELL, "--streamcorpus-update-baseline"):
                words.append(word)
        program = "python -m pytest" if os.path.basename(sys.argv[0]) == "__main__.py" else "pytest"
        return f"{program} {shlex.join(words)} --streamcorpus-only={ID_HERE}"


def _notes(shares: list[Results]) -> tuple[str, ...]:
    merged: dict[str, set[str]] = {}
    for share in shares:
        for text, about in share.notes.items():
            merged.setdefault(text, set()).update(about)
    return tuple(f"{text}: {some_of(sorted(about))}" for text, about in sorted(merged.items()))
