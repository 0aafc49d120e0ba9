"""Hold the default matrix against `--wide` for every bug: python -m tests.scripts.compare_sample"""

from streamcorpus.mutate.catalogue import Selection
from tests.mutate.bugs import CAUGHT_BY, CHAT, NARROW
from tests.mutate.in_process import cells, findings, scored

if __name__ == "__main__":
    for bug, dialect in dict.fromkeys([*((each, CHAT) for each in NARROW), *CAUGHT_BY.values()]):
        sampled, wide = (cells(bug, dialect, Selection(wide=is_wide)) for is_wide in (False, True))
        lost = findings(wide) - findings(sampled)
        examples = {(cell.mutator, cell.grade): cell.id for cell in wide if (cell.mutator, cell.grade) in lost}
        print(
            f"{bug}: {scored(sampled)} of {scored(wide)} cells, {len(findings(wide))} findings, lost {examples}",
            flush=True,
        )
