"""The end of a run, the same from the command line and from pytest: the baseline, and the report files."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from streamcorpus.cassette import file
from streamcorpus.config.configuration import Configuration
from streamcorpus.judge.baseline import Baseline
from streamcorpus.judge.cell import Run
from streamcorpus.judge.gate import Gate
from streamcorpus.matrix import baseline_file
from streamcorpus.matrix.tally import Tally
from streamcorpus.mutate import catalogue
from streamcorpus.report.summary import Summary

FORMS = {"html": "one self-contained page", "junit": "JUnit XML", "markdown": "Markdown for a pull request"}


class Conclusion:
    """Made before the run, so that a bad baseline costs no time and is never overwritten."""

    def __init__(
        self, gate: Gate, baseline: Path | None, update: bool = False, reports: Mapping[str, Path | None] = {}
    ) -> None:
        self._gate, self._baseline, self._update, self._reports = gate, baseline, update, reports
        self.known: Baseline | None = None
        if baseline and not (update and (not baseline.exists() or not baseline.stat().st_size)):
            self.known = baseline_file.read(baseline)

    def draw(self, tally: Tally, run: Run, configuration: Configuration) -> Summary:
        if self._update and self._baseline:
            self.known = tally.baseline()
            baseline_file.write(self._baseline, self.known)
        summary = Summary(tally, run, catalogue.mutators(configuration), self._gate, self.known)
        for form, path in self._reports.items():
            if path:
                file.write(path, import_module(f"streamcorpus.report.{form}").render(summary), overwrite=True)
        return summary
