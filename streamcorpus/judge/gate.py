"""What fails a run, where there is no baseline."""

from collections.abc import Iterable

from streamcorpus.core.errors import unknown
from streamcorpus.judge.cell import FINDINGS, Grade


class Gate:
    """Every finding fails, but for those that the judge tolerates, unless `fail_on` names their grade."""

    def __init__(self, fail_on: Iterable[str] | str = ()) -> None:
        self._fail_on = {name.lower() for name in ([fail_on] if isinstance(fail_on, str) else fail_on)}
        for name in self._fail_on.difference(FINDINGS):
            raise unknown("grade to fail on", name, FINDINGS)

    @property
    def options(self) -> list[str]:
        return [f"--fail-on={name}" for name in sorted(self._fail_on)]

    def fails(self, grade: Grade, tolerated: bool) -> bool:
        return grade in FINDINGS and (not tolerated or grade in self._fail_on)
